//! How many events a ring lost, from its pages' marks and the kernel's statistics.

use dovetrace_shared::kernel::{Missed, Page};

use super::Error;
use super::input::Input;
use super::pages::{Pages, Step};
use crate::stream::Loss;

/// What a CPU's `stats` file says.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stats {
    /// Old events that new ones replaced.
    pub overwritten: u64,
    /// New events that found the ring full. No page marks these.
    pub dropped: u64,
    pub is_silent: bool,
    /// The trace clock when the file was read.
    pub now: u64,
}

impl Stats {
    pub fn parse(text: &str) -> Self {
        let value = |key| text.lines().find_map(|line| line.strip_prefix(key)).map(str::trim);
        let count = |key| value(key)?.parse::<u64>().ok();
        let micros = || value("now ts:")?.replace('.', "").parse::<u64>().ok()?.checked_mul(1000);
        let dropped = [count("dropped events:"), count("commit overrun:")];
        Self {
            overwritten: count("overrun:").unwrap_or(0),
            dropped: dropped.into_iter().flatten().fold(0, u64::saturating_add),
            is_silent: count("entries:") == Some(0) && count("read events:") == Some(0),
            now: count("now ts:").or_else(micros).unwrap_or(0),
        }
    }
}

/// The overwritten events that no page counts, and where they were lost.
#[derive(Clone, Copy, Debug, Default)]
pub struct Overwritten {
    count: u64,
    /// How many pages mark a loss and have no room for its count.
    bare_marks: u64,
}

impl Overwritten {
    /// Takes a pass over the pages, but only of a ring that overran.
    pub fn survey(stats: Stats, pages: &Pages, input: &mut Input<'_>) -> Result<Self, Error> {
        let (mut pages, mut found) =
            (pages.clone(), Self { count: stats.overwritten, bare_marks: 0 });
        while found.count > 0 {
            match pages.step(input)? {
                Step::Page(place) => {
                    let page = Page::parse(&pages.bytes[place], pages.layout);
                    match page.ok().and_then(|page| page.missed()).map(|missed| missed.count) {
                        Some(Some(count)) => found.count = found.count.saturating_sub(count),
                        Some(None) => found.bare_marks += 1,
                        None => {}
                    }
                }
                Step::Damage => {}
                Step::Cut | Step::End => break,
            }
        }
        Ok(found)
    }

    /// Those that no page marks: a ring overwrites its oldest events.
    pub fn before_first_page(self) -> Option<Loss> {
        (self.count > 0 && self.bare_marks == 0).then(|| Loss::in_kernel(self.count))
    }

    /// Those lost at a mark. Of several bare marks, only the [`sum`](Self::unplaced) is known.
    pub fn at(self, mark: Missed) -> Loss {
        match mark.count {
            Some(count) => Loss::in_kernel(count),
            None if self.count == 0 => Loss::UNCOUNTED,
            None => Loss::in_kernel(self.count - self.unplaced().kernel),
        }
    }

    pub fn unplaced(self) -> Loss {
        Loss::in_kernel(if self.bare_marks > 1 { self.count } else { 0 })
    }
}
