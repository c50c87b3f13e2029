//! What changed around the threads: the kernel, the recording, and the CPUs' event rates.

use std::collections::BTreeSet;

use super::{Change, Digest, RateChange};
use crate::stream::Facts;
use crate::text::micros;

/// A rate has changed once it is this many times higher or lower.
const RATE_FACTOR: f64 = 1.5;
/// And once its count is this many standard deviations off.
const RATE_DEVIATIONS: f64 = 5.0;

type Fact = fn(&Facts) -> Option<String>;

/// The facts that both runs tell, and that differ.
pub(super) fn changes(base: &Facts, new: &Facts) -> Vec<Change> {
    let facts: [(&str, Fact); 6] = [
        ("kernel", |facts| facts.kernel.clone()),
        ("machine", |facts| facts.machine.clone()),
        ("Xenomai", |facts| facts.xenomai.clone()),
        ("CPUs", |facts| (facts.cpus > 0).then(|| facts.cpus.to_string())),
        ("gravity", |facts| facts.gravity_ns.map(|ns| format!("{} µs", micros(ns as i64)))),
        ("trace clock", |facts| facts.clock.clone()),
    ];
    let told = |(what, fact): (_, Fact)| Some(Change { what, base: fact(base)?, new: fact(new)? });
    let mut changes: Vec<_> = facts.into_iter().filter_map(told).collect();
    if let Some((base, new)) = base.cmdline.as_ref().zip(new.cmdline.as_ref()) {
        changes.push(difference("command line", base.split_whitespace(), new.split_whitespace()));
    }
    if !base.events.is_empty() && !new.events.is_empty() {
        let [base, new] = [base, new].map(|facts| facts.events.iter().map(String::as_str));
        changes.push(difference("events", base, new));
    }
    changes.retain(|change| change.base != change.new);
    changes
}

fn difference<'a, Words: Iterator<Item = &'a str>>(
    what: &'static str,
    base: Words,
    new: Words,
) -> Change {
    let (base, new): (BTreeSet<_>, BTreeSet<_>) = (base.collect(), new.collect());
    let only = |a: &BTreeSet<_>, b| a.difference(b).copied().collect::<Vec<&str>>().join(" ");
    Change { what, base: only(&base, &new), new: only(&new, &base) }
}

/// The rates that changed, of events that both runs may have recorded. A CPU that lost events
/// would seem slower, so there are none after a loss of more than a hundredth.
pub(super) fn rates(base: &Digest, new: &Digest) -> Vec<RateChange> {
    if ![base, new].into_iter().all(has_rates) {
        return Vec::new();
    }
    let cpus = [base, new].into_iter().flat_map(|run| &run.events);
    let keys: BTreeSet<_> =
        cpus.flat_map(|(&cpu, events)| events.keys().map(move |name| (cpu, name))).collect();
    let change = |(cpu, event): (u32, &String)| {
        let count = |run: &Digest| run.events.get(&cpu).and_then(|it| it.get(event)).copied();
        let [was, is] = [base, new].map(|run| count(run).unwrap_or(0) as f64);
        let [was_s, is_s] = [base, new].map(|run| run.duration_ns as f64 / 1e9);
        let (before, now) = (was / was_s, is / is_s);
        let deviation = ((was + is) / (was_s * is_s)).sqrt();
        let changed = before.max(now) >= RATE_FACTOR * before.min(now)
            && (now - before).abs() >= RATE_DEVIATIONS * deviation
            && [base, new].iter().all(|run| run.records(event) != Some(false));
        let event = event.clone();
        changed.then_some(RateChange { cpu, event, base_per_second: before, new_per_second: now })
    };
    let mut changes: Vec<_> = keys.into_iter().filter_map(change).collect();
    let size = |it: &RateChange| (it.new_per_second - it.base_per_second).abs();
    changes.sort_by(|a, b| size(b).total_cmp(&size(a)));
    changes
}

/// Whether a run is whole enough for its counts to give rates.
pub(super) fn has_rates(run: &Digest) -> bool {
    let events: f64 = run.events.values().flat_map(|cpu| cpu.values()).map(|&n| n as f64).sum();
    run.tool().is_none()
        && run.duration_ns > 0
        && (run.watch || run.lost.is_some_and(|lost| lost as f64 <= events / 100.0))
}
