//! Which threads a result tells of, and in what order.

use std::cmp::Reverse;

use dovetrace_shared::track::{Class, Name, Thread};
use rustc_hash::{FxHashMap, FxHashSet};

use super::ThreadLatency;
use super::explain::Context;
use super::ledger::{Book, Ledger};
use super::names::thread_name;

/// The threads that the user asked for, else those of the most urgent class that there is.
/// `living` are the tracker's own, whose times are later than their books'.
pub fn threads(
    ledger: &Ledger,
    living: impl Iterator<Item = Thread>,
    context: &Context<'_>,
) -> Vec<ThreadLatency> {
    let mut living: FxHashMap<_, _> = living.map(|thread| (thread.serial, thread)).collect();
    let mut latest = |book: &Book| {
        let serial = (book.epoch == ledger.epoch).then_some(&book.stats.thread.serial);
        serial.and_then(|serial| living.remove(serial)).unwrap_or(book.stats.thread)
    };
    let mut lives: Vec<_> = ledger.books.iter().map(|book| (book, latest(book))).collect();
    // A runaway thread has no finding, and is the one to see.
    let blank = Book::new(ledger.epoch, &Thread::default());
    lives.extend(living.into_values().filter(|it| it.out_of_band_ns > 0).map(|it| (&blank, it)));

    let top = lives.iter().map(|(_, thread)| thread.class).max();
    let real_time = lives.iter().filter(|(_, thread)| thread.class != Class::Linux);
    let real_time: FxHashSet<_> = real_time.map(|(book, it)| (book.epoch, it.pid)).collect();
    lives.retain(|(book, thread)| {
        if ledger.patterns.is_empty() {
            return Some(thread.class) == top;
        }
        let name = thread_name(thread.pid, &thread.name, context.catalog);
        // A real-time thread begins and ends as an ordinary task.
        let is_prelude =
            thread.class == Class::Linux && real_time.contains(&(book.epoch, thread.pid));
        let mut names = book.troubled_names.iter().map(Name::as_bytes).chain([name.as_bytes()]);
        names.any(|name| ledger.is_asked_for(name, thread.pid)) && !is_prelude
    });
    lives.sort_by_key(|(book, thread)| {
        let latency = book.stats.latency;
        (Reverse((latency.count > 0).then_some(latency.max_ns)), book.epoch, thread.pid)
    });
    lives.iter().map(|(book, thread)| context.thread(book, thread)).collect()
}
