//! Which of a thread's waits paces it, and at what period. All its other waits lie inside a cycle.

use super::Ns;
use super::dates::Dates;
use super::findings::Pace;
use super::usual::Usual;
use super::who::Who;

/// Tells one of a thread's waits from its others.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u64)]
pub enum Key {
    /// A wait for the core's object at this address.
    Channel(u64),
    /// A wait for its own periodic timer.
    Period,
    /// A sleep until a date.
    Date,
    /// A sleep for a while, or until a date inside the cycle.
    Nap,
    /// A wait for the reply of a thread that it has just woken.
    Reply,
    /// An uninterruptible wait that a thread ends, as for a lock of the kernel's.
    Uninterruptible,
    /// A wait whose object is not recorded. It is identified by its waker.
    Source(Who),
}

/// How likely a kind of wait is to be the one that paces the loop, least likely first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Claim {
    Delay,
    Event,
    Date,
    /// A periodic timer, or dates exactly a period apart.
    Periodic,
}

/// A wait that has ended.
#[derive(Clone, Copy, Debug)]
pub struct Ended {
    pub key: Key,
    pub claim: Claim,
    /// What the thread's pace is, if this is it.
    pub pace: Pace,
    /// The timer, the interrupt or the thread that ended it.
    pub source: Who,
    /// Its timer's date or period, where it has one.
    pub date: Option<Ns>,
    pub period: Option<Ns>,
    pub due: Ns,
    pub waited: Ns,
}

/// What the end of a wait means for the thread's cycles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    /// The current one goes on.
    Inside,
    /// It ended as this wait began, and the next begins.
    Next,
    /// Another wait has become the pace, so the open cycle is dropped and a new one begins. Real
    /// cycles were `lost` if the old pace was steady.
    Anew { lost: bool },
}

#[derive(Clone, Copy, Debug)]
struct Kind {
    key: Key,
    claim: Claim,
    count: u32,
    /// The cycle in which it last occurred, and how often it has occurred in the current one.
    round: u32,
    in_round: u32,
    waited: Usual,
    last_waited: Ns,
}

impl Kind {
    /// A loop spends most of its idle time in the wait that paces it.
    fn score(&self) -> Ns {
        self.waited.get().unwrap_or(0).saturating_mul([1, 2, 8, 32][self.claim as usize])
    }

    fn outranks(&self, other: &Self) -> bool {
        // A nap that follows a steady event has steady dates too.
        let may_be_nap = self.key == Key::Date && other.claim == Claim::Event;
        match self.claim as i8 - other.claim as i8 {
            2.. if !may_be_nap => true,
            ..=-2 => false,
            _ => self.score() - other.score() > other.score() / 4,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Pacing {
    /// The pace is the first.
    kinds: heapless::Vec<Kind, 4>,
    pace: Pace,
    source: Who,
    dates: Dates,
    /// The pace's timer's period.
    timer_period: Option<Ns>,
    /// The time between releases, and how often it has been that.
    interval: Ns,
    hits: u8,
    longest_interval: Ns,
    /// The latest release, unless a gap or an overrun makes the next interval meaningless.
    last_due: Option<Ns>,
    /// When the loop last showed that it goes round.
    alive_at: Ns,
}

impl Pacing {
    /// After this many cycles a pace is taken to be the loop's, and not part of its start-up.
    const SETTLED: u32 = 4;
    /// After this many equal intervals, releases have a steady beat.
    const STEADY: u8 = 8;
    /// A wait that comes this often without the pace has taken its place.
    const TAKEOVER: u32 = 16;

    pub fn pace(&self) -> Pace {
        if self.count() > 1 { self.pace } else { Pace::Unknown }
    }

    /// Who usually releases the thread.
    pub fn source(&self) -> Who {
        self.source
    }

    pub fn dates(&self) -> &Dates {
        &self.dates
    }

    pub fn alive_at(&self) -> Ns {
        self.alive_at
    }

    pub fn is_settled(&self) -> bool {
        self.count() >= Self::SETTLED
    }

    fn count(&self) -> u32 {
        self.kinds.first().map_or(0, |kind| kind.count)
    }

    /// Whether a wait with this key is the pace.
    pub fn is_pace(&self, key: Key) -> bool {
        self.kinds.first().is_some_and(|kind| kind.key == key)
    }

    /// Whether the pace, if there is one, is a wait of which only the end is known.
    pub fn is_by_source(&self) -> bool {
        self.kinds.first().is_none_or(|kind| {
            matches!(kind.key, Key::Source(_) | Key::Reply | Key::Uninterruptible)
        })
    }

    /// The key of a sleep until `date`.
    #[inline(never)]
    pub fn key_of_date(&self, date: Ns) -> Key {
        if self.dates.is_inside(date) { Key::Nap } else { Key::Date }
    }

    /// The time from one release to the next, where that does not depend on the thread's own work.
    pub fn period(&self) -> Option<Ns> {
        let by_dates = || if self.is_pace(Key::Date) { self.dates.period() } else { None };
        let is_steady = || self.hits >= Self::STEADY && self.pace != Pace::Delay;
        self.timer_period
            .or_else(by_dates)
            .or_else(|| is_steady().then_some(self.interval))
            .filter(|&ns| ns > 0)
    }

    /// The longest that a settled loop is known to take to come round.
    pub fn span(&self) -> Option<Ns> {
        self.period().or(Some(self.longest_interval)).filter(|&ns| self.is_settled() && ns > 0)
    }

    /// The loop goes round without a release: it has overrun, or events were lost up to `at`.
    pub fn skip(&mut self, at: Ns) {
        (self.last_due, self.alive_at) = (None, self.alive_at.max(at));
        self.dates.skip();
    }

    /// Takes the end of a wait.
    #[inline(never)]
    pub fn release(&mut self, mut ended: Ended) -> Turn {
        let mut is_regridded = false;
        if let Some(date) = ended.date.filter(|_| matches!(ended.key, Key::Date | Key::Nap)) {
            self.dates.add(date, ended.waited);
            is_regridded = ended.key == Key::Nap && self.key_of_date(date) == Key::Date;
            ended.key = self.key_of_date(date);
            ended.claim = match ended.key {
                Key::Nap => Claim::Delay,
                _ if self.dates.is_exact() => Claim::Periodic,
                _ => Claim::Date,
            };
        }
        let is_first = self.kinds.is_empty();
        let place = self.note(&ended);
        let turn = match place {
            0 if is_first || is_regridded => Turn::Anew { lost: false },
            0 => Turn::Next,
            _ if self.is_another_producer(place) => Turn::Next,
            _ if self.takes_over(place) => {
                let lost = self.period().is_some() && !self.kinds[place].outranks(&self.kinds[0]);
                self.kinds.swap(0, place);
                (self.hits, self.longest_interval, self.last_due) = (0, 0, None);
                Turn::Anew { lost }
            }
            _ => return Turn::Inside,
        };
        // A signal or a cancellation ends a wait for a timer too, and changes nothing.
        if turn != Turn::Next || ended.claim >= self.kinds[0].claim.min(Claim::Date) {
            (self.pace, self.source, self.timer_period) = (ended.pace, ended.source, ended.period);
        }
        self.kinds.iter_mut().for_each(|kind| kind.in_round = 0);
        self.beat(ended.due);
        turn
    }

    /// Counts a wait with others of its kind, and returns the kind's index.
    fn note(&mut self, ended: &Ended) -> usize {
        let round = self.count();
        // The wait that a recording begins in is known only by who ends it.
        if let Some(pace) = self.kinds.first_mut().filter(|it| it.key == Key::Source(ended.source))
            && ended.key != Key::Uninterruptible
        {
            pace.key = ended.key;
        }
        let is_pace = ended.key == Key::Source(self.source) && round > 0;
        if is_pace {
            self.credit_producer(ended.key);
        }
        let known = self.kinds.iter().position(|kind| is_pace || kind.key == ended.key);
        let place = known.unwrap_or_else(|| {
            if self.kinds.is_full() {
                let stalest = (1..self.kinds.len()).min_by_key(|&place| self.kinds[place].round);
                self.kinds.swap_remove(stalest.unwrap_or(1));
            }
            let (key, claim, waited) = (ended.key, ended.claim, Usual::default());
            let kind = Kind { key, claim, count: 0, round, in_round: 0, waited, last_waited: 0 };
            let _ = self.kinds.push(kind);
            self.kinds.len() - 1
        });
        let kind = &mut self.kinds[place];
        if place > 0 && round.saturating_sub(kind.round) > Self::TAKEOVER {
            kind.count = 0;
        }
        (kind.count, kind.in_round) =
            (kind.count.saturating_add(1), kind.in_round.saturating_add(1));
        // Dates can turn out not to be exact.
        let is_by_dates = ended.key == Key::Date && ended.date.is_some();
        kind.claim = if is_by_dates { ended.claim } else { kind.claim.max(ended.claim) };
        kind.round = round;
        // In-band, a brief wait for the producer's mutex looks like one for its queue.
        let before = core::mem::replace(&mut kind.last_waited, ended.waited);
        let may_be_lock = matches!(ended.key, Key::Source(Who::Task(_)));
        kind.waited.add(if may_be_lock { ended.waited.max(before) } else { ended.waited });
        place
    }

    /// In-band, a queue is known only by its waker. A second waker is taken for another producer.
    /// But if it is rare and the loop is steady, it is a thread that held a lock.
    fn is_another_producer(&self, place: usize) -> bool {
        let (pace, kind) = (&self.kinds[0], &self.kinds[place]);
        matches!((pace.key, kind.key), (Key::Source(Who::Task(_)), Key::Source(Who::Task(_))))
            && (self.hits < Self::STEADY || kind.count >= pace.count / 4)
    }

    /// A thread that ends two waits in a row is the usual producer. The one that seemed so at first
    /// may only have held a lock, and must not keep the count that this one has earned.
    fn credit_producer(&mut self, key: Key) {
        let [pace, others @ ..] = &mut self.kinds[..] else { return };
        if let (Key::Source(Who::Task(_)), Key::Source(Who::Task(_))) = (pace.key, key) {
            let earlier = core::mem::replace(&mut pace.key, key);
            others.iter_mut().filter(|kind| kind.key == key).for_each(|kind| kind.key = earlier);
        }
    }

    fn takes_over(&self, place: usize) -> bool {
        let (pace, kind) = (&self.kinds[0], &self.kinds[place]);
        let is_young = pace.count < 2 * Self::SETTLED;
        if kind.outranks(pace) {
            // One long wait of a settled loop is its trouble, not its new pace.
            let is_rare = kind.count < if is_young { 2 } else { Self::SETTLED };
            if pace.count == 1 || !is_rare || (is_young && kind.claim > pace.claim) {
                return true;
            }
        }
        match kind.in_round {
            // One sleep at a thread's start is not its pace.
            2.. if pace.count == 1 => true,
            // A steady loop that polls for good has stopped.
            Self::TAKEOVER.. => kind.claim > Claim::Delay || self.period().is_none(),
            _ => false,
        }
    }

    fn beat(&mut self, due: Ns) {
        self.alive_at = due;
        let Some(interval) = self.last_due.replace(due).map(|last| due - last) else { return };
        self.longest_interval = self.longest_interval.max(interval);
        if interval.abs_diff(self.interval) <= self.interval.unsigned_abs() / 8 {
            self.interval += (interval - self.interval) / 8;
            self.hits = (self.hits + 1).min(4 * Self::STEADY);
        } else {
            self.hits = self.hits.saturating_sub(2);
            if self.hits == 0 {
                self.interval = interval;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SLEEP: (Key, Claim) = (Key::Date, Claim::Date);
    const NAP: (Key, Claim) = (Key::Nap, Claim::Delay);
    const QUEUE: (Key, Claim) = (Key::Channel(1), Claim::Event);
    const REPLY: (Key, Claim) = (Key::Channel(2), Claim::Event);

    /// One letter for what each wait's end means, after some waits at the start and ten rounds.
    fn turns(start: &[((Key, Claim), Ns)], round: &[((Key, Claim), Ns)]) -> (String, Pacing) {
        let (mut pacing, mut due) = (Pacing::default(), 0);
        let waits = start.iter().chain(round.iter().cycle().take(10 * round.len()));
        let turn = |&((key, claim), waited): &((Key, Claim), Ns)| {
            due += waited + 10;
            let (date, source) = ((key == Key::Date).then_some(due), Who::Nobody);
            let (pace, period) = (Pace::Timer, None);
            match pacing.release(Ended { key, claim, pace, source, date, period, due, waited }) {
                Turn::Inside => 'i',
                Turn::Next => 'N',
                Turn::Anew { .. } => 'A',
            }
        };
        (waits.map(turn).collect(), pacing)
    }

    #[test]
    fn a_nap_or_a_reply_does_not_split_a_cycle_even_if_it_is_longer() {
        for inner in [NAP, REPLY] {
            let (turns, pacing) = turns(&[], &[(SLEEP, 300), (inner, 680)]);
            assert_eq!((turns, pacing.period()), ("Ai".to_owned() + &"Ni".repeat(9), Some(1000)));
        }
    }

    #[test]
    fn a_sleep_at_the_start_does_not_become_the_pace() {
        let (turns, pacing) = turns(&[(SLEEP, 100_000)], &[(QUEUE, 990)]);
        assert_eq!(turns, "AiA".to_owned() + &"N".repeat(8));
        assert!(pacing.is_pace(QUEUE.0));
    }

    #[test]
    fn a_recording_that_begins_in_a_nap_finds_the_pace() {
        let (turns, _) = turns(&[(NAP, 100)], &[(QUEUE, 800), (NAP, 100)]);
        assert_eq!(turns, "AAi".to_owned() + &"Ni".repeat(9));
    }

    #[test]
    fn one_long_wait_of_a_settled_loop_is_inside_its_cycle() {
        let start = [[(QUEUE, 990); 12].as_slice(), &[(REPLY, 50_000)]].concat();
        assert_eq!(&turns(&start, &[(QUEUE, 990)]).0[11..14], "NiN");
    }
}
