//! What the host looks for in a stream beside the tracker: silences, missing switches, and who ran.

use super::explain::Context;
use super::kinds::{Kind, Kinds};
use super::silences::Silences;
use super::turns::{Ran, Turns};
use crate::stream::{Catalog, Event};

#[derive(Debug)]
pub struct Survey {
    kinds: Kinds,
    pub silences: Silences,
    turns: Turns,
    /// The stamp of the first context switch that shows others to be missing, once any wake-up has
    /// been recorded.
    pub damage_ns: Option<u64>,
    /// Whether a wake-up has been recorded. Who ran is counted only where that is all there is to tell.
    has_wakeups: bool,
}

impl Survey {
    pub fn new(threshold_ns: u64) -> Self {
        let (kinds, turns, damage_ns, has_wakeups) = Default::default();
        Self { kinds, silences: Silences::new(threshold_ns), turns, damage_ns, has_wakeups }
    }

    /// Says whether events of its CPU are evidently missing before this one.
    #[inline(always)]
    pub fn event(&mut self, event: &Event<'_>, catalog: &Catalog) -> bool {
        let kind = self.kinds.of(event.format);
        self.has_wakeups |= kind == Kind::Wakeup;
        let is_after_gap = kind == Kind::Switch && self.turns.switch(event, !self.has_wakeups);
        if is_after_gap {
            self.damage_ns = self.damage_ns.or(self.has_wakeups.then_some(event.at_ns));
            self.silences.lose();
        }
        // Only trace text has no page layout.
        self.silences.event(event, kind, catalog.facts.pages.is_none(), catalog);
        is_after_gap
    }

    pub fn ran(&self, context: &Context<'_>) -> Vec<Ran> {
        if self.has_wakeups { Vec::new() } else { self.turns.ran(context) }
    }

    pub fn gap(&mut self) {
        self.silences.lose();
        self.turns.lose();
    }

    /// Formats' ids start anew.
    pub fn restart(&mut self) {
        self.gap();
        self.kinds = Kinds::default();
    }
}
