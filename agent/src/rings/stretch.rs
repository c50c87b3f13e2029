//! The chosen events in a part of one batch.

use core::ops::ControlFlow;

use super::records::{Event, Records};

/// Events that follow each other in one batch, with none of another lane's between them.
pub struct Stretch<'a> {
    /// The batch's records after the last event that was taken.
    pub(super) records: Records<'a>,
    pub(super) limit_ns: u64,
    pub(super) end: End,
}

/// Why a stretch ended.
pub(super) enum End {
    /// The sink paused.
    Pause,
    /// The next event has this stamp, past the limit.
    Limit(u64),
    /// The batch ended, with this stamp.
    Batch { stamp: u64, is_damaged: bool },
}

impl Stretch<'_> {
    /// Passes over the events before an instant.
    pub fn skip_before(&mut self, from_ns: u64) {
        let limit_ns = self.limit_ns;
        if self.records.stamp < from_ns {
            self.limit_ns = limit_ns.min(from_ns - 1);
            self.each(|_| ControlFlow::Continue(()));
        }
        self.limit_ns = limit_ns;
    }

    /// Calls `take` with each event until it breaks.
    pub fn each(&mut self, mut take: impl FnMut(Event<'_>) -> ControlFlow<()>) {
        let (mut ahead, taken) = (self.records.clone(), &mut self.records);
        self.end = loop {
            let Some(event) = ahead.next() else {
                break End::Batch { stamp: ahead.stamp, is_damaged: ahead.is_damaged };
            };
            if event.at_ns > self.limit_ns {
                break End::Limit(event.at_ns);
            }
            (taken.rest, taken.stamp, taken.passing) = (ahead.rest, ahead.stamp, ahead.passing);
            if take(event).is_break() {
                break End::Pause;
            }
        };
    }
}
