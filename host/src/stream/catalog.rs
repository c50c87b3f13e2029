//! All that is known about a recording beside its events.

use std::collections::BTreeMap;

use super::{Facts, Formats, Loss, Names, Symbols};

/// The most constant strings that are kept. Any further one prints as its address.
pub(super) const MAX_STRINGS: usize = 262_144;

/// A file mapped for execution in a process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    /// Its first address.
    pub start: u64,
    /// The address after its last.
    pub end: u64,
    /// Where `start` lies in the file.
    pub offset: u64,
    /// The file's path on the board.
    pub path: String,
}

/// What a recording's events refer to. It grows as the stream goes on.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    /// The board and how it was recorded.
    pub facts: Facts,
    /// The kinds of event.
    pub formats: Formats,
    /// Tasks' and interrupts' names.
    pub names: Names,
    /// The kernel's symbols.
    pub symbols: Symbols,
    /// The kernel's constant strings by address, from `printk_formats`.
    pub strings: BTreeMap<u64, String>,
    /// Each thread's process, where known.
    pub processes: BTreeMap<i32, i32>,
    /// Each real-time process's executable mappings.
    pub mappings: BTreeMap<i32, Vec<Mapping>>,
    /// The loss so far, by CPU.
    pub loss: BTreeMap<u32, Loss>,
    /// The first and the latest instant covered, once there is one.
    pub extent_ns: Option<(u64, u64)>,
    /// What the user should know about the input, such as that it was cut short.
    pub warnings: Vec<String>,
}

impl Catalog {
    /// Notes the strings in the text of `printk_formats`.
    pub fn add_printk_formats(&mut self, text: &str) {
        let entry = |line: &str| {
            let (address, quoted) = line.strip_prefix("0x")?.split_once(" : \"")?;
            // The kernel escapes these three, and leaves a backslash as it is.
            let text = quoted.strip_suffix('"')?.replace("\\n", "\n").replace("\\t", "\t");
            Some((u64::from_str_radix(address, 16).ok()?, text.replace("\\\"", "\"")))
        };
        let room = MAX_STRINGS.saturating_sub(self.strings.len());
        self.strings.extend(text.lines().filter_map(entry).take(room));
    }

    /// The loss on all CPUs.
    pub fn total_loss(&self) -> Loss {
        self.loss.values().fold(Loss::default(), |sum, loss| sum.plus(*loss))
    }

    /// From the first instant covered to the latest.
    pub fn duration_ns(&self) -> u64 {
        self.extent_ns.map_or(0, |(first, last)| last.saturating_sub(first))
    }
}
