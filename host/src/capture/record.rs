//! Hands on a decoded record: an event, or a sampled stack.

use dovetrace_shared::kernel::Record;
use dovetrace_shared::wire::SAMPLE_ID;

use crate::stream::{Consumer, Feed, Flow, Item, Sample};

/// Whether the catalog tells how to read `record`.
pub fn is_readable(record: Record<'_>, feed: &Feed) -> bool {
    record.id() == SAMPLE_ID || feed.catalog.formats.get(record.id()).is_some()
}

#[inline]
pub fn deliver(
    cpu: u32,
    at_ns: u64,
    record: Record<'_>,
    feed: &mut Feed,
    to: &mut dyn Consumer,
) -> Flow {
    if record.id() != SAMPLE_ID {
        return feed.event(cpu, at_ns, record, to);
    }
    let kernel_frames = record.abi.unsigned(record.bytes.get(8..12).unwrap_or_default());
    let frames = record.bytes.get(16..).unwrap_or_default().chunks_exact(8);
    let mut frames = frames.map(|bytes| record.abi.unsigned(bytes));
    let kernel = frames.by_ref().take(kernel_frames as usize).collect();
    let sample = Sample { cpu, at_ns, pid: record.pid(), kernel, user: frames.collect() };
    feed.item(Item::Sample(&sample), to)
}
