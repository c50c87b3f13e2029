//! Sums up each thread's findings, keeps those that a host should see, and asks for their windows.

use dovetrace_shared::track::chains::{ChainCycle, ChainRule};
use dovetrace_shared::track::findings::{Finding, LateInterrupt, Observer, Release, Thread};
use dovetrace_shared::track::phases::{MAX_PHASES, Marked};
use dovetrace_shared::track::sums::Sums;
use dovetrace_shared::track::{Histogram, Rules};
use dovetrace_shared::wire::tagged::{self, Why};
use dovetrace_shared::wire::{self, Message};

use super::chains::Chains;
use super::phases::AllPhases;
use super::referred::Referred;
use super::store::{Parcel, Rank, Store, Tier};
use super::windows::{Request, Requests};
use super::worst::{self, Entry, Worst};
use crate::fault::Result;
use crate::link::Channel;
use crate::memory::{Arena, List};

/// Room for a thread's sums in both versions, and a histogram with every bucket in use.
const SUMS_BYTES: usize = 18 << 10;

/// All that is kept of one living thread.
#[derive(Default)]
pub struct Watched {
    /// Its counts.
    pub sums: Sums,
    /// Whether they have changed since they were sent.
    pub changed: bool,
    histogram: Histogram,
    has_marks: bool,
    worst: [Worst; worst::KINDS],
    /// The parcel with the latest report of a cycle that had not ended.
    unfinished: Option<u64>,
    /// When its timer last released it, latest first.
    releases_ns: [u64; 4],
}

impl Watched {
    /// Calls `send` with the messages that tell its histogram.
    pub fn tell_buckets(&self, send: &mut dyn FnMut(&Message<'_>)) {
        let (serial, mut buckets) = (self.sums.thread.serial, self.histogram.buckets().peekable());
        while buckets.peek().is_some() {
            let mut buffer = [0; Channel::PART];
            send(&Message::Buckets { serial, counts: wire::List::take(&mut buckets, &mut buffer) });
        }
    }

    /// When the second cycle before an instant was due, or the first if there was only one.
    fn two_cycles_before(&self, at_ns: u64) -> u64 {
        let earlier = self.releases_ns.iter().filter(|&&due_ns| (1..at_ns).contains(&due_ns));
        earlier.take(2).last().copied().unwrap_or(at_ns)
    }

    /// How much its last sums matter.
    fn rank(&self) -> Rank {
        let Sums { late, overruns, deadline_misses, mode_switches, .. } = self.sums;
        let tier = match [late, overruns, deadline_misses, mode_switches] {
            _ if self.sums.thread.stop.is_some() => Tier::Worst,
            [0, 0, 0, 0] => Tier::Healthy,
            _ => Tier::Notable,
        };
        Rank(tier, self.sums.latency.max_ns)
    }
}

/// Whether there is anything to tell of a thread that has had no finding.
fn has_news(thread: &Thread) -> bool {
    [thread.out_of_band_ns, thread.in_band_ns, thread.unmeasured] != [0; 3] || thread.stop.is_some()
}

/// The tracker's observer.
pub struct Threads<'a> {
    /// The living threads. A place that an exited thread has left has serial number 0.
    pub watched: List<'a, Watched>,
    /// The chains that they form.
    pub chains: Chains<'a>,
    /// Their phases.
    pub phases: AllPhases<'a>,
    /// The findings for the host.
    pub findings: Store<'a>,
    /// The last sums of threads that have exited.
    pub exited: Store<'a>,
    /// The windows to cut.
    pub requests: Requests,
    /// Findings, and last sums, of threads that there was no place for.
    pub untracked: u64,
    /// How many stops were found.
    pub stops: u64,
    /// What the findings refer to.
    pub referred: Referred,
    late_interrupts: Worst,
    serials: List<'a, u64>,
    rules: &'a Rules,
    /// The place of the thread that its timer released last.
    latest: usize,
}

impl<'a> Threads<'a> {
    /// The most that this many places take of an arena, beside the stores.
    pub const fn bytes(places: usize) -> usize {
        places * (size_of::<Watched>() + size_of::<u64>())
            + AllPhases::bytes(places)
            + Chains::BYTES
    }

    /// No thread has been seen yet.
    pub fn new(
        arena: &mut Arena<'a>,
        places: usize,
        watch: &'a wire::Watch,
        chains: &'a [ChainRule],
        [findings, exited]: [Store<'a>; 2],
    ) -> Result<Self> {
        Ok(Self {
            watched: arena.list(places)?,
            serials: arena.list(places)?,
            phases: AllPhases::new(arena, places)?,
            chains: Chains::new(arena, chains)?,
            findings,
            exited,
            requests: Requests::new(watch.window_ns),
            untracked: 0,
            stops: 0,
            referred: Referred::default(),
            late_interrupts: Worst::default(),
            rules: &watch.rules,
            latest: 0,
        })
    }

    fn find(&self, serial: u64) -> Option<usize> {
        self.serials.iter().position(|&known| known == serial)
    }

    fn admit(&mut self, thread: &Thread) -> Option<usize> {
        let place = self.find(0).or_else(|| {
            let is_added = self.serials.push(0) && self.watched.push(Watched::default());
            is_added.then(|| self.watched.len() - 1)
        })?;
        let watched = &mut self.watched[place];
        (self.serials[place], watched.sums.thread, watched.changed) =
            (thread.serial, *thread, true);
        self.referred.task(thread.pid);
        Some(place)
    }

    /// Takes a living thread's latest times and its stop. Says whether the sums hold all that there
    /// is to tell of it.
    pub fn update(&mut self, thread: &Thread) -> bool {
        let Some(place) = self.find(thread.serial) else {
            return !has_news(thread) || self.admit(thread).is_some();
        };
        let Watched { sums, changed, .. } = &mut self.watched[place];
        // More time asleep is no reason to send the sums again.
        (sums.thread.last_ns, sums.thread.waiting_ns) = (thread.last_ns, thread.waiting_ns);
        *changed |= core::mem::replace(&mut sums.thread, *thread) != *thread;
        true
    }

    /// Asks for a window around an instant that belongs to no thread.
    pub fn ask(&mut self, at_ns: u64, why: Why, tier: Tier) {
        let from_ns = self.watched.get(self.latest).map_or(at_ns, |it| it.two_cycles_before(at_ns));
        self.requests.add(Request { from_ns, ..Request::around(at_ns, why, Rank(tier, 0)) });
    }

    /// Reports a cycle with its phases.
    fn report_divided(&mut self, place: usize, thread: &Thread, finding: &Finding) {
        let mut finding = finding.clone();
        if let Finding::Cycle(cycle) = &mut finding {
            self.phases.divide(thread.serial, cycle);
        }
        self.report(place, thread, &finding);
    }

    /// Keeps a finding that is notable or among the worst, and asks for its window.
    fn report(&mut self, place: usize, thread: &Thread, finding: &Finding) {
        let (kind, why) = worst::judge(self.rules, thread, finding);
        let ((at_ns, ns), watched) = (finding.extent_ns(), &mut self.watched[place]);
        let is_amended = matches!(finding, Finding::Cycle(cycle) if cycle.amends.is_some());
        if why.is_none() && !is_amended && !watched.worst[kind].takes(ns) {
            return;
        }
        if is_amended {
            watched.worst[kind].withdraw(at_ns);
            watched.unfinished.take().into_iter().for_each(|id| self.findings.demote(id, None));
        }
        let entry = match why {
            // Of a thread's stops, the latest is the one that may last.
            Some(Why::Stop) => Entry { at_ns, ns: at_ns as i64, tier: Tier::Worst },
            Some(_) => Entry { at_ns, ns, tier: Tier::Notable },
            // It takes back a report that the host may have.
            None if is_amended => Entry { at_ns, ns, tier: Tier::Notable },
            None => Entry { at_ns, ns, tier: Tier::Healthy },
        };
        let message = &|| tagged::Message::of_finding(thread, finding);
        let ranked = watched.worst[kind].enter(entry, &mut self.findings, message);
        if ranked.id.is_some() {
            self.referred.finding(thread, finding);
        }
        if matches!(finding, Finding::Cycle(cycle) if cycle.unfinished) {
            watched.unfinished = ranked.id;
        }
        let is_record = ranked.is_record && matches!(finding, Finding::Wakeup(_));
        let Some(why) = why.or(is_record.then_some(Why::Worst)) else { return };
        let from_ns = watched.two_cycles_before(at_ns);
        let end_ns = at_ns.saturating_add_signed(ns.max(0));
        // A stop has no end, so its window has as much after its start as before.
        let to_ns = if why == Why::Stop { end_ns.min(2 * at_ns - from_ns) } else { end_ns };
        let else_ns = (is_amended || why == Why::Stop).then_some(end_ns);
        self.requests.add(Request { from_ns, to_ns, at_ns, else_ns, why, rank: ranked.window });
    }
}

impl Observer for Threads<'_> {
    fn finding(&mut self, thread: &Thread, finding: &Finding) {
        let Some(place) = self.find(thread.serial).or_else(|| self.admit(thread)) else {
            self.untracked += 1;
            return;
        };
        let watched = &mut self.watched[place];
        watched.sums.count(finding);
        watched.changed = true;
        if let Finding::Wakeup(wakeup) = finding {
            watched.histogram.add(wakeup.latency_ns);

            if wakeup.release == Release::Timer {
                let [first, second, third, _] = watched.releases_ns;
                (watched.releases_ns, self.latest) = ([wakeup.due_ns, first, second, third], place);
            }
        }
        self.stops += u64::from(matches!(finding, Finding::Stop(_)));
        match finding {
            Finding::Cycle(_) if self.watched[place].has_marks => {
                self.report_divided(place, thread, finding);
            }
            _ => self.report(place, thread, finding),
        }
    }

    fn mark(&mut self, thread: &Thread, marked: &Marked) {
        let Some(place) = self.find(thread.serial).or_else(|| self.admit(thread)) else { return };
        (self.watched[place].has_marks, self.watched[place].changed) = (true, true);
        self.phases.mark(thread.serial, marked);
    }

    /// Its last sums wait for the host with the findings, and its place is free at once.
    fn retired(&mut self, thread: &Thread) {
        self.untracked += u64::from(!self.update(thread));
        let Some(place) = self.find(thread.serial) else { return };
        let watched = &mut self.watched[place];
        let mut bytes = [0; SUMS_BYTES];
        let mut parcel = Parcel::new(&mut bytes);
        parcel.add_tagged(&tagged::Message::Sums(watched.sums.clone()));
        watched.tell_buckets(&mut |message| _ = parcel.add(message));
        // The histograms come last, as they may not all fit.
        let add = &mut |message: &_| _ = parcel.add_tagged(message);
        self.phases.tell_sums(thread.serial, add);
        (0..MAX_PHASES).for_each(|number| self.phases.tell_buckets(thread.serial, number, add));
        self.phases.forget(thread.serial);
        self.exited.keep(watched.rank(), &parcel);
        self.referred.sums(&watched.sums);
        watched.worst.iter().for_each(|worst| worst.release(&mut self.findings));
        (*watched, self.serials[place]) = (Watched::default(), 0);
    }

    fn late_interrupt(&mut self, late: &LateInterrupt) {
        // One that released a thread is told by that thread's wake-up, and has that one's window.
        let tier = if late.has_thread { Tier::Healthy } else { Tier::Notable };
        let entry = Entry { at_ns: late.due_ns, ns: late.late_ns as i64, tier };
        if late.has_thread && !self.late_interrupts.takes(entry.ns) {
            return;
        }
        let message = &|| tagged::Message::LateInterrupt(*late);
        let ranked = self.late_interrupts.enter(entry, &mut self.findings, message);
        self.referred.culprit(late.source);
        self.referred.culprit(late.task);
        if !late.has_thread {
            let request = Request::around(late.due_ns, Why::LateInterrupt, ranked.window);
            self.requests
                .add(Request { to_ns: late.due_ns.saturating_add(late.late_ns), ..request });
        }
    }

    fn chain_cycle(&mut self, cycle: &ChainCycle) {
        if let Some(request) = self.chains.count(cycle, &mut self.findings, &mut self.referred) {
            self.requests.add(request);
        }
    }

    fn trigger(&mut self, _cpu: u32, at_ns: u64) {
        self.ask(at_ns, Why::Trigger, Tier::Worst);
    }
}

#[cfg(test)]
mod tests {
    use dovetrace_shared::track::findings::{Broke, Cycle, Pace, Preemption, Stop};

    use super::*;

    fn threads() -> Threads<'static> {
        let arena = &mut Arena::map(1 << 20).unwrap();
        let stores = [(); 2].map(|()| Store::new(arena, 32 << 10).unwrap());
        Threads::new(arena, 2, Box::leak(Box::default()), &[], stores).unwrap()
    }

    fn thread(serial: u64) -> Thread {
        Thread { serial, pace: Pace::Timer, ..Thread::default() }
    }

    /// The findings that a host would get.
    fn sent(threads: &mut Threads<'_>) -> Vec<Finding> {
        let mut findings = Vec::new();
        while let Some(id) = threads.findings.begin(Tier::Healthy) {
            let body = threads.findings.next_message(id, tagged::Dialect::Tagged, 0).unwrap();
            let Some(tagged::Message::Finding((_, it))) = tagged::Message::read(body).tagged else {
                panic!("it is no finding");
            };
            findings.push(it);
        }
        findings
    }

    #[test]
    fn a_cycles_later_report_takes_the_place_of_the_earlier() {
        let (mut threads, broke) = (threads(), Broke { overrun: true, missed_deadline: false });
        let open = Cycle { due_ns: 9, response_ns: 5, unfinished: true, broke, ..Cycle::default() };
        let ended =
            Cycle { response_ns: 8, unfinished: false, amends: Some(broke), ..open.clone() };
        let ended = Finding::Cycle(ended);
        threads.finding(&thread(1), &Finding::Cycle(open));
        threads.finding(&thread(1), &ended);
        assert_eq!((sent(&mut threads), threads.watched[0].sums.overruns), (vec![ended], 1));
    }

    #[test]
    fn a_report_that_is_taken_back_is_withdrawn_behind_any_number_of_longer_cycles() {
        let (mut threads, broke) = (threads(), Broke { overrun: true, missed_deadline: false });
        for due_ns in 0..20 {
            let cycle = Cycle { due_ns, response_ns: 3, ..Cycle::default() };
            threads.finding(&thread(1), &Finding::Cycle(cycle));
        }
        let cycle = Cycle { due_ns: 99, unfinished: true, ..Cycle::default() };
        let open = Finding::Cycle(Cycle { response_ns: 5, broke, ..cycle.clone() });
        let retraction = Finding::Cycle(Cycle { amends: Some(broke), ..cycle });
        threads.finding(&thread(1), &open);
        threads.finding(&thread(1), &retraction);
        let sent = sent(&mut threads);
        assert!(sent.contains(&retraction) && !sent.contains(&open));
    }

    #[test]
    fn sums_are_due_for_a_stop_or_for_work_and_not_for_sleep() {
        let mut threads = threads();
        let stopped = Thread { stop: Some(Stop::default()), ..thread(1) };
        let busy = Thread { in_band_ns: 5, ..thread(2) };
        assert!(threads.update(&thread(3)) && threads.watched.is_empty());
        assert!(threads.update(&stopped) && threads.update(&busy));
        assert!(!threads.update(&Thread { serial: 3, ..busy }));
        let mut is_due = |thread: Thread| {
            threads.watched[0].changed = false;
            threads.update(&thread) && threads.watched[0].changed
        };
        assert!(!is_due(Thread { waiting_ns: 9, last_ns: 9, ..stopped }));
        assert!(is_due(thread(1)));
    }

    #[test]
    fn only_a_thread_with_no_cycles_has_each_long_preemption_reported() {
        for (pace, count) in [(Pace::Timer, 10), (Pace::Unknown, 30)] {
            let mut threads = threads();
            for ns in 1..=30 {
                let preemption = Preemption { at_ns: ns, ns, is_long: true, ..Default::default() };
                threads.finding(&Thread { pace, ..thread(1) }, &Finding::Preemption(preemption));
            }
            assert_eq!(sent(&mut threads).len(), count);
            assert_eq!(threads.requests.has_open(u64::MAX), pace == Pace::Unknown);
        }
    }
}
