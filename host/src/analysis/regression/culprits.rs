//! Which causes and culprits are new, or have grown.

use std::collections::BTreeMap;

use dovetrace_shared::track::findings::Cause;

use super::evidence::{Share, Tally};
use super::{Cost, CulpritChange, Fault, Tail, ThreadDigest, Trend, without_pids};
use crate::analysis::timing::Word;
use crate::text::{counted, grouped, micros};

/// The odds from which a culprit is said to strike more often.
const GROWN_ODDS: f64 = 10.0;

/// Both sides' culprits, the one whose cost for each wake-up grew most first.
pub(super) fn changes(base: &ThreadDigest, new: &ThreadDigest) -> Vec<CulpritChange> {
    let mut costs = BTreeMap::<_, (Option<String>, [Cost; 2])>::new();
    for (side, thread) in [base, new].into_iter().enumerate() {
        for found in &thread.culprits {
            let key =
                (found.who.cause, found.who.name.as_deref().map(|name| without_pids(name, 0)));
            let (name, sides) = costs.entry(key).or_default();
            name.clone_from(&found.who.name);
            let cost = &mut sides[side];
            cost.late = cost.late.saturating_add(found.late);
            cost.total_ns = cost.total_ns.saturating_add(found.total_ns);
            cost.max_ns = cost.max_ns.max(found.max_ns);
        }
    }
    let change = |((cause, _), (culprit, [was, is])): ((Cause, _), (_, [Cost; 2]))| {
        let trend = trend(was, base.wakeups, is, new.wakeups);
        CulpritChange { cause, culprit, trend, base: was, new: is }
    };
    let mut changes: Vec<_> = costs.into_iter().map(change).collect();
    let growth = |it: &CulpritChange| {
        it.new.total_ns as f64 / new.wakeups.max(1) as f64
            - it.base.total_ns as f64 / base.wakeups.max(1) as f64
    };
    changes.sort_by(|a, b| growth(b).total_cmp(&growth(a)));
    changes
}

fn trend(base: Cost, base_wakeups: u64, new: Cost, new_wakeups: u64) -> Trend {
    let before = Share { hits: base.late, of: base_wakeups };
    let tally = Tally::new(Share { hits: new.late, of: new_wakeups }, &[before], &[]);
    let mean_ns = |cost: Cost| cost.total_ns as f64 / cost.late as f64;
    match (base.late, new.late) {
        (0, _) => Trend::New,
        (_, 0) => Trend::Gone,
        _ if tally.log_odds() >= GROWN_ODDS.ln() => Trend::Grown,
        (_, 3..) if mean_ns(new) >= 1.25 * mean_ns(base) => Trend::Grown,
        _ => Trend::Steady,
    }
}

/// One sentence on who is behind a worse tail. Only a culprit that can account for a good part of
/// it is named: another may be new by chance.
pub(super) fn blame(
    changes: &[CulpritChange],
    tail: Tail,
    base: &ThreadDigest,
    new: &ThreadDigest,
) -> String {
    let usual = tail.base as f64 * new.wakeups as f64 / base.wakeups.max(1) as f64;
    let added = tail.new.saturating_sub(usual as u64);
    let added_ns = tail.level_ns.saturating_sub(base.latency_ns.p50);
    let accounts = |it: &&CulpritChange| {
        it.trend <= Trend::Grown && it.new.late >= added / 4 && it.new.max_ns >= added_ns / 3
    };
    let account = |change| account(change, base.benchmark.is_none());
    let named: Vec<_> = changes.iter().filter(accounts).take(3).map(account).collect();
    match named.is_empty() {
        false => named.join("; "),
        true if tail.level_ns < new.threshold_ns as i64 => among_the_worst(tail, new),
        true => "no single culprit accounts for it".into(),
    }
}

/// Under the threshold no culprit is counted, but the very worst wake-ups still show theirs.
fn among_the_worst(tail: Tail, new: &ThreadDigest) -> String {
    let worst = new.worst_wakeups.iter().filter(|(latency_ns, _)| *latency_ns >= tail.level_ns);
    let mut counts = BTreeMap::<_, u64>::new();
    for (_, longest) in worst {
        *counts.entry((longest.cause, longest.name.as_deref())).or_default() += 1;
    }
    let all: u64 = counts.values().sum();
    let advice = format!(
        "culprits are counted from {} µs, so set a threshold of {} µs to count these",
        micros(new.threshold_ns as i64),
        tail.level_ns.max(0) / 1000
    );
    match counts.into_iter().find(|(_, count)| *count > all / 2) {
        Some(((cause, culprit), count)) => {
            format!("{} took longest in {count} of the worst {all}; {advice}", who(cause, culprit))
        }
        None => advice,
    }
}

/// Calls a culprit new only if it `knows_base`: a benchmark's output names no culprits.
fn account(change: &CulpritChange, knows_base: bool) -> String {
    let who = who(change.cause, change.culprit.as_deref());
    let (late, most) = (counted(change.new.late, Fault::Late.noun()), micros(change.new.max_ns));
    match change.trend {
        _ if change.cause == Cause::Core => {
            format!("{who} took longest in {late}, up to {most} µs each")
        }
        _ if !knows_base => format!("{who}: {late}, up to {most} µs each"),
        Trend::New => format!("new {who}: {late}, up to {most} µs each"),
        _ => format!(
            "grown {who}: {late}, up to {most} µs each (was {}, up to {})",
            grouped(change.base.late),
            micros(change.base.max_ns)
        ),
    }
}

fn who(cause: Cause, culprit: Option<&str>) -> String {
    match culprit {
        Some(name) => format!("culprit {name} ({})", cause.name()),
        None if cause == Cause::Core => "the core's own path".into(),
        None => format!("cause {}", cause.name()),
    }
}
