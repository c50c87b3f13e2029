//! What is kept of each thread's findings: their sums, and the worst of each kind.

use dovetrace_shared::glob;
use dovetrace_shared::track::{
    Class, Cycle, Finding, LockWait, ModeSwitch, Name, Phase, Scale, Stats, Thread, Wakeup,
};
use rustc_hash::FxHashMap;

use super::Distribution;
use super::ranking::Ranking;

/// The most threads, exited ones included, that one result tells of.
pub const MAX_THREADS: usize = 16_384;
/// How many of them can be ordinary Linux tasks.
const MAX_ORDINARY_TASKS: usize = 4096;
/// How many of a thread's names are remembered.
const MAX_NAMES: usize = 16;

/// One life of a thread.
#[derive(Debug, Default)]
pub struct Book {
    /// How many restarts of the stream came before it.
    pub epoch: u32,
    pub stats: Stats,
    /// Counts on the fine scale, or on the coarse one if a watching agent made them.
    buckets: FxHashMap<i32, u64>,
    is_watched: bool,
    /// The names under which it had trouble. A thread can rename itself.
    pub troubled_names: Vec<Name>,
    pub wakeups: Ranking<Wakeup>,
    pub cycles: Ranking<Cycle>,
    pub overruns: Ranking<Cycle>,
    pub deadline_misses: Ranking<Cycle>,
    pub lock_waits: Ranking<LockWait>,
    pub mode_switches: Ranking<ModeSwitch>,
    pub benign_switches: Ranking<ModeSwitch>,
}

impl Book {
    pub fn new(epoch: u32, thread: &Thread) -> Self {
        Self { epoch, stats: Stats { thread: *thread, ..Stats::default() }, ..Self::default() }
    }

    pub fn distribution(&self) -> Distribution {
        let mut buckets: Vec<_> = self.buckets.iter().map(|(&at, &count)| (at, count)).collect();
        buckets.sort_unstable();
        Distribution::new(if self.is_watched { Scale::COARSE } else { Scale::FINE }, buckets)
    }

    fn note_name(&mut self, thread: &Thread, finding: &Finding) {
        let is_trouble = match finding {
            Finding::Wakeup(wakeup) => wakeup.late,
            Finding::Cycle(cycle) => cycle.overrun || cycle.missed_deadline,
            Finding::LockWait(_) => false,
            Finding::ModeSwitch(switch) => switch.phase == Phase::Running,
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
                self.cycles.offer(wanted, extent, || *cycle);
                if cycle.overrun {
                    self.overruns.offer(wanted, extent, || *cycle);
                }
                if cycle.missed_deadline {
                    self.deadline_misses.offer(wanted, extent, || *cycle);
                }
            }
            Finding::LockWait(wait) => self.lock_waits.offer(wanted, extent, || *wait),
            Finding::ModeSwitch(switch) if switch.phase == Phase::Running => {
                self.mode_switches.offer(wanted, extent, || *switch);
            }
            Finding::ModeSwitch(switch) => self.benign_switches.offer(wanted, extent, || *switch),
        }
    }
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
    /// Findings of threads that there was no room for.
    pub refused: u64,
    /// Each book of this epoch, by its thread's serial number.
    places: FxHashMap<u64, usize>,
    ordinary_tasks: usize,
    /// The most urgent class that has a book.
    top_class: Class,
}

impl Ledger {
    pub fn new(wanted: usize, patterns: Vec<String>) -> Self {
        Self { wanted, patterns, ..Self::default() }
    }

    /// Whether the user asked for a thread, by a pattern for its name or by its pid.
    pub fn is_asked_for(&self, name: &[u8], pid: i32) -> bool {
        let fits = |pattern: &String| {
            let text = pattern.as_bytes();
            text == name || glob::matches(text, name) || pattern.parse() == Ok(pid)
        };
        self.patterns.iter().any(fits)
    }

    /// Whether ordinary tasks can still appear in the result.
    pub fn wants_ordinary_tasks(&self) -> bool {
        !self.patterns.is_empty() || self.top_class == Class::Linux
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
        book.stats.add(thread, finding);
        if let Finding::Wakeup(wakeup) = finding {
            *book.buckets.entry(Scale::FINE.bucket(wakeup.latency_ns)).or_default() += 1;
        }
        book.rank(wanted, finding);
        book.note_name(thread, finding);
    }

    /// Ranks what a watching agent found. Its sums count it.
    pub fn rank(&mut self, thread: &Thread, finding: &Finding) {
        let wanted = self.wanted;
        if let Some(book) = self.book(thread) {
            book.rank(wanted, finding);
            book.note_name(thread, finding);
        }
    }

    /// Takes a watching agent's sums for a thread, in place of its earlier ones.
    pub fn replace_sums(&mut self, stats: &Stats, buckets: &[(i32, u64)]) {
        let Some(book) = self.book(&stats.thread) else { return };
        if !book.is_watched || book.stats != *stats || !stats.thread.exited {
            (book.stats, book.is_watched) = (stats.clone(), true);
            book.buckets = buckets.iter().copied().collect();
        }
    }

    /// Takes a thread's latest times. One with no finding gets a book only if it is of note.
    pub fn update(&mut self, thread: &Thread) {
        let is_of_note = thread.unmeasured > 0 || (thread.out_of_band_ns > 0 && !thread.exited);
        if (is_of_note || self.places.contains_key(&thread.serial))
            && let Some(book) = self.book(thread)
        {
            book.stats.thread = *thread;
        }
    }

    /// Serial numbers start anew.
    pub fn restart(&mut self) {
        self.epoch += 1;
        self.places.clear();
    }

    fn book(&mut self, thread: &Thread) -> Option<&mut Book> {
        let place = self.places.get(&thread.serial).copied().or_else(|| self.open(thread))?;
        Some(&mut self.books[place])
    }

    fn open(&mut self, thread: &Thread) -> Option<usize> {
        let is_ordinary = thread.class == Class::Linux;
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
