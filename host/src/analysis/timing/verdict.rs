//! The one verdict on a result, which every view and a night share.

use std::cmp::Reverse;

use dovetrace_shared::track::findings::Cause;
use rustc_hash::FxHashSet;
use serde::Serialize;

use super::doubts::{Doubt, DoubtKind};
use super::words::word;
use super::{
    CulpritCost, Handler, Latency, LongCycle, ThreadLatency, Who, Word, advice, chains, reported,
};
use crate::text::{counted, duration, grouped, signed_duration};

/// How many troubled threads and timers get a sentence.
const MAX_NAMED: usize = 12;
/// How many threads get one for waits that are no trouble.
const MAX_REMARKS: usize = 3;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Status {
    /// Something was late, overran, missed, stopped or switched mode at work.
    Trouble,
    /// Nothing of that happened, and the recording would have shown it.
    Fine,
    #[default]
    Unknown,
}

impl Word for Status {
    fn name(self) -> &'static str {
        match self {
            Self::Trouble => "trouble",
            Self::Fine => "fine",
            Self::Unknown => "unknown",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Verdict {
    #[serde(serialize_with = "word")]
    pub status: Status,
    /// All its sentences.
    pub text: String,
    /// The same one by one, the headline first.
    #[serde(skip)]
    pub sentences: Vec<String>,
    /// The account of the worst case behind the headline.
    #[serde(skip)]
    pub worst: Option<String>,
    /// What keeps it from `Fine`, or would without the trouble.
    #[serde(skip)]
    pub doubts: Vec<Doubt>,
}

impl Verdict {
    pub(super) fn new(latency: &Latency, doubts: Vec<Doubt>) -> Self {
        let troubled = troubled(&latency.threads);
        let handlers = latency.handlers.iter().filter(|handler| handler.has_trouble());
        let missed: Vec<_> = latency.chains.iter().filter(|chain| chain.has_trouble()).collect();
        let count = troubled.len() + missed.len() + handlers.clone().count();
        // What a whole chain has missed comes before its threads' troubles, unless one has stopped.
        let stopped = troubled.iter().take_while(|thread| !thread.stops.is_empty()).count();
        let troubles = troubled.iter().map(|thread| thread_trouble(thread, latency.usual_path_ns));
        let mut sentences: Vec<_> = (troubles.clone().take(stopped))
            .chain(missed.iter().map(|chain| vec![chains::verdict::trouble(chain)]))
            .chain(troubles.skip(stopped))
            .chain(handlers.map(|it| vec![handler_trouble(it)]))
            .take(MAX_NAMED)
            .flatten()
            .collect();
        if count > MAX_NAMED {
            sentences.push(format!("{} more had trouble.", grouped((count - MAX_NAMED) as u64)));
        }
        let [by_others, in_time] = [true, false].map(|late| reported::headlines(latency, late));
        let count = count + by_others.len();
        sentences.extend(by_others);
        let measured = measured(latency);
        // Where the events measure nothing, another tool's figure is the headline.
        let (ahead, after) =
            if measured.is_none() { (in_time, Vec::new()) } else { (Vec::new(), in_time) };
        sentences.extend(ahead);
        let status = match (count, measured) {
            (1.., _) => Status::Trouble,
            (_, Some(measured)) if doubts.is_empty() => {
                sentences.push(measured);
                Status::Fine
            }
            (_, Some(_)) => {
                sentences.push("There is no verdict: trouble could have gone unseen.".into());
                Status::Unknown
            }
            (_, None) => {
                sentences.push("No wake-up could be measured.".into());
                Status::Unknown
            }
        };
        sentences.extend(after);
        sentences.extend(latency.remarks.iter().cloned());
        let is_said = |it: &&Doubt| {
            status == Status::Unknown
                || matches!(it.kind, DoubtKind::Unheeded | DoubtKind::EarlyExit)
        };
        sentences.extend(doubts.iter().filter(is_said).map(|doubt| doubt.text.clone()));
        sentences.extend(remarks(latency, status));
        let worst = match missed.first().filter(|_| stopped == 0) {
            Some(chain) => chain.worst.first().map(|cycle| cycle.verdict.clone()),
            None => troubled.first().and_then(|thread| worst_case(thread)),
        };
        Self { status, text: sentences.join(" "), sentences, worst, doubts }
    }

    /// The sentences on what the recording cannot show at all.
    pub fn blind_spots(&self) -> impl Iterator<Item = &str> {
        use DoubtKind::{EarlyExit, Incomplete, Unheeded};
        let blind = self
            .doubts
            .iter()
            .filter(|doubt| !matches!(doubt.kind, Unheeded | Incomplete | EarlyExit));
        blind.map(|doubt| doubt.text.as_str())
    }

    /// The sentences on limits and choices of threads that match nothing, or cannot be judged.
    pub fn unheeded(&self) -> impl Iterator<Item = &str> {
        let unheeded = self.doubts.iter().filter(|doubt| doubt.kind == DoubtKind::Unheeded);
        unheeded.map(|doubt| doubt.text.as_str())
    }
}

/// The threads with trouble: those that stopped, then the most urgent, and of two that are as
/// urgent the one that waits for the other. Those with only the board's usual cost come last.
pub fn troubled(threads: &[ThreadLatency]) -> Vec<&ThreadLatency> {
    let mut troubled: Vec<_> = threads.iter().filter(|thread| thread.has_trouble()).collect();
    let blamed: FxHashSet<_> = troubled.iter().flat_map(|thread| blamed_by(thread)).collect();
    troubled.sort_by_key(|it| {
        let urgency = Reverse((it.class, it.priority));
        (it.stops.is_empty(), has_only_usual_cost(it), urgency, blamed.contains(&it.pid))
    });
    troubled
}

fn has_only_usual_cost(thread: &ThreadLatency) -> bool {
    let totals = &thread.totals;
    let others =
        [totals.overruns, totals.deadline_misses, totals.mode_switches, thread.interruptions()];
    let is_usual =
        thread.is_usually_late() || thread.culprits.iter().all(|it| it.cause == Cause::Core);
    others == [0; 4] && thread.stops.is_empty() && thread.outliers.is_empty() && is_usual
}

fn blamed_by(thread: &ThreadLatency) -> impl Iterator<Item = i32> {
    let stops = thread.stops.iter().map(|stop| &stop.culprit);
    let cycles = thread.overruns.iter().chain(&thread.deadline_misses).map(|cycle| &cycle.culprit);
    let culprits = stops.chain(cycles).chain(thread.culprits.iter().map(|cost| &cost.culprit));
    culprits.flatten().filter_map(Who::pid).filter(|&pid| pid != thread.pid)
}

/// What was measured and found in order, if anything was measured.
fn measured(latency: &Latency) -> Option<String> {
    let wakeups = latency.sum(|thread| thread.wakeups);
    let runs = latency.handlers.iter().map(|handler| handler.count).fold(0, u64::saturating_add);
    let pollers = latency.threads.iter().filter(|thread| thread.never_sleeps).map(|it| {
        format!(
            "{} never sleeps, and never lost its CPU for over {}.",
            it.name,
            duration(it.threshold_ns)
        )
    });
    let none_of = |count, noun| format!("None of {} was late.", counted(count, noun));
    let sentences = (wakeups > 0).then(|| none_of(wakeups, "wake-up")).into_iter();
    let sentences = sentences.chain((runs > 0).then(|| none_of(runs, "timer handler run")));
    sentences.chain(pollers.take(MAX_REMARKS)).reduce(|all, next| all + " " + &next)
}

fn thread_trouble(thread: &ThreadLatency, usual_path_ns: Option<u64>) -> Vec<String> {
    let totals = &thread.totals;
    let cycles = |count, noun, worst: &[LongCycle]| {
        // A stop has explained the cycle that it is in.
        let worst = worst.first().filter(|cycle| !cycle.unfinished || thread.stops.is_empty());
        let which = if count > 1 { "the worst: " } else { "" };
        let why = worst.and_then(why_long).map(|why| format!(" ({which}{why})"));
        (count > 0).then(|| counted(count, noun) + &why.unwrap_or_default())
    };
    // One cycle often breaks both limits, and is explained once.
    let is_same = thread.overruns.first() == thread.deadline_misses.first();
    let clauses = [
        cycles(totals.deadline_misses, "deadline miss", &thread.deadline_misses),
        cycles(totals.overruns, "overrun", if is_same { &[] } else { &thread.overruns }),
        (totals.late > 0).then(|| lateness(thread, usual_path_ns)),
        interruptions(thread),
        (totals.mode_switches > 0).then(|| counted(totals.mode_switches, "mode switch")),
    ];
    let clauses: Vec<_> = clauses.into_iter().flatten().collect();
    let mut sentences: Vec<_> = thread.stops.iter().map(|stop| stop.verdict.clone()).collect();
    if !clauses.is_empty() {
        sentences.push(format!("{}: {}.", thread.name, clauses.join("; ")));
    }
    sentences
}

pub(super) fn blame(cause: Cause, culprit: &Option<Who>) -> String {
    culprit.iter().fold(cause.name().into(), |cause, who| format!("{cause}, {who}"))
}

fn costliest(costs: &[CulpritCost]) -> String {
    let cost = costs.first().map(|cost| blame(cost.cause, &cost.culprit));
    cost.map_or(String::new(), |blame| format!(" (costliest: {blame})"))
}

fn why_long(cycle: &LongCycle) -> Option<String> {
    let part = cycle.telling_part()?;
    let why = match (part.cause, part.root.cause) {
        (Cause::OwnCode | Cause::InBand, _) => part.cause.name().into(),
        (_, Cause::Unknown) => blame(part.cause, &part.culprit),
        (Cause::Lock | Cause::Waiting, cause) if part.root.culprit != part.culprit => {
            format!(
                "{}, held up by {}",
                blame(part.cause, &part.culprit),
                blame(cause, &part.root.culprit)
            )
        }
        (Cause::Lock | Cause::Waiting, _) => blame(part.cause, &part.culprit),
        (_, cause) => blame(cause, &part.root.culprit),
    };
    let inversion = if part.root.inversion { ": a priority inversion" } else { "" };
    Some(why + inversion)
}

fn lateness(thread: &ThreadLatency, usual_path_ns: Option<u64>) -> String {
    let (late, all) = (grouped(thread.totals.late), counted(thread.wakeups, "wake-up"));
    let most = signed_duration(thread.latency_ns.max);
    if !thread.is_usually_late() {
        let is_bound = thread.worst.first().is_some_and(|wakeup| wakeup.at_least);
        let by = if is_bound { format!("at least {most}") } else { format!("up to {most}") };
        return format!("{late} of {all} late, by {by}{}", costliest(&thread.culprits));
    }
    let (usual, threshold) =
        (signed_duration(thread.latency_ns.p50), duration(thread.threshold_ns));
    let outliers = thread.outliers.iter().map(|cost| cost.late).fold(0, u64::saturating_add);
    let lead = match outliers {
        0 => format!("none of {all} stands out from its usual {usual}"),
        _ => format!(
            "{} of {all} stood out from its usual {usual}, at up to {most}{}",
            grouped(outliers),
            costliest(&thread.outliers)
        ),
    };
    let commonest = thread.culprits.iter().max_by_key(|cost| cost.late);
    let why = match (commonest, usual_path_ns) {
        (Some(cost), _) if cost.cause != Cause::Core => {
            format!(" (mostly: {})", blame(cost.cause, &cost.culprit))
        }
        (_, Some(ns)) => format!(": on this board the core's own path takes {}", duration(ns)),
        (_, None) => ", by the core's own path on this board".into(),
    };
    format!("{lead}; but {late} are over the threshold of {threshold}{why}")
}

fn interruptions(thread: &ThreadLatency) -> Option<String> {
    let count = Some(thread.interruptions()).filter(|&count| count > 0)?;
    let worst = thread.preemptions.iter().max_by_key(|preemptor| preemptor.max_ns).map(|it| {
        format!(", for up to {} ({})", signed_duration(it.max_ns), blame(it.cause, &it.culprit))
    });
    Some(format!(
        "never sleeps, and lost its CPU {}{}",
        counted(count, "time"),
        worst.unwrap_or_default()
    ))
}

fn handler_trouble(handler: &Handler) -> String {
    let overruns =
        (handler.overruns > 0).then(|| format!("; {}", counted(handler.overruns, "overrun")));
    format!(
        "The handler of the timer {}: {} of {} late, by up to {}{}{}.",
        handler.timer,
        grouped(handler.late),
        counted(handler.count, "run"),
        if handler.estimated > handler.count / 2 { "an estimated " } else { "" },
        signed_duration(handler.latency_ns.max),
        overruns.unwrap_or_default(),
    )
}

/// The account of a thread's worst case. None for one that stopped, since its stop is the headline.
fn worst_case(thread: &ThreadLatency) -> Option<String> {
    let cycles = thread.deadline_misses.iter().chain(&thread.overruns).map(|it| &it.verdict);
    let late = thread.worst.iter().filter(|wakeup| wakeup.late).map(|it| &it.verdict);
    let preemptions = thread.longest_preemptions.iter().filter(|_| thread.never_sleeps);
    let mut cases = cycles.chain(late).chain(preemptions.map(|it| &it.verdict));
    cases.next().filter(|_| thread.stops.is_empty()).cloned()
}

/// Sentences on what does not change the verdict and is worth knowing: lock waits, inversions,
/// chains and late interrupts.
fn remarks(latency: &Latency, status: Status) -> Vec<String> {
    let waits = |thread: &ThreadLatency| {
        let inverted = thread.longest_cycles.iter().find(|cycle| cycle.root.inversion);
        let (count, worst) = match (thread.lock_waits.first(), inverted) {
            (Some(wait), _) => (counted(thread.totals.lock_waits, "lock wait"), &wait.verdict),
            (_, Some(cycle)) => {
                (counted(thread.totals.inversions, "priority inversion"), &cycle.verdict)
            }
            (None, None) => return None,
        };
        Some(format!("{} had {count}. The worst: {worst}", thread.name))
    };
    let mut threads: Vec<_> = latency.threads.iter().filter(|it| it.stops.is_empty()).collect();
    threads.sort_by_key(|thread| Reverse((thread.class, thread.priority)));
    let mut remarks: Vec<_> = threads.into_iter().filter_map(waits).take(MAX_REMARKS).collect();
    let chains = latency.chains.iter().filter_map(|chain| chains::verdict::remark(chain, status));
    remarks.extend(chains.take(MAX_REMARKS));
    remarks.extend(advice::before_irq_entry(latency).filter(|_| status != Status::Trouble));
    if let Some(worst) = latency.late_interrupts.first().filter(|_| status != Status::Trouble) {
        let outcome = match &worst.task {
            _ if status == Status::Fine => ", and made none of these threads late".into(),
            Some(task) if task.pid().is_some() => format!(", while {task} had the CPU"),
            _ => String::new(),
        };
        remarks.push(format!(
            "{} came late, by up to {}{}{outcome}.",
            counted(latency.late_interrupts_total.max(1), "interrupt"),
            if worst.estimated { "an estimated " } else { "" },
            duration(worst.late_ns),
        ));
    }
    remarks
}
