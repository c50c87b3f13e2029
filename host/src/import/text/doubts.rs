//! What the user should hear of a text.

use crate::import::Error;

/// How many characters of a line a message shows.
const SHOWN: usize = 120;

/// Lines of one sort.
#[derive(Default)]
pub struct Tally {
    count: u64,
    first: String,
}

impl Tally {
    pub fn add(&mut self, number: u64, text: &str) {
        if self.count == 0 {
            let text: String = text.trim().chars().take(SHOWN).collect();
            self.first = format!("the first is line {number}: {text}");
        }
        self.count += 1;
    }

    fn warning(&self, what: &str) -> Option<String> {
        (self.count > 0).then(|| format!("{what}: {}; {}", self.count, self.first))
    }
}

#[derive(Default)]
pub struct Doubts {
    pub strangers: Tally,
    /// How many lines have an event's heading, and then no known form.
    pub nameless: u64,
    pub unreadable: Tally,
    pub steps_back: Tally,
    /// Events that were overwritten on CPUs unknown.
    pub unplaced_loss: u64,
    pub has_counts: bool,
    pub lacks_cpus: bool,
    pub lacks_stamps: bool,
    pub lacks_pointers: bool,
}

impl Doubts {
    pub fn faults(&self) -> u64 {
        self.unreadable.count + self.nameless
    }

    /// Says what a text without events is, unless it is blank.
    pub fn refuse_strangers(&self) -> Result<(), Error> {
        if self.strangers.count == 0 {
            Ok(())
        } else if self.strangers.first.contains(['\0', '\u{fffd}']) {
            Err(Error::OtherKind("a binary file, or UTF-16 text without a byte order mark"))
        } else {
            Err(Error::NoEvents(self.strangers.first.clone()))
        }
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let lost = self.unplaced_loss;
        let unplaced = format!(
            "the kernel overwrote {lost} earlier events; the text does not say of which CPUs"
        );
        let counts =
            "the stamps are bare counts, taken as nanoseconds: record with the clock `mono`";
        let cpus = "lines that name no CPU are taken as CPU 0's: record with `perf record -a`";
        let stamps = "function_graph's lines have no stamps, so only their durations count: \
                      set the option `funcgraph-abstime`";
        let pointers = "the kernel printed `ptrval` for its timers, so their dates are unknown: \
                        write 0 to `options/hash-ptr`";
        let warnings = [
            self.strangers.warning("lines that are not events"),
            self.unreadable.warning("events whose fields cannot be read"),
            self.steps_back.warning("places where time goes back, each taken as a new recording"),
            (lost > 0).then_some(unplaced),
            self.has_counts.then(|| counts.into()),
            self.lacks_cpus.then(|| cpus.into()),
            self.lacks_stamps.then(|| stamps.into()),
            self.lacks_pointers.then(|| pointers.into()),
        ];
        warnings.into_iter().flatten()
    }
}
