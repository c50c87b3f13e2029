//! One thread's verdict, with the sentences behind it.

use std::cmp::Reverse;

use super::rule::{self, MIN_WAKEUPS, Trial};
use super::{
    Fault, Figures, Tail, ThreadComparison, ThreadDigest, Verdict, benchmark, culprits,
    is_kernel_thread, phases, sites,
};
use crate::text::{counted, grouped, micros};

/// A thread with fewer wake-ups in each run of the base may well have none in another.
const MIN_WAKEUPS_TO_MISS: u64 = 3;
/// The latency that lost wake-ups are given, to see whether they could matter: an hour.
const WORST_CASE_NS: i64 = 3_600_000_000_000;

/// The threads of one name.
#[derive(Default)]
pub(super) struct Case {
    pub name: String,
    /// One for each run of the base.
    pub base: Vec<Option<ThreadDigest>>,
    pub nights: Vec<ThreadDigest>,
    pub new: Option<ThreadDigest>,
    /// How many of them are loops that lasted through the base's latest run.
    pub lasting: usize,
    /// How many of them woke in the new run.
    pub awake: usize,
}

/// What holds for all threads of a comparison.
pub(super) struct Terms {
    pub tolerance_ns: u64,
    /// How many threads and chains are tested. The allowed rate of false alarms is divided among
    /// them.
    pub threads: usize,
    /// Whether the user chose the threads, so that each must have a verdict.
    pub chosen: bool,
    /// Whether the base would show mode switches.
    pub mode_switches: bool,
}

type Reason = (Verdict, String);

impl Case {
    /// Whether it has the wake-ups for a pass.
    pub fn is_well_measured(&self) -> bool {
        let (base, new) = self.wakeups();
        base.min(new) >= MIN_WAKEUPS
    }

    fn wakeups(&self) -> (u64, u64) {
        let base = self.base.iter().flatten().fold(0u64, |sum, it| sum.saturating_add(it.wakeups));
        (base, self.new.as_ref().map_or(0, |new| new.wakeups))
    }

    pub fn judged(&self, terms: &Terms) -> ThreadComparison {
        let base = ThreadDigest::pooled(self.base.iter().flatten());
        let mut result = ThreadComparison {
            name: self.name.clone(),
            base: base.as_ref().map(figures),
            new: self.new.as_ref().map(figures),
            ..ThreadComparison::default()
        };
        if let (Some(base), Some(new @ ThreadDigest { benchmark: None, .. })) = (&base, &self.new) {
            result.culprits = culprits::changes(base, new);
        }
        let stopped_before = base.as_ref().is_some_and(|base| base.stop.is_some());
        match (self.wakeups(), base.zip(self.new.clone())) {
            _ if is_kernel_thread(&self.name) && !terms.chosen => {
                result.reasons.push("a kernel thread, judged only when it is named".into());
            }
            (_, Some((base, new))) if base.polling.is_some() && new.polling.is_some() => {
                let (verdict, reason) = polled(&base, &new);
                (result.verdict, result.reasons) = (Some(verdict), vec![reason]);
            }
            ((1.., 1..), Some((base, new))) => self.try_on(&base, new, terms, &mut result),
            ((0, _), _) => {
                result.verdict = terms.chosen.then_some(Verdict::NoVerdict);
                let why = match self.wakeups() {
                    (0, 0) => "no wake-up in either run",
                    _ => "no wake-up in the base to compare with",
                };
                result.reasons.push(why.into());
            }
            ((had, _), _) => {
                let steady = |run: &Option<ThreadDigest>| {
                    run.as_ref().is_some_and(|run| run.wakeups >= MIN_WAKEUPS_TO_MISS)
                };
                // The latest run of the base tells which threads there should be.
                let missed = terms.chosen || self.base.last().is_some_and(steady);
                result.verdict = missed.then_some(Verdict::NoVerdict);
                let had = counted(had, "wake-up");
                result.reasons.push(format!("vanished: {had} in the base, and none now"));
            }
        }
        phases::judge(self, terms, &mut result);
        if let Some(stop) = self.new.as_ref().and_then(|new| new.stop.as_ref()) {
            let (verdict, reason) = match stopped_before {
                true => (Verdict::NoVerdict, format!("it stopped, as in the base. {stop}")),
                false => (Verdict::Regression, format!("it stopped. {stop}")),
            };
            // "Too few wake-ups" and the like only follow from the stop.
            if result.verdict != Some(Verdict::Regression) {
                result.reasons.clear();
            }
            result.verdict = result.verdict.max(Some(verdict));
            result.reasons.insert(0, reason);
        }
        result
    }

    fn try_on(
        &self,
        base: &ThreadDigest,
        new: ThreadDigest,
        terms: &Terms,
        result: &mut ThreadComparison,
    ) {
        let measured = |run: &&ThreadDigest| run.wakeups > 0;
        let runs = self.base.iter().flatten().filter(measured).cloned().collect();
        let nights = self.nights.iter().filter(measured).cloned().collect();
        let trial = Trial::new(runs, nights, new, terms.tolerance_ns, terms.threads);
        let lacks_histogram = base.lacks_histogram() || trial.new.lacks_histogram();
        let (tails, mut reasons) = match lacks_histogram {
            true => (Vec::new(), benchmark::without_histogram(base, &trial.new, terms)),
            false => (tails(&trial), Vec::new()),
        };
        for &(verdict, tail) in &tails {
            reasons.push((verdict, hedged(verdict, tail_sentence(base, &trial.new, tail))));
            if trial.new.benchmark.is_none() {
                reasons.push((verdict, culprits::blame(&result.culprits, tail, base, &trial.new)));
            }
        }
        reasons.extend(faults(&trial, terms));
        if self.awake < self.lasting {
            let (gone, all) = (self.lasting - self.awake, self.lasting);
            let sentence = format!("{gone} of the {all} threads of this name vanished");
            reasons.push((Verdict::NoVerdict, sentence));
        }
        reasons.sort_by_key(|(verdict, _)| Reverse(*verdict));
        let mut verdict = reasons.first().map_or(Verdict::Pass, |(verdict, _)| *verdict);
        result.reasons = reasons.into_iter().map(|(_, sentence)| sentence).collect();
        result.tail = tails.first().map(|(_, tail)| *tail);
        let doubt = || {
            doubt_from_loss(&trial, base, verdict, terms).or_else(|| {
                benchmark::doubt_from_overflows(&trial, base, verdict, |it| regresses(it, terms))
            })
        };
        if let Some(doubt) = (!lacks_histogram).then(doubt).flatten() {
            verdict = Verdict::NoVerdict;
            result.reasons.insert(0, doubt);
        }
        result.verdict = Some(verdict);
        if verdict == Verdict::Pass && !self.is_well_measured() {
            let (base, new) = self.wakeups();
            // A thread that seldom wakes in any run must not stand in the way of the others.
            let slight =
                (base / self.base.len() as u64).max(new) < 2 * MIN_WAKEUPS && !terms.chosen;
            result.verdict = (!slight).then_some(Verdict::NoVerdict);
            let [base, new] = [base, new].map(grouped);
            result.reasons.push(format!(
                "too few wake-ups to pass: {base} in the base and {new} now, \
                 where each side needs {MIN_WAKEUPS}"
            ));
        }
        if tails.is_empty() {
            result.reasons.extend(remarks(base, &trial.new));
        }
    }
}

/// The verdict on a thread that never sleeps.
fn polled(base: &ThreadDigest, new: &ThreadDigest) -> Reason {
    let [was, is] = [base, new].map(|thread| thread.polling.unwrap_or_default());
    if new.totals.mode_switches > 0 && base.totals.mode_switches == 0 {
        let facts = counted(new.totals.mode_switches, "mode switch") + ", against none in the base";
        return (Verdict::Regression, new.explain(Fault::ModeSwitch, facts));
    }
    let mut moved = sites::changes(std::slice::from_ref(base), new).into_iter();
    if let Some(reason) = moved.find(|(verdict, _)| *verdict == Verdict::Regression) {
        return reason;
    }
    let facts = format!(
        "it never sleeps, and lost its CPU for over {} µs {}, against {} in the base",
        micros(new.threshold_ns as i64),
        counted(is.long_preemptions, "time"),
        grouped(was.long_preemptions),
    );
    match rule::preemptions(was, is, new.threshold_ns) {
        Verdict::Pass => (Verdict::Pass, facts),
        verdict => (verdict, new.explain(Fault::Late, hedged(verdict, facts))),
    }
}

fn figures(thread: &ThreadDigest) -> Figures {
    Figures {
        wakeups: thread.wakeups,
        latency_ns: thread.latency_ns,
        histogram: thread.distribution(),
        response_ns: thread.response_ns,
        threshold_ns: thread.threshold_ns,
        totals: thread.totals,
    }
}

/// Where the latency is or may be worse, the weightiest first. Spikes stand apart from a shift of
/// many more wake-ups, which will have another cause.
pub(super) fn tails(trial: &Trial) -> Vec<(Verdict, Tail)> {
    let mut tails: Vec<_> = trial.tail().into_iter().chain(trial.spikes()).collect();
    tails.sort_by_key(|(verdict, _)| Reverse(*verdict));
    tails.dedup_by(|(_, a), (_, b)| a.new.max(b.new) / 2 <= a.new.min(b.new));
    tails
}

/// The faults other than latency that have, or may have, become more frequent.
fn faults(trial: &Trial, terms: &Terms) -> Vec<Reason> {
    let comparable = [
        (Fault::Overrun, !trial.new.may_skip_cycles(terms.tolerance_ns)),
        (Fault::DeadlineMiss, trial.base.iter().all(|it| it.deadline_ns == trial.new.deadline_ns)),
        (Fault::ModeSwitch, terms.mode_switches),
    ];
    let weighed = |(fault, _): (Fault, bool)| {
        let (mut verdict, tally) = trial.faults(fault);
        if !tally.grew_by(1.5) && verdict == Verdict::Pass {
            return None;
        }
        // A mode switch is a fault of the program, and no matter of chance.
        if fault == Fault::ModeSwitch && tally.base.hits == 0 && tally.base.of >= MIN_WAKEUPS {
            verdict = Verdict::Regression;
        }
        let (new, base) = (counted(tally.new.hits, fault.noun()), grouped(tally.base.hits));
        let [new_of, base_of] = [tally.new.of, tally.base.of].map(grouped);
        let facts = format!("{new} in {new_of} wake-ups, against {base} in {base_of} in the base");
        Some((verdict, trial.new.explain(fault, hedged(verdict, facts))))
    };
    let grown = comparable.into_iter().filter(|(_, comparable)| *comparable).filter_map(weighed);
    grown.chain(sites::changes(&trial.base, &trial.new)).collect()
}

pub(super) fn hedged(verdict: Verdict, facts: String) -> String {
    facts
        + match verdict {
            Verdict::Regression => "",
            Verdict::NoVerdict => ": too few to rule out chance, so record for longer",
            Verdict::Pass => ": that may be chance",
        }
}

fn tail_sentence(base: &ThreadDigest, new: &ThreadDigest, tail: Tail) -> String {
    let [hits, of, base_hits, base_of] =
        [tail.new, new.wakeups, tail.base, base.wakeups].map(grouped);
    let (level, near) = (tail.level_ns, tail.level_ns.saturating_sub(tail.tolerance_ns));
    let before = match tail.base {
        0 => format!("none of {base_of}"),
        _ => format!("{base_hits} of {base_of} over {} µs", micros(near)),
    };
    let (was, is) = (base.latency_ns, new.latency_ns);
    let median = match is.p50 >= level {
        true => format!("median {} µs, was {}; ", micros(is.p50), micros(was.p50)),
        false => String::new(),
    };
    let [level, is, was] = [level, is.max, was.max].map(micros);
    format!(
        "{hits} of {of} wake-ups took {level} µs or more, against {before} in the base \
         ({median}worst {is} µs, was {was})"
    )
}

fn regresses(trial: &Trial, terms: &Terms) -> bool {
    tails(trial).iter().any(|(verdict, _)| *verdict == Verdict::Regression)
        || faults(trial, terms).iter().any(|(verdict, _)| *verdict == Verdict::Regression)
}

/// Tries the verdict again with the lost wake-ups at their least favourable to it.
fn doubt_from_loss(
    trial: &Trial,
    base: &ThreadDigest,
    verdict: Verdict,
    terms: &Terms,
) -> Option<String> {
    let mut other = trial.clone();
    let (side, hidden) = match verdict {
        Verdict::Pass => {
            other.new.add(WORST_CASE_NS, trial.new.hidden);
            other.base.iter_mut().for_each(|run| run.add(run.latency_ns.min, run.hidden));
            let sides = [("base", base.hidden), ("new run", trial.new.hidden)];
            sides.into_iter().max_by_key(|(_, hidden)| *hidden)?
        }
        Verdict::Regression => {
            for run in &mut other.base {
                run.add(WORST_CASE_NS, run.hidden);
                let totals = &mut run.totals;
                [&mut totals.overruns, &mut totals.deadline_misses, &mut totals.mode_switches]
                    .into_iter()
                    .for_each(|count| *count = count.saturating_add(run.hidden));
            }
            ("base", base.hidden)
        }
        Verdict::NoVerdict => return None,
    };
    (hidden > 0 && regresses(&other, terms) != (verdict == Verdict::Regression)).then(|| {
        let hidden = counted(hidden, "wake-up");
        format!("the {side} may lack up to {hidden} for lost events, enough to change the verdict")
    })
}

/// What an engineer would ask about, though it decides nothing.
fn remarks(base: &ThreadDigest, new: &ThreadDigest) -> Vec<String> {
    let doubled =
        |was: i64, is: i64| is > was.saturating_mul(2).max(was.saturating_add(base.usual_ns()));
    let mut remarks = Vec::new();
    let (was, is) = (base.latency_ns.max, new.latency_ns.max);
    if doubled(was, is) {
        let [was, is] = [was, is].map(micros);
        remarks.push(format!(
            "the worst latency rose from {was} to {is} µs, too seldom to tell from chance"
        ));
    }
    if let Some((was, is)) = base.response_ns.zip(new.response_ns)
        && doubled(was.max, is.max.saturating_sub(new.latency_ns.max))
        && new.deadline_ns.is_none()
    {
        let [was, is] = [was.max, is.max].map(micros);
        let waits = match (base.totals.lock_waits, new.totals.lock_waits) {
            (before, now) if now > before => format!(", with {}", counted(now, "lock wait")),
            _ => String::new(),
        };
        remarks.push(format!(
            "the longest response rose from {was} to {is} µs{waits}: set a deadline to judge that"
        ));
    }
    remarks
}
