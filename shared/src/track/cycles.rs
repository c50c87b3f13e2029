//! A thread's current cycle: from a release until it returns to the wait that paces it.

use super::Ns;
use super::clock::Due;
use super::findings::{Broke, Cause, Culprit, Cycle, Part, Root};
use super::tally::Tally;
use super::usual::Usual;
use super::who::{Blamed, Names, Rank, Task, Who};

/// The time of some waits, by root cause.
pub type Roots = Tally<Blamed, 4>;

/// The parts of a cycle that are not the thread's own code. Where they overlap, the one listed
/// first gets the time.
const OTHERS: [Cause; 5] =
    [Cause::InBand, Cause::Lock, Cause::Waiting, Cause::Throttled, Cause::Preempted];

#[derive(Clone, Copy, Debug, Default)]
struct Open {
    due: Due,
    /// Its first wake-up, once that is over.
    first: Option<FirstWakeup>,
    /// The time of each of [`OTHERS`].
    ns: [Ns; OTHERS.len()],
    /// How many of its waits returned at once, as their date had passed.
    swallowed: u32,
    /// What it had broken when it was last reported as unfinished.
    reported: Option<Broke>,
    /// Whether that report is kept, and not retracted, if the cycle's end is never seen.
    stands: bool,
}

/// The wake-up that begins a cycle.
#[derive(Clone, Copy, Debug, Default)]
pub struct FirstWakeup {
    pub cpu: u32,
    pub latency: Ns,
    pub is_late: bool,
    /// Its longest share.
    pub cause: Blamed,
}

/// What a cycle is judged by.
#[derive(Clone, Copy)]
pub struct Terms<'a> {
    /// The thread itself.
    pub task: Task,
    pub period: Option<Ns>,
    pub deadline: Option<u64>,
    pub names: &'a dyn Names,
}

#[derive(Clone, Debug, Default)]
pub struct Cycles {
    open: Option<Open>,
    /// The open cycle's time by part and direct culprit. `roots` has the root causes of its
    /// `Waiting` and of its `Lock` time.
    direct: Tally<Blamed, 6>,
    roots: [Roots; 2],
    /// The previous cycle's due instant and latency.
    previous: Option<(Ns, Ns)>,
    /// What each of [`Cause::PARTS`] usually takes.
    usual: [Usual; Cause::PARTS.len()],
    /// Whether the thread has made a mark since a cycle last began or was voided.
    pub has_mark: bool,
}

/// The root cause of a wait. It is an inversion if a task of lower rank than the `waiter` preempted
/// the thread that was waited for.
pub fn root(Blamed { cause, who }: Blamed, waiter: Option<Rank>, names: &dyn Names) -> Root {
    let is_lower = matches!(who, Who::Task(task) if task.rank().is_some() && task.rank() < waiter);
    Root { cause, culprit: names.culprit(&who), inversion: cause == Cause::Preempted && is_lower }
}

impl Cycles {
    /// When the open cycle was due.
    pub fn due(&self) -> Option<Ns> {
        self.open.as_ref().map(|open| open.due.at)
    }

    pub fn begin(&mut self, due: Due) {
        self.open = Some(Open { due, ..Open::default() });
        self.has_mark = false;
        self.direct.clear();
        self.roots.iter_mut().for_each(Tally::clear);
    }

    /// The thread runs after the wake-up that began the cycle.
    pub fn awake(&mut self, first: FirstWakeup) {
        self.open.iter_mut().for_each(|open| open.first = Some(first));
    }

    /// Charges time to one of the parts that are not the thread's own.
    pub fn charge(&mut self, part: Blamed, ns: Ns) {
        let place = OTHERS.iter().position(|&cause| cause == part.cause);
        if let Some((open, place)) = self.open.as_mut().filter(|it| it.first.is_some()).zip(place) {
            open.ns[place] += ns.max(0);
            self.direct.add(part, if part.who == Who::Nobody { 0 } else { ns });
        }
    }

    /// Notes the root cause of some `Lock` or `Waiting` time.
    pub fn trace(&mut self, part: Cause, root: Blamed, ns: Ns) {
        self.roots[usize::from(part == Cause::Lock)].add(root, ns);
    }

    /// The thread waits for a date that has passed, and goes on at once.
    pub fn swallow(&mut self) {
        self.open.iter_mut().for_each(|open| open.swallowed = open.swallowed.saturating_add(1));
    }

    /// The open cycle was due this much later than it seemed.
    pub fn shift(&mut self, by: Ns) {
        if let Some(open) = &mut self.open {
            open.due.at += by;
            open.first.iter_mut().for_each(|first| first.latency -= by);
        }
        self.previous = None;
    }

    /// Drops the open cycle, because it was not a real one or its end will not be seen. Returns a
    /// retraction if it has been reported.
    pub fn void(&mut self) -> Option<Cycle> {
        (self.previous, self.has_mark) = (None, false);
        let open = self.open.take().filter(|open| !open.stands)?;
        let (due_ns, amends) = (open.due.at as u64, Some(open.reported?));
        Some(Cycle { due_ns, unfinished: true, amends, ..Cycle::default() })
    }

    /// Keeps [`void`](Self::void) from retracting the open cycle's report.
    pub fn keep_report(&mut self) {
        self.open.iter_mut().for_each(|open| open.stands = true);
    }

    /// Ends the open cycle as [`as_of`](Self::as_of) has given it, and adds its period.
    pub fn end(&mut self, cycle: &mut Cycle) {
        let Some(Open { due, first: Some(FirstWakeup { latency, .. }), .. }) = self.open else {
            return;
        };
        self.open = None;
        let this = (!cycle.broke.overrun).then_some((due.at, latency));
        if let Some((due_before, latency_before)) = core::mem::replace(&mut self.previous, this) {
            cycle.period_ns = Some((due.at - due_before).max(0) as u64);
            cycle.jitter_ns = Some(latency - latency_before);
        }
        let mut parts = &cycle.parts[..];
        for (&cause, usual) in Cause::PARTS.iter().zip(&mut self.usual) {
            let mut ns = 0;
            if let [part, rest @ ..] = parts
                && part.cause == cause
            {
                (ns, parts) = (part.ns, rest);
            }
            usual.add(ns);
        }
    }

    /// Fills in a blank `cycle` with the open one, as it would be if that ended at `at`. Says whether
    /// there is one whose thread has run.
    pub fn as_of(&self, at: Ns, terms: Terms<'_>, cycle: &mut Cycle) -> bool {
        let Some(open @ Open { first: Some(first), .. }) = &self.open else { return false };
        let response = (at - open.due.at).max(first.latency).max(0);
        // A late interrupt makes the core skip the dates that have passed, and no event shows
        // those.
        let passed = terms.period.map_or(0, |period| (response / period).min(u32::MAX.into()));
        let swallowed = open.swallowed.max(passed as u32);
        let missed_deadline = terms.deadline.is_some_and(|deadline| response as u64 > deadline);
        (cycle.cpu, cycle.response_ns) = (first.cpu, response as u64);
        (cycle.due_ns, cycle.estimated) = (open.due.at as u64, open.due.estimated);
        cycle.broke = Broke { overrun: swallowed > 0, missed_deadline };
        (cycle.amends, cycle.swallowed) = (open.reported, swallowed);
        let mut own = response - first.latency;
        let [in_band, lock, waiting, throttled, preempted] = open.ns.map(|ns| {
            let ns = ns.min(own);
            own -= ns;
            ns
        });
        let times = [first.latency, own, preempted, throttled, lock, waiting, in_band];
        for ((&cause, usual), &ns) in Cause::PARTS.iter().zip(&self.usual).zip(&times) {
            if ns != 0 {
                let (culprit, root) = self.explain(cause, first, terms);
                let usual_ns = usual.settled().unwrap_or(0).min(ns);
                let _ = cycle.parts.push(Part { cause, culprit, ns, usual_ns, root });
            }
        }
        true
    }

    /// Whether `cycle`, which is unfinished, has broken a limit that it was not reported for.
    pub fn is_news(&mut self, cycle: &Cycle) -> bool {
        let Some(open) = &mut self.open else { return false };
        let is_news = cycle.broke != open.reported.unwrap_or_default();
        if is_news {
            open.reported = Some(cycle.broke);
        }
        is_news
    }

    /// A part's direct culprit and its root cause.
    fn explain(&self, part: Cause, first: &FirstWakeup, terms: Terms<'_>) -> (Culprit, Root) {
        let shares = self.direct.iter().rev().filter(|(it, _)| it.cause == part);
        let direct = shares.max_by_key(|(_, ns)| *ns).map_or(Who::Nobody, |(it, _)| it.who);
        let (direct, leads_to) = match (part, direct) {
            (Cause::Latency, _) if first.is_late => (first.cause.who, first.cause),
            (Cause::Latency, _) => (Who::Nobody, first.cause),
            (Cause::OwnCode | Cause::InBand, _) => (Who::Nobody, Blamed::on(part, terms.task)),
            (Cause::Lock | Cause::Waiting, _) => {
                (direct, self.roots[usize::from(part == Cause::Lock)].longest().0)
            }
            (Cause::Preempted, Who::Nobody | Who::Task(_)) | (Cause::Throttled, _) => {
                (direct, Blamed { cause: part, who: direct })
            }
            _ => (direct, Blamed { cause: Cause::IrqHandler, who: direct }),
        };
        let waiter = terms.task.rank().filter(|_| matches!(part, Cause::Lock | Cause::Waiting));
        (terms.names.culprit(&direct), root(leads_to, waiter, terms.names))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn task(pid: i32, priority: i16) -> Task {
        Task::out_of_band(pid, priority)
    }

    fn as_of(cycles: &Cycles, at: Ns) -> Cycle {
        let terms =
            Terms { task: task(1, 80), period: Some(1000), deadline: Some(600), names: &() };
        let mut cycle = Cycle::default();
        assert!(cycles.as_of(at, terms, &mut cycle));
        cycle
    }

    fn begun(at: Ns) -> Cycles {
        let mut cycles = Cycles::default();
        cycles.begin(Due { at, estimated: false });
        cycles.awake(FirstWakeup { latency: 10, ..FirstWakeup::default() });
        cycles
    }

    #[test]
    fn parts_add_up_and_a_lower_thread_at_the_root_of_a_wait_is_an_inversion() {
        let mut cycles = begun(1000);
        cycles.charge(Blamed::on(Cause::Lock, task(2, 10)), 500);
        cycles.trace(Cause::Lock, Blamed::on(Cause::OwnCode, task(2, 10)), 100);
        cycles.trace(Cause::Lock, Blamed::on(Cause::Preempted, task(3, 50)), 400);
        let cycle = as_of(&cycles, 1700);
        let parts: Vec<_> = cycle.parts.iter().map(|part| (part.cause, part.ns)).collect();
        assert_eq!(parts, [(Cause::Latency, 10), (Cause::OwnCode, 190), (Cause::Lock, 500)]);
        let Part { culprit, root, .. } = cycle.longest();
        assert!(matches!(culprit, Culprit::Task { pid: 2, .. }) && root.inversion);
        assert!(matches!(root.culprit, Culprit::Task { pid: 3, .. }));
        assert_eq!(cycle.broke, Broke { overrun: false, missed_deadline: true });
    }

    #[test]
    fn an_open_cycle_is_news_once_for_each_limit_and_can_be_taken_back() {
        let mut cycles = begun(0);
        let news = [500, 700, 800, 2500].map(|at| {
            let cycle = as_of(&cycles, at);
            cycles.is_news(&cycle).then_some(cycle.swallowed)
        });
        assert_eq!(news, [None, Some(0), None, Some(2)]);
        let retraction = cycles.void().unwrap();
        assert_eq!(retraction.broke, Broke::default());
        assert_eq!(retraction.amends, Some(Broke { overrun: true, missed_deadline: true }));
    }
}
