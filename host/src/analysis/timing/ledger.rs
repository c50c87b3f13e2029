//! What is kept of each thread's findings: their sums, and the worst of each kind.

use std::collections::BTreeMap;

use dovetrace_shared::glob;
use dovetrace_shared::track::chains::ChainRules;
use dovetrace_shared::track::findings::*;
use dovetrace_shared::track::phases::{Marked, PhaseSums};
use dovetrace_shared::track::sums::Sums;
use dovetrace_shared::track::{Name, Scale};
use rustc_hash::FxHashMap;

use super::Distribution;
use super::chains::ChainLedger;
use super::phases::PhaseBook;
use super::ranking::Ranking;

/// The most threads, exited ones included, that one result tells of.
pub const MAX_THREADS: usize = 16_384;
/// How many of them can be ordinary Linux tasks.
const MAX_ORDINARY_TASKS: usize = 4096;
/// How many of a thread's names are remembered.
const MAX_NAMES: usize = 16;

/// Whether a pattern of `--thread` means this name or pid.
pub fn fits(pattern: &str, name: &[u8], pid: Option<i32>) -> bool {
    let text = pattern.as_bytes();
    text == name || glob::matches(text, name) || pattern.parse().is_ok_and(|it| Some(it) == pid)
}

/// One life of a thread.
#[derive(Debug, Default)]
pub struct Book {
    /// How many restarts of the stream came before it.
    pub epoch: u32,
    pub sums: Sums,
    /// Counts on the fine scale, or on the coarse one if a watching agent made them.
    buckets: FxHashMap<i32, u64>,
    is_watched: bool,
    /// The names under which it had trouble. A thread can rename itself.
    pub troubled_names: Vec<Name>,
    pub phases: PhaseBook,
    pub wakeups: Ranking<Wakeup>,
    pub cycles: Ranking<Cycle>,
    pub overruns: Ranking<Cycle>,
    pub deadline_misses: Ranking<Cycle>,
    pub lock_waits: Ranking<LockWait>,
    pub mode_switches: Ranking<ModeSwitch>,
    pub benign_switches: Ranking<ModeSwitch>,
    pub long_preemptions: Ranking<Preemption>,
}

impl Book {
    pub fn new(epoch: u32, thread: &Thread) -> Self {
        Self { epoch, sums: Sums { thread: *thread, ..Sums::default() }, ..Self::default() }
    }

    pub fn distribution(&self) -> Distribution {
        Distribution::of(&self.buckets, self.is_watched)
    }

    /// A watch that is cut off leaves findings that came after its last sums.
    fn count_unsummed(&mut self) {
        let (sums, is_final) = (&mut self.sums, |cycle: &Cycle| !cycle.unfinished);
        sums.mode_switches = sums.mode_switches.max(self.mode_switches.at_least(|_| true));
        sums.overruns = sums.overruns.max(self.overruns.at_least(is_final));
        sums.deadline_misses = sums.deadline_misses.max(self.deadline_misses.at_least(is_final));
    }

    fn note_name(&mut self, thread: &Thread, finding: &Finding) {
        let is_trouble = match finding {
            Finding::Wakeup(wakeup) => wakeup.late,
            Finding::Cycle(cycle) => cycle.broke != Broke::default(),
            Finding::LockWait(_) => false,
            Finding::ModeSwitch(switch) => !switch.phase.is_harmless(),
            Finding::Preemption(preemption) => preemption.is_long,
            Finding::Stop(_) => true,
        };
        let names = &mut self.troubled_names;
        if is_trouble && names.len() < MAX_NAMES && !names.contains(&thread.name) {
            names.push(thread.name);
        }
    }

    fn rank(&mut self, wanted: usize, finding: &Finding) {
        let extent = finding.extent_ns();
        match finding {
            Finding::Wakeup(wakeup) => {
                self.wakeups.offer(wanted, extent, || wakeup.clone());
            }
            Finding::Cycle(cycle) => {
                let lists = [
                    (&mut self.cycles, !cycle.unfinished || cycle.broke != Broke::default()),
                    (&mut self.overruns, cycle.broke.overrun),
                    (&mut self.deadline_misses, cycle.broke.missed_deadline),
                ];
                for (list, belongs) in lists {
                    if cycle.amends.is_some() {
                        list.withdraw(cycle.due_ns);
                    }
                    if belongs {
                        list.offer(wanted, extent, || cycle.clone());
                    }
                }
            }
            Finding::LockWait(wait) => self.lock_waits.offer(wanted, extent, || *wait),
            Finding::ModeSwitch(switch) if !switch.phase.is_harmless() => {
                self.mode_switches.offer(wanted, extent, || *switch);
            }
            Finding::ModeSwitch(switch) => self.benign_switches.offer(wanted, extent, || *switch),
            Finding::Preemption(it) if it.is_long => {
                self.long_preemptions.offer(wanted, extent, || *it)
            }
            Finding::Preemption(_) => {}
            Finding::Stop(stop) => self.sums.thread.stop = Some(*stop),
        }
    }
}

/// Whether a thread is listed even if nothing was measured of it: one that runs away or polls has
/// no wake-up, and is the one to see.
pub fn is_seen_without_findings(thread: &Thread) -> bool {
    let is_busy = thread.out_of_band_ns > 0 || mostly_runs(thread, 0);
    thread.stop.is_some() || (is_busy && !thread.exited)
}

/// Whether a real-time thread wanted its CPU for most of its life, and for longer than it waited.
pub fn mostly_runs(thread: &Thread, preempted_ns: u64) -> bool {
    let running_ns = match thread.class {
        Class::OutOfBand(_) if !thread.is_weak => thread.out_of_band_ns,
        Class::RealTime => thread.in_band_ns,
        _ => return false,
    };
    let life_ns = thread.last_ns.saturating_sub(thread.first_ns);
    life_ns > 0
        && running_ns > thread.waiting_ns
        && running_ns.saturating_add(preempted_ns) > life_ns / 2
}

/// Every thread's book.
#[derive(Debug, Default)]
pub struct Ledger {
    /// How many entries each list keeps.
    pub wanted: usize,
    /// The threads that the user asked for, if any.
    pub patterns: Vec<String>,
    /// How many times the stream has restarted.
    pub epoch: u32,
    pub books: Vec<Book>,
    pub chains: ChainLedger,
    pub late_interrupts: Ranking<LateInterrupt>,
    /// Findings of threads that there was no room for.
    pub refused: u64,
    /// Each book of this epoch, by its thread's serial number.
    places: FxHashMap<u64, usize>,
    ordinary_tasks: usize,
    /// The most urgent class that has a book.
    top_class: Class,
}

impl Ledger {
    pub fn new(wanted: usize, patterns: Vec<String>, chains: ChainRules) -> Self {
        Self { wanted, patterns, chains: ChainLedger::new(wanted, chains), ..Self::default() }
    }

    /// Whether the user asked for a thread, by a pattern for its name or by its pid.
    pub fn is_asked_for(&self, name: &[u8], pid: i32) -> bool {
        self.patterns.iter().any(|pattern| fits(pattern, name, Some(pid)))
    }

    /// Whether ordinary tasks can still appear in the result.
    pub fn wants_ordinary_tasks(&self) -> bool {
        !self.patterns.is_empty() || self.top_class == Class::Ordinary
    }

    /// Whether a thread would be in the result, if the stream ended here.
    pub fn is_reported(&self, thread: &Thread) -> bool {
        match self.patterns.is_empty() {
            true => thread.class >= self.top_class,
            false => self.is_asked_for(thread.name.as_bytes(), thread.pid),
        }
    }

    /// Counts and ranks what the host's own tracker found.
    pub fn add(&mut self, thread: &Thread, finding: &Finding) {
        let wanted = self.wanted;
        let Some(book) = self.book(thread) else { return };
        book.sums.thread = *thread;

        book.sums.count(finding);
        if let Finding::Wakeup(wakeup) = finding {
            *book.buckets.entry(Scale::FINE.bucket(wakeup.latency_ns)).or_default() += 1;
        }
        let divided = if let Finding::Cycle(it) = finding { book.phases.divided(it) } else { None };
        book.rank(wanted, divided.as_deref().unwrap_or(finding));
        book.note_name(thread, finding);
    }

    /// Takes a mark that the host's own tracker found.
    pub fn mark(&mut self, thread: &Thread, marked: &Marked) {
        if let Some(book) = self.book(thread) {
            book.phases.mark(marked);
        }
    }

    /// Ranks what a watching agent found. Its sums count it.
    pub fn rank(&mut self, thread: &Thread, finding: &Finding) {
        let wanted = self.wanted;
        if let Some(book) = self.book(thread) {
            book.rank(wanted, finding);
            book.count_unsummed();
            book.note_name(thread, finding);
        }
    }

    pub fn rank_interrupt(&mut self, late: &LateInterrupt) {
        self.late_interrupts.offer(self.wanted, (late.due_ns, late.late_ns as i64), || *late);
    }

    /// Takes a watching agent's sums for a thread, in place of its earlier ones.
    pub fn replace_sums(&mut self, sums: &Sums, buckets: &[(i32, u64)]) {
        let Some(book) = self.book(&sums.thread) else { return };
        if !book.is_watched || book.sums != *sums || !sums.thread.exited {
            (book.sums, book.is_watched) = (sums.clone(), true);
            book.buckets = buckets.iter().copied().collect();
            book.count_unsummed();
        }
    }

    /// The same for one of its phases.
    pub fn replace_phase(&mut self, sums: &PhaseSums, buckets: &BTreeMap<i32, u64>) {
        if let Some(&place) = self.places.get(&sums.serial) {
            self.books[place].phases.replace(sums, buckets);
        }
    }

    /// Takes a thread's latest times. One with no finding gets a book only if it is of note.
    pub fn update(&mut self, thread: &Thread) {
        let is_of_note = thread.unmeasured > 0 || is_seen_without_findings(thread);
        if (is_of_note || self.places.contains_key(&thread.serial))
            && let Some(book) = self.book(thread)
        {
            book.sums.thread = *thread;
        }
    }

    /// Serial numbers start anew.
    pub fn restart(&mut self) {
        self.epoch += 1;
        self.places.clear();
        self.chains.restart();
    }

    fn book(&mut self, thread: &Thread) -> Option<&mut Book> {
        let place = self.places.get(&thread.serial).copied().or_else(|| self.open(thread))?;
        Some(&mut self.books[place])
    }

    fn open(&mut self, thread: &Thread) -> Option<usize> {
        let is_ordinary = thread.class == Class::Ordinary;
        // A real-time thread may yet take the name that the user asked for.
        if is_ordinary && !self.is_reported(thread) {
            return None;
        }
        if self.books.len() >= MAX_THREADS
            || (is_ordinary && self.ordinary_tasks >= MAX_ORDINARY_TASKS)
        {
            self.refused += 1;
            return None;
        }
        self.ordinary_tasks += usize::from(is_ordinary);
        self.places.insert(thread.serial, self.books.len());
        self.top_class = self.top_class.max(thread.class);
        self.books.push(Book::new(self.epoch, thread));
        Some(self.books.len() - 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn findings_after_the_last_sums_count_once_each() {
        let thread = Thread { class: Class::RealTime, ..Thread::default() };
        let cycle = |due_ns, unfinished| {
            let broke = Broke { overrun: true, missed_deadline: true };
            Finding::Cycle(Cycle { due_ns, unfinished, broke, ..Cycle::default() })
        };
        let switch = |at_ns| {
            Finding::ModeSwitch(ModeSwitch { at_ns, phase: Phase::Fatal, ..ModeSwitch::default() })
        };
        let counts = |ledger: &Ledger| {
            let sums = &ledger.books[0].sums;
            [sums.mode_switches, sums.overruns, sums.deadline_misses]
        };
        let mut ledger = Ledger::new(10, Vec::new(), ChainRules::new());
        for finding in [switch(1), switch(2), switch(2), cycle(3, false), cycle(4, true)] {
            ledger.rank(&thread, &finding);
        }
        assert_eq!(counts(&ledger), [2, 1, 1]);
        ledger.replace_sums(&Sums { thread, overruns: 7, ..Sums::default() }, &[]);
        assert_eq!(counts(&ledger), [2, 7, 1]);
    }
}
