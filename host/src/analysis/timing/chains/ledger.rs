//! What is kept of each chain's cycles: their sums, and the worst.

use dovetrace_shared::track::chains::{ChainCycle, ChainRules, ChainSums, MAX_STAGES};
use dovetrace_shared::track::{Name, Scale};
use rustc_hash::FxHashMap;

use crate::analysis::timing::Distribution;
use crate::analysis::timing::ranking::Ranking;

/// The most chains that get a [`Book`]. Named chains and discovered ones each have this many.
const MAX_CHAINS: usize = 1024;

/// What tells one of a recording's chains from the others: its rule's number, and its threads' names.
pub type Identity = (u8, [Name; MAX_STAGES]);

fn identity(rule: u8, mut names: impl Iterator<Item = Name>) -> Identity {
    (rule, std::array::from_fn(|_| names.next().unwrap_or_default()))
}

/// The identity of the chain that `cycle` went through.
pub fn identity_of(cycle: &ChainCycle) -> Identity {
    identity(cycle.rule, cycle.stages.iter().map(|stage| stage.name))
}

/// One chain, between two restarts of the stream.
#[derive(Debug, Default)]
pub struct Book {
    /// How many restarts came before it.
    pub epoch: u32,
    pub sums: ChainSums,
    /// Counts on the fine scale, or on the coarse one if a watching agent made them.
    buckets: FxHashMap<i32, u64>,
    is_watched: bool,
    pub worst: Ranking<ChainCycle>,
}

impl Book {
    pub fn new(epoch: u32, sums: ChainSums) -> Self {
        Self { epoch, sums, ..Self::default() }
    }

    pub fn identity(&self) -> Identity {
        identity(self.sums.rule, self.sums.stages.iter().map(|stage| stage.name))
    }

    pub fn names(&self) -> impl DoubleEndedIterator<Item = &Name> + ExactSizeIterator {
        self.sums.stages.iter().map(|stage| &stage.name)
    }

    pub fn distribution(&self) -> Distribution {
        Distribution::of(&self.buckets, self.is_watched)
    }

    /// If a watch was cut off, misses that arrived after its last sums are counted too.
    pub fn deadline_misses(&self) -> u64 {
        self.sums.deadline_misses.max(self.worst.at_least(|cycle| cycle.missed_deadline))
    }

    fn rank(&mut self, wanted: usize, cycle: &ChainCycle) {
        if cycle.has_times() {
            self.worst.offer(wanted, (cycle.due_ns, cycle.end_to_end_ns()), || cycle.clone());
        }
    }
}

/// Every chain's book.
#[derive(Debug, Default)]
pub struct ChainLedger {
    /// The chains that the user has named to this command. A watching agent has its own.
    pub rules: ChainRules,
    pub(super) books: Vec<Book>,
    /// Cycles of named chains that there was no room for.
    pub refused: u64,
    pub(super) epoch: u32,
    /// How many cycles each book keeps.
    wanted: usize,
    /// The index in `books` of each chain since the last restart.
    places: FxHashMap<Identity, usize>,
    /// How many books there are of chains that are not named, and of named ones.
    counts: [usize; 2],
}

impl ChainLedger {
    pub fn new(wanted: usize, rules: ChainRules) -> Self {
        Self { rules, wanted, ..Self::default() }
    }

    /// Counts and ranks what the host's own tracker found.
    pub fn add(&mut self, cycle: &ChainCycle) {
        let wanted = self.wanted;
        let Some(book) = self.book_of(cycle) else { return };
        book.sums.count(cycle);
        if cycle.unmeasured == 0 {
            *book.buckets.entry(Scale::FINE.bucket(cycle.end_to_end_ns())).or_default() += 1;
        }
        book.rank(wanted, cycle);
    }

    /// Ranks what a watching agent found. Its sums count it.
    pub fn rank(&mut self, cycle: &ChainCycle) {
        let wanted = self.wanted;
        self.book_of(cycle).into_iter().for_each(|book| book.rank(wanted, cycle));
    }

    /// Takes a watching agent's sums for a chain, in place of its earlier ones.
    pub fn replace_sums(&mut self, sums: &ChainSums, buckets: impl Iterator<Item = (i32, u64)>) {
        let identity = identity(sums.rule, sums.stages.iter().map(|stage| stage.name));
        if let Some(book) = self.book(identity, |_| sums.clone()) {
            (book.sums, book.buckets, book.is_watched) = (sums.clone(), buckets.collect(), true);
        }
    }

    /// The stream restarts, perhaps with other rules.
    pub fn restart(&mut self) {
        self.epoch += 1;
        self.places.clear();
    }

    fn book_of(&mut self, cycle: &ChainCycle) -> Option<&mut Book> {
        self.book(identity_of(cycle), |rules| ChainSums::of_cycle(cycle, rules))
    }

    fn book(
        &mut self,
        identity: Identity,
        blank: impl FnOnce(&ChainRules) -> ChainSums,
    ) -> Option<&mut Book> {
        if let Some(&place) = self.places.get(&identity) {
            return Some(&mut self.books[place]);
        }
        let is_named = identity.0 > 0;
        let count = &mut self.counts[usize::from(is_named)];
        if *count >= MAX_CHAINS {
            self.refused += u64::from(is_named);
            return None;
        }
        *count += 1;
        self.places.insert(identity, self.books.len());
        self.books.push(Book::new(self.epoch, blank(&self.rules)));
        self.books.last_mut()
    }
}
