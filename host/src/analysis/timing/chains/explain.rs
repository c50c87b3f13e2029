//! Puts names to a chain's sums and cycles, and finds the stage that made each one long.

use dovetrace_shared::track::Name;
use dovetrace_shared::track::chains::{ChainCycle, ChainSums, Stage, StageSums};
use dovetrace_shared::track::findings::{self as track, Cause, Culprit};

use super::ledger::Book;
use super::{Chain, StageShare, StageTime, WorstChainCycle, title};
use crate::analysis::timing::explain::Context;
use crate::analysis::timing::ledger::Ledger;
use crate::analysis::timing::{Word, sentences};
use crate::text::signed_duration;

pub fn names<'a>(names: impl Iterator<Item = &'a Name>) -> Vec<String> {
    names.map(text).collect()
}

fn text(name: &Name) -> String {
    String::from_utf8_lossy(name.as_bytes()).into()
}

pub fn chain(book: &Book, context: &Context<'_>) -> Chain {
    let (sums, histogram) = (&book.sums, book.distribution());
    let share = |StageSums { name, time }: &StageSums| StageShare {
        thread: text(name),
        ns: (*time).into(),
        share: time.sum_ns as f64 / sums.end_to_end.sum_ns.max(1) as f64,
    };
    Chain {
        threads: names(book.names()),
        life: (book.epoch, book.identity()),
        named: sums.rule > 0,
        released_by: sums.release,
        deadline_ns: sums.deadline_ns,
        is_in_doubt: false,
        count: sums.end_to_end.count,
        unmeasured: sums.unmeasured,
        deadline_misses: book.deadline_misses(),
        end_to_end_ns: histogram.percentiles(sums.end_to_end),
        histogram,
        stages: sums.stages.iter().map(share).collect(),
        worst: book.worst.worst(context.wanted).map(|it| cycle(it, sums, context)).collect(),
    }
}

/// `chain` with these `inputs` after its worst.
pub fn with_more(
    chain: &Chain,
    inputs: &[ChainCycle],
    ledger: &Ledger,
    context: &Context<'_>,
) -> Chain {
    let mut chain = chain.clone();
    if let Some(book) =
        ledger.chains.books.iter().find(|it| (it.epoch, it.identity()) == chain.life)
    {
        chain.worst.extend(inputs.iter().map(|it| cycle(it, &book.sums, context)));
    }
    chain
}

/// Why a stage took longer than usual: the cause, the culprit and the root cause. Where no one else
/// is to blame, the culprit is the stage's own thread.
pub fn blame(stage: &Stage) -> (Cause, Culprit, track::Root) {
    let (itself, part) = (Culprit::Task { pid: stage.pid, name: stage.name }, stage.part);
    let (cause, culprit) = match part.cause {
        // Without its usual lengths, the longest part need not be the one that grew.
        _ if stage.usual_ns.is_none() => return (Cause::Unknown, itself, track::Root::default()),
        Cause::Latency => (part.root.cause, part.root.culprit),
        cause => (cause, part.culprit),
    };
    (cause, if culprit == Culprit::Nobody { itself } else { culprit }, part.root)
}

fn cycle(cycle: &ChainCycle, sums: &ChainSums, context: &Context<'_>) -> WorstChainCycle {
    let mut due_ns = cycle.due_ns;
    let time = |(stage, all): (&Stage, &StageSums)| {
        let next_ns = due_ns.saturating_add_signed(stage.ns);
        StageTime {
            thread: text(&stage.name),
            pid: stage.pid,
            cpu: stage.cpu,
            due_ns: std::mem::replace(&mut due_ns, next_ns),
            ns: stage.ns,
            usual_ns: stage.usual_ns.unwrap_or(all.time.mean_ns()),
        }
    };
    let stages: Vec<_> = cycle.stages.iter().zip(&sums.stages).map(time).collect();
    let both = cycle.stages.iter().zip(&stages);
    let most = both.max_by_key(|(_, time)| time.ns.saturating_sub(time.usual_ns));
    let (stage, usual_ns) = most.map(|(it, time)| (*it, time.usual_ns)).unwrap_or_default();
    let (cause, culprit, root) = blame(&stage);
    let mut worst = WorstChainCycle {
        due_ns: cycle.due_ns,
        end_to_end_ns: cycle.end_to_end_ns(),
        estimated: cycle.estimated,
        at_least: cycle.unmeasured > 0,
        missed_deadline: cycle.missed_deadline,
        stage: text(&stage.name),
        cause,
        culprit: context.who(cause, culprit),
        root: context.root(root),
        stages,
        verdict: String::new(),
    };
    worst.verdict = sentence(&worst, &stage, usual_ns);
    worst
}

/// `stage` is the one with the most excess over its `usual_ns`.
fn sentence(cycle: &WorstChainCycle, stage: &Stage, usual_ns: i64) -> String {
    let threads: Vec<_> = cycle.stages.iter().map(|it| it.thread.clone()).collect();
    let about = match (cycle.at_least, cycle.estimated) {
        (true, _) => "at least ",
        (_, true) => "an estimated ",
        _ => "",
    };
    let opening = format!(
        "An input took {about}{} through {}{}",
        signed_duration(cycle.end_to_end_ns),
        title(&threads),
        if cycle.missed_deadline { " and missed its deadline" } else { "" },
    );
    if !cycle.stands_out() {
        return format!("{opening}, near its usual {}.", signed_duration(cycle.usual_ns()));
    }
    let (name, [time, usual]) = (&cycle.stage, [stage.ns, usual_ns].map(signed_duration));
    let other = cycle.culprit.as_ref().filter(|who| who.pid() != Some(stage.pid));
    let behind = sentences::meanwhile(other, &cycle.root);
    let why = match (cycle.cause, other) {
        (Cause::Unknown, _) => ", and the events do not tell why".into(),
        (Cause::OwnCode, _) => ", in its own code".into(),
        (Cause::InBand, _) => ", for a stay in-band".into(),
        (Cause::Preempted, Some(_)) => format!(", preempted by {}", sentences::actor(other)),
        (Cause::Lock, Some(who)) => format!(", waiting for a mutex that {who} held{behind}"),
        (Cause::Lock, None) => ", waiting for a mutex".into(),
        (Cause::Waiting, Some(who)) => format!(", waiting for {}{behind}", sentences::waker(who)),
        (Cause::Waiting, None) => ", waiting".into(),
        (cause, Some(who)) => format!(" ({}, {who})", cause.name()),
        (cause, None) => format!(" ({})", cause.name()),
    };
    let is_last = cycle.stages.last().is_some_and(|last| last.pid == stage.pid);
    let bound = if cycle.at_least && is_last { "at least " } else { "" };
    format!("{opening}: {name} took {bound}{time} against its usual {usual}{why}.")
}
