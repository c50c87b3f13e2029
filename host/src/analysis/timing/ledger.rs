//! What is kept of each thread's findings: their sums, and the worst of each kind.

use std::collections::BTreeMap;

use dovetrace_shared::glob;
use dovetrace_shared::track::chains::ChainRules;
use dovetrace_shared::track::findings::*;
use dovetrace_shared::track::phases::{Marked, PhaseSums};
use dovetrace_shared::track::sums::Sums;
use dovetrace_shared::track::{Name, Scale};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Distribution;
use super::chains::ChainLedger;
use super::excerpt::{Excerpt, Reading};
use super::hidden::LateTasks;
use super::phases::PhaseBook;
use super::ranking::Ranking;
use super::sites;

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

/// A thread's latest wake-up, kept to compare with a figure that another tool writes into the
/// trace.
#[derive(Clone, Copy, Debug)]
pub struct LatestWakeups {
    pub due_ns: u64,
    pub latency_ns: i64,
    /// When the one before it was due.
    pub earlier_due_ns: Option<u64>,
}

/// The sums and the worst findings of one thread, from its creation to its exit or the stream's
/// restart.
#[derive(Debug, Default)]
pub struct Book {
    /// How many restarts of the stream came before it.
    pub epoch: u32,
    pub sums: Sums,
    /// Counts on the fine scale, or on the coarse one if a watching agent made them.
    buckets: FxHashMap<i32, u64>,
    is_watched: bool,
    latest: Option<LatestWakeups>,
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
    pub sites: sites::Tally,
    pub long_preemptions: Ranking<Preemption>,
    /// When the wake-ups were due that an excerpt shows only in part, and the cycles that it cuts.
    pub cut_wakeups: FxHashSet<u64>,
    pub cut_cycles: FxHashSet<u64>,
}

impl Book {
    pub fn new(epoch: u32, thread: &Thread) -> Self {
        Self { epoch, sums: Sums { thread: *thread, ..Sums::default() }, ..Self::default() }
    }

    /// A book of the same thread that ranks all of `findings`, and no others.
    pub fn listing(&self, findings: &[Finding]) -> Self {
        let mut book = Self {
            phases: self.phases.clone(),
            cut_wakeups: self.cut_wakeups.clone(),
            cut_cycles: self.cut_cycles.clone(),
            ..Self::new(self.epoch, &self.sums.thread)
        };
        findings.iter().for_each(|finding| book.rank(findings.len(), finding));
        book
    }

    pub fn distribution(&self) -> Distribution {
        Distribution::of(&self.buckets, self.is_watched)
    }

    /// If a watch was cut off, findings that arrived after its last sums are counted too.
    fn count_unsummed(&mut self) {
        let (sums, is_final) = (&mut self.sums, |cycle: &Cycle| !cycle.unfinished);
        sums.mode_switches = sums.mode_switches.max(self.mode_switches.at_least(|_| true));
        sums.overruns = sums.overruns.max(self.overruns.at_least(is_final));
        sums.deadline_misses = sums.deadline_misses.max(self.deadline_misses.at_least(is_final));
    }

    fn count(&mut self, wanted: usize, finding: &Finding) {
        self.sums.count(finding);
        if let Finding::Wakeup(wakeup) = finding {
            *self.buckets.entry(Scale::FINE.bucket(wakeup.latency_ns)).or_default() += 1;
        }
        self.rank(wanted, finding);
    }

    /// Takes back all that it has counted and ranked.
    fn clear(&mut self) {
        self.sums = Sums { thread: self.sums.thread, ..Sums::default() };
        (self.buckets, self.wakeups, self.lock_waits, self.long_preemptions) = Default::default();
        (self.cycles, self.overruns, self.deadline_misses) = Default::default();
        (self.mode_switches, self.benign_switches, self.sites) = Default::default();
    }

    /// Ranks a cycle whose times are lower bounds, and so are in no sum.
    fn add_cut(&mut self, wanted: usize, cycle: &Cycle) {
        let extent = (cycle.due_ns, cycle.response_ns as i64);
        self.cut_cycles.insert(cycle.due_ns);
        self.cycles.offer(wanted, extent, || cycle.clone());
        if cycle.broke.missed_deadline {
            self.sums.deadline_misses += 1;
            self.deadline_misses.offer(wanted, extent, || cycle.clone());
        }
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
                let Wakeup { due_ns, latency_ns, .. } = *wakeup;
                let earlier_due_ns = self.latest.map(|it| it.due_ns);
                self.latest = Some(LatestWakeups { due_ns, latency_ns, earlier_due_ns });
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
                self.sites.add(switch);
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
    pub late_tasks: LateTasks,
    /// The events and findings of a trace text, for as long as that is short.
    pub excerpt: Option<Excerpt>,
    /// Findings of threads that there was no room for.
    pub refused: u64,
    /// The index in `books` of each thread since the last restart, by its serial number.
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

    /// The latest wake-up of the newest thread with this pid.
    pub fn latest_wakeups(&self, pid: i32) -> Option<LatestWakeups> {
        let books = self.books.iter().rev().take_while(|book| book.epoch == self.epoch);
        books.filter(|book| book.sums.thread.pid == pid).find_map(|book| book.latest)
    }

    /// Whether ordinary tasks can still appear in the result, or it has yet to say that one was late.
    pub fn wants_ordinary_tasks(&self) -> bool {
        !self.patterns.is_empty()
            || self.top_class == Class::Ordinary
            || !self.late_tasks.has_an_ordinary_task
            || self.excerpt.is_some()
    }

    /// Whether a thread would be in the result, if the stream ended here.
    pub fn is_reported(&self, thread: &Thread) -> bool {
        match self.patterns.is_empty() {
            true => thread.class >= self.top_class,
            false => self.is_asked_for(thread.name.as_bytes(), thread.pid),
        }
    }

    /// Counts and ranks what the host's own tracker found. Gives a cycle with its phases, if it has any.
    pub fn add(&mut self, thread: &Thread, finding: &Finding) -> Option<Box<Finding>> {
        let wanted = self.wanted;
        let mut divided = None;
        if let Some(book) = self.book(thread) {
            book.sums.thread = *thread;
            if let Finding::Cycle(cycle) = finding {
                divided = book.phases.divided(cycle);
            }
            book.count(wanted, divided.as_deref().unwrap_or(finding));
            book.note_name(thread, finding);
        }
        let finding = divided.as_deref().unwrap_or(finding);
        match &mut self.excerpt {
            Some(excerpt) => excerpt.found.of_threads.push((*thread, finding.clone())),
            None => self.late_tasks.add(thread, finding),
        }
        divided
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

    /// The text has turned out to be too long for an excerpt.
    pub fn drop_excerpt(&mut self) {
        for (thread, finding) in self.excerpt.take().iter().flat_map(|it| &it.found.of_threads) {
            self.late_tasks.add(thread, finding);
        }
    }

    /// The threads that have a book since the last restart.
    pub fn threads(&self) -> impl Iterator<Item = Thread> {
        self.books.iter().filter(|book| book.epoch == self.epoch).map(|book| book.sums.thread)
    }

    /// Takes what an excerpt's lines prove, in place of what the tracker has found in them.
    pub fn correct(&mut self, excerpt: &Excerpt, reading: &Reading) {
        let (wanted, epoch) = (self.wanted, self.epoch);
        self.books.iter_mut().filter(|book| book.epoch == epoch).for_each(Book::clear);
        excerpt
            .found
            .late_interrupts
            .iter()
            .for_each(|it| self.late_interrupts.withdraw(it.due_ns));
        reading.findings.late_interrupts.iter().for_each(|late| self.rank_interrupt(late));
        for (thread, finding) in &reading.findings.of_threads {
            self.late_tasks.add(thread, finding);
            let Some(book) = self.book(thread) else { continue };
            book.count(wanted, finding);
            if let Finding::Wakeup(Wakeup { due_ns, .. }) = *finding
                && reading.bounds.contains(&(thread.pid, due_ns))
            {
                book.cut_wakeups.insert(due_ns);
            }
        }
        for (thread, cycle) in &reading.cut_cycles {
            self.book(thread).into_iter().for_each(|book| book.add_cut(wanted, cycle));
        }
        reading.threads.iter().for_each(|thread| self.update(thread));
    }

    pub fn rank_interrupt(&mut self, late: &LateInterrupt) {
        self.excerpt.iter_mut().for_each(|excerpt| excerpt.found.late_interrupts.push(*late));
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
