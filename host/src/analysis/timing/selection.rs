//! Which threads and timers a result tells of, and in what order.

use std::cmp::Reverse;

use dovetrace_shared::glob;
use dovetrace_shared::track::Name;
use dovetrace_shared::track::findings::{Class, StopKind, Thread};
use dovetrace_shared::track::sums::HandlerSums;
use rustc_hash::{FxHashMap, FxHashSet};

use super::doubts::Doubt;
use super::explain::Context;
use super::ledger::{Book, Ledger, fits, is_seen_without_findings};
use super::names::thread_name;
use super::{Handler, ThreadLatency};

/// A thread with this many cycles is a loop. It has exited early if another loop goes on for this
/// many of its periods.
const LOOP_CYCLES: u64 = 10;

pub struct Selection {
    pub threads: Vec<ThreadLatency>,
    pub handlers: Vec<Handler>,
    /// The user's patterns that match none of them.
    pub unmatched: Vec<Doubt>,
}

/// One life of a thread, with its latest times.
struct Life<'a> {
    book: &'a Book,
    thread: Thread,
    name: String,
}

impl Life<'_> {
    fn names(&self) -> impl Iterator<Item = &[u8]> {
        self.book.troubled_names.iter().map(Name::as_bytes).chain([self.name.as_bytes()])
    }

    /// The mean period of an application's loop.
    fn period_ns(&self) -> Option<u64> {
        let period = self.book.sums.period;
        let is_loop = period.count >= LOOP_CYCLES
            && !self.thread.is_kernel
            && self.thread.class != Class::Ordinary;
        is_loop.then(|| period.mean_ns().unsigned_abs())
    }

    /// Whether it is a loop that exited, and `other` ran beside it and for long after.
    fn is_outlived_by(&self, other: &Self) -> bool {
        let (Thread { last_ns, exited, stop, .. }, beside) = (self.thread, &other.thread);
        let ran_beside = self.book.epoch == other.book.epoch && beside.first_ns < last_ns;
        let after_ns = beside.last_ns.saturating_sub(last_ns);
        let is_long = |period_ns: u64| after_ns > period_ns.saturating_mul(LOOP_CYCLES);
        exited
            && stop.is_none()
            && ran_beside
            && self.period_ns().is_some_and(is_long)
            && other.period_ns().is_some_and(|period_ns| after_ns > 2 * period_ns)
    }

    fn fits(&self, pattern: &str) -> bool {
        self.names().any(|name| fits(pattern, name, Some(self.thread.pid)))
    }
}

/// The threads that the user asked for, else those of the most urgent class that there is.
/// `living` are the tracker's own, whose times are later than their books'.
pub fn select(
    ledger: &Ledger,
    living: impl Iterator<Item = Thread>,
    handlers: &[HandlerSums],
    context: &Context<'_>,
) -> Selection {
    let blank = Book::new(ledger.epoch, &Thread::default());
    let (mut lives, hidden) = choose(lives(ledger, living, &blank, context), &ledger.patterns);
    lives.sort_by_key(|Life { book, thread, .. }| {
        let latency = book.sums.latency;
        (Reverse((latency.count > 0).then_some(latency.max_ns)), book.epoch, thread.pid)
    });
    let mut handlers: Vec<_> = handlers.iter().map(|sums| context.handler(sums)).collect();
    handlers.sort_by_key(|handler| Reverse(handler.latency_ns.max));

    let means = |pattern: &str, handler: &Handler| fits(pattern, handler.timer.as_bytes(), None);
    let is_found = |pattern: &&String| {
        lives.iter().any(|it| it.fits(pattern)) || handlers.iter().any(|it| means(pattern, it))
    };
    let unmatched = ledger.patterns.iter().filter(|pattern| !is_found(pattern));
    let mut unmatched: Vec<_> =
        unmatched.map(|pattern| format!("No thread that woke up matches {pattern}.")).collect();
    let rules = context.rules;
    let limits =
        [("threshold", &rules.threshold, &handlers[..]), ("deadline", &rules.deadline, &[])];
    for (what, limit, handlers) in limits {
        for (pattern, _) in &limit.named_ns {
            let matches = |name: &[u8]| glob::matches(pattern.as_bytes(), name);
            let is_in = |lives: &[Life<'_>]| lives.iter().any(|life| life.names().any(matches));
            let is_timer = handlers.iter().any(|handler| matches(handler.timer.as_bytes()));
            let why = match (is_in(&lives) || is_timer, is_in(&hidden)) {
                (true, _) => continue,
                // The user has left that thread out.
                (_, true) if !ledger.patterns.is_empty() => continue,
                (_, true) => "only threads of a less urgent class, which must be asked for by name",
                (_, false) => "no thread",
            };
            let pattern = String::from_utf8_lossy(pattern.as_bytes());
            unmatched.push(format!("The {what} for {pattern} matches {why}."));
        }
    }
    if !ledger.patterns.is_empty() {
        handlers.retain(|handler| ledger.patterns.iter().any(|pattern| means(pattern, handler)));
    }
    let last = lives
        .iter()
        .filter(|it| it.period_ns().is_some())
        .max_by_key(|it| (it.book.epoch, it.thread.last_ns));
    let thread = |life: &Life<'_>| ThreadLatency {
        exited_early_ns: last.filter(|last| life.is_outlived_by(last)).map(|_| life.thread.last_ns),
        ..context.thread(life.book, &life.thread)
    };
    Selection {
        threads: lives.iter().map(thread).collect(),
        handlers,
        unmatched: unmatched.into_iter().map(Doubt::unheeded).collect(),
    }
}

fn lives<'a>(
    ledger: &'a Ledger,
    living: impl Iterator<Item = Thread>,
    blank: &'a Book,
    context: &Context<'_>,
) -> Vec<Life<'a>> {
    let mut living: FxHashMap<_, _> = living.map(|thread| (thread.serial, thread)).collect();
    let life = |book, thread: Thread| Life {
        book,
        thread,
        name: thread_name(thread.pid, &thread.name, context.catalog),
    };
    let mut latest = |book: &Book| {
        let serial = (book.epoch == ledger.epoch).then_some(&book.sums.thread.serial);
        serial.and_then(|serial| living.remove(serial)).unwrap_or(book.sums.thread)
    };
    let mut lives: Vec<_> = ledger.books.iter().map(|book| life(book, latest(book))).collect();
    lives.extend(living.into_values().filter(is_seen_without_findings).map(|it| life(blank, it)));
    lives
}

/// Those to show, and the others.
fn choose<'a>(lives: Vec<Life<'a>>, patterns: &[String]) -> (Vec<Life<'a>>, Vec<Life<'a>>) {
    let top = lives.iter().map(|life| life.thread.class).max();
    let real_time = lives.iter().filter(|life| life.thread.class != Class::Ordinary);
    let real_time: FxHashSet<_> = real_time.map(|it| (it.book.epoch, it.thread.pid)).collect();
    lives.into_iter().partition(|life| {
        let Thread { class, pid, stop, .. } = life.thread;
        if patterns.is_empty() {
            return Some(class) == top || stop.is_some_and(|stop| stop.kind == StopKind::Demoted);
        }
        // A real-time thread begins and ends as an ordinary task.
        let is_prelude = class == Class::Ordinary && real_time.contains(&(life.book.epoch, pid));
        patterns.iter().any(|pattern| life.fits(pattern)) && !is_prelude
    })
}
