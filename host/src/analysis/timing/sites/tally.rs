//! A thread's mode switches at work, counted by what was recorded of their place.

use dovetrace_shared::track::findings::{ModeSwitch, Reason};
use dovetrace_shared::track::sums::SiteSums;
use rustc_hash::FxHashMap;

/// The most kinds of mode switch that are told apart in one thread.
const MAX_ORIGINS: usize = 4096;

/// What the events tell of where a mode switch came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Origin {
    pub reason: Reason,
    pub syscall: Option<u32>,
    pub is_compat: bool,
    /// The id of its stack copy, or 0.
    pub stack_copy: u64,
    /// Without one: the user's instruction pointer, or 0.
    pub address: u64,
}

impl From<&ModeSwitch> for Origin {
    fn from(switch: &ModeSwitch) -> Self {
        let &ModeSwitch { reason, syscall, is_compat, stack_copy, fault, user_stack, .. } = switch;
        if stack_copy != 0 {
            return Self { reason, syscall, stack_copy, ..Self::default() };
        }
        let address = fault.map_or(user_stack[0], |(address, _)| address);
        Self { reason, syscall, is_compat, stack_copy, address }
    }
}

/// The counts of the findings that reached the host.
#[derive(Debug, Default)]
pub struct Tally(FxHashMap<Origin, u64>);

impl Tally {
    pub fn add(&mut self, switch: &ModeSwitch) {
        let origin = switch.into();
        if self.0.len() < MAX_ORIGINS || self.0.contains_key(&origin) {
            *self.0.entry(origin).or_default() += 1;
        }
    }

    /// Each origin's count. A watch's sums count the findings that it had no room for too.
    pub fn with(&self, sums: &[SiteSums]) -> FxHashMap<Origin, u64> {
        let mut counts = self.0.clone();
        for &SiteSums { stack_copy, reason, syscall, count } in sums {
            let origin = Origin { reason, syscall, stack_copy, ..Origin::default() };
            let known = counts.entry(origin).or_default();
            *known = count.max(*known);
        }
        counts
    }
}
