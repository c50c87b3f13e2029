//! Sums up each thread's findings, and decides which of them a host should see.

use dovetrace_shared::track::{Finding, Histogram, Observer, Phase, Release, Rules, Stats, Thread};
use dovetrace_shared::wire::{self, Message, Why};

use super::store::{Parcel, Rank, Store, Tier};
use super::windows::{Request, Requests};
use crate::fault::Result;
use crate::link::Channel;
use crate::memory::{Arena, List};

/// How many of a thread's worst findings of each kind are always kept,
const WORST_FINDINGS: usize = 10;
/// and how many of those get a window before any other finding does.
const WORST_WINDOWS: usize = 3;
/// Room for a thread's sums and a histogram with every bucket in use.
const SUMS_BYTES: usize = 12 << 10;

/// One of a thread's worst findings.
#[derive(Clone, Copy)]
struct Worst {
    ns: i64,
    /// Its parcel, or `u64::MAX`.
    id: u64,
    is_notable: bool,
}

/// All that is kept of one living thread.
#[derive(Default)]
pub struct Sums {
    /// Its counts.
    pub stats: Stats,
    /// Whether they have changed since they were sent.
    pub changed: bool,
    histogram: Histogram,
    /// Worst first: its wake-ups, cycles, lock waits, mode switches at work, and other ones.
    worst: [heapless::Vec<Worst, WORST_FINDINGS>; 5],
    /// When its timer last released it, latest first.
    releases_ns: [u64; 4],
}

impl Sums {
    /// Calls `send` with the messages that tell the sums.
    pub fn tell(&self, send: &mut dyn FnMut(&Message<'_>)) {
        send(&Message::ThreadSums(self.stats.clone()));
        let (serial, mut buckets) = (self.stats.thread.serial, self.histogram.buckets().peekable());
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
}

/// How a finding is judged.
struct Verdict {
    /// Which of a thread's lists of the worst it competes in.
    list: usize,
    /// Why it is notable, if it is.
    why: Option<Why>,
}

fn judge(rules: &Rules, thread: &Thread, finding: &Finding) -> Verdict {
    let (list, why) = match finding {
        Finding::Wakeup(wakeup) => (0, wakeup.late.then_some(Why::Late)),
        Finding::Cycle(cycle) if cycle.overrun => (1, Some(Why::Overrun)),
        Finding::Cycle(cycle) => (1, cycle.missed_deadline.then_some(Why::DeadlineMiss)),
        Finding::LockWait(wait) => {
            (2, (wait.wait_ns > rules.threshold_ns(&thread.name)).then_some(Why::LockWait))
        }
        Finding::ModeSwitch(switch) if switch.phase == Phase::Running => (3, Some(Why::ModeSwitch)),
        Finding::ModeSwitch(_) => (4, None),
    };
    Verdict { list, why }
}

/// The tracker's observer.
pub struct Threads<'a> {
    /// Each living thread's sums. A place that an exited thread has left has serial number 0.
    pub sums: List<'a, Sums>,
    /// The findings for the host.
    pub findings: Store<'a>,
    /// The last sums of threads that have exited.
    pub exited: Store<'a>,
    /// The windows to cut.
    pub requests: Requests,
    /// Findings of threads that there was no place for.
    pub untracked: u64,
    /// Findings whose culprits have yet to be noted for the host.
    pub referred: heapless::Vec<Referred, 64>,
    serials: List<'a, u64>,
    rules: &'a Rules,
    /// The place of the thread that its timer released last.
    latest: usize,
}

/// Something that a finding refers to.
pub enum Referred {
    /// A thread.
    Task(i32),
    /// A kernel address.
    Symbol(u64),
    /// An address in a thread's process.
    UserCode(i32, u64),
}

impl<'a> Threads<'a> {
    /// The most that this many places take of an arena, beside the stores.
    pub const fn bytes(places: usize) -> usize {
        places * (size_of::<Sums>() + size_of::<u64>())
    }

    /// No thread has been seen yet.
    pub fn new(
        arena: &mut Arena<'a>,
        places: usize,
        watch: &'a wire::Watch,
        [findings, exited]: [Store<'a>; 2],
    ) -> Result<Self> {
        Ok(Self {
            sums: arena.list(places)?,
            serials: arena.list(places)?,
            findings,
            exited,
            requests: Requests::new(watch.window_ns),
            untracked: 0,
            referred: heapless::Vec::new(),
            rules: &watch.rules,
            latest: 0,
        })
    }

    fn find(&self, serial: u64) -> Option<usize> {
        self.serials.iter().position(|&known| known == serial)
    }

    fn admit(&mut self, thread: &Thread) -> Option<usize> {
        let place = self.find(0).or_else(|| {
            (self.serials.push(0) && self.sums.push(Sums::default())).then(|| self.sums.len() - 1)
        })?;
        (self.serials[place], self.sums[place].stats.thread) = (thread.serial, *thread);
        let _ = self.referred.push(Referred::Task(thread.pid));
        Some(place)
    }

    /// Takes a living thread's latest times.
    pub fn update(&mut self, thread: Thread) {
        if let Some(sums) = self.find(thread.serial).map(|place| &mut self.sums[place]) {
            sums.changed |= sums.stats.thread.name != thread.name;
            sums.stats.thread = thread;
        }
    }

    /// Asks for a window around an instant that belongs to no thread.
    pub fn ask(&mut self, at_ns: u64, why: Why, tier: Tier) {
        let from_ns =
            self.sums.get(self.latest).map_or(at_ns, |sums| sums.two_cycles_before(at_ns));
        self.requests.add(Request { from_ns, to_ns: at_ns, at_ns, why, rank: Rank(tier, 0) });
    }

    /// Keeps a finding that is notable or among the worst, and asks for its window.
    fn report(
        &mut self,
        place: usize,
        thread: &Thread,
        finding: &Finding,
        Verdict { list, why }: Verdict,
    ) {
        let (at_ns, ns) = finding.extent_ns();
        let sums = &mut self.sums[place];
        let from_ns = sums.two_cycles_before(at_ns);
        let worst = &mut sums.worst[list];
        let position = worst.partition_point(|worst| worst.ns >= ns);
        let is_listed = position < WORST_FINDINGS;
        if let Some(displaced) = (is_listed && worst.is_full()).then(|| worst.pop()).flatten() {
            self.findings.demote(displaced.id, displaced.is_notable.then_some(Tier::Notable));
        }
        let lesser = if why.is_some() { Tier::Notable } else { Tier::Healthy };
        let rank = Rank(if is_listed { Tier::Worst } else { lesser }, ns);
        let mut id = None;
        if self.findings.wants(rank) {
            let mut bytes = [0; 1024];
            let mut parcel = Parcel::new(&mut bytes);
            parcel.add(&Message::Finding(*thread, finding.clone()));
            id = self.findings.keep(rank, &parcel);
            refer(thread, finding, &mut |referred| _ = self.referred.push(referred));
        }
        if is_listed {
            let _ = worst.insert(
                position,
                Worst { ns, id: id.unwrap_or(u64::MAX), is_notable: why.is_some() },
            );
        }
        let tier = if position < WORST_WINDOWS && why.is_some() { Tier::Worst } else { lesser };
        let is_record = position == 0 && matches!(finding, Finding::Wakeup(_));
        if let Some(why) = why.or(is_record.then_some(Why::Worst)) {
            let to_ns = at_ns.saturating_add_signed(ns.max(0));
            self.requests.add(Request { from_ns, to_ns, at_ns, why, rank: Rank(tier, ns) });
        }
    }
}

/// Calls `note` with all that a host needs to name a finding's culprits.
fn refer(thread: &Thread, finding: &Finding, note: &mut dyn FnMut(Referred)) {
    use dovetrace_shared::track::Culprit;
    let mut blame = |culprit: Culprit| match culprit {
        Culprit::Task { pid, name } if name.is_empty() => note(Referred::Task(pid)),
        Culprit::Function { address } | Culprit::Timer { address, .. } => {
            note(Referred::Symbol(address))
        }
        _ => {}
    };
    match finding {
        Finding::Wakeup(wakeup) => {
            wakeup.segments.iter().for_each(|segment| blame(segment.culprit))
        }
        Finding::Cycle(cycle) => [cycle.preempted, cycle.lock, cycle.waiting]
            .iter()
            .for_each(|share| blame(share.culprit)),
        Finding::LockWait(wait) => blame(wait.holder),
        Finding::ModeSwitch(switch) => note(Referred::UserCode(thread.pid, switch.user_stack[0])),
    }
}

impl Observer for Threads<'_> {
    fn finding(&mut self, thread: &Thread, finding: &Finding) {
        let Some(place) = self.find(thread.serial).or_else(|| self.admit(thread)) else {
            self.untracked += 1;
            return;
        };
        let sums = &mut self.sums[place];
        sums.stats.count(finding);
        sums.changed = true;
        if let Finding::Wakeup(wakeup) = finding {
            sums.histogram.add(wakeup.latency_ns);
            if wakeup.release == Release::Timer {
                let [first, second, third, _] = sums.releases_ns;
                (sums.releases_ns, self.latest) = ([wakeup.due_ns, first, second, third], place);
            }
        }
        let verdict = judge(self.rules, thread, finding);
        let least = sums.worst[verdict.list].get(WORST_FINDINGS - 1);
        if verdict.why.is_some() || least.is_none_or(|least| finding.extent_ns().1 > least.ns) {
            self.report(place, thread, finding, verdict);
        }
    }

    /// Its last sums wait for the host with the findings, and its place is free at once.
    fn retired(&mut self, thread: &Thread) {
        let Some(place) = self.find(thread.serial) else { return };
        let sums = &mut self.sums[place];
        sums.stats.thread = *thread;
        let mut bytes = [0; SUMS_BYTES];
        let mut parcel = Parcel::new(&mut bytes);
        sums.tell(&mut |message| _ = parcel.add(message));
        let Stats { late, overruns, deadline_misses, mode_switches, latency, .. } = sums.stats;
        let is_healthy = [late, overruns, deadline_misses, mode_switches] == [0; 4];
        self.exited.keep(
            Rank(if is_healthy { Tier::Healthy } else { Tier::Notable }, latency.max_ns),
            &parcel,
        );
        for worst in sums.worst.iter().flatten() {
            self.findings.demote(
                worst.id,
                Some(if worst.is_notable { Tier::Notable } else { Tier::Healthy }),
            );
        }
        (*sums, self.serials[place]) = (Sums::default(), 0);
    }

    fn trigger(&mut self, _cpu: u32, at_ns: u64) {
        self.ask(at_ns, Why::Trigger, Tier::Worst);
    }
}
