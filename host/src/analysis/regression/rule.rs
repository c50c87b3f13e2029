//! The rule that says whether one thread is worse. docs/compare.md states it in words.

use super::evidence::{Share, Tally};
use super::{Fault, Polling, Tail, ThreadDigest, Verdict};

/// With fewer wake-ups, a fault in 1% of them is missed altogether about one time in ten.
pub const MIN_WAKEUPS: u64 = 250;
/// How much latency a thread may gain unnoticed, where the user does not say.
pub const DEFAULT_TOLERANCE_NS: u64 = 2_000;

/// The tolerance is at least the level divided by this.
const TOLERANCE_DIVISOR: i64 = 20;
/// The odds that count as proof for one thread. Chance alone reaches them in one of this many
/// comparisons.
const PROOF_ODDS: f64 = 200.0;
/// The odds that leave a short run in doubt.
const DOUBT_ODDS: f64 = 10.0;
/// Less growth is no regression, however long the runs.
const MIN_GROWTH: f64 = 4.0 / 3.0;
/// From this share of the wake-ups on, only a run's shortness can leave growth unproven.
const FREQUENT: f64 = 0.005;
/// A spike is this many times the base's worst latency.
const SPIKE_FACTOR: i64 = 4;

/// One thread on both sides. Every run has wake-ups.
#[derive(Clone, Debug)]
pub(super) struct Trial {
    pub base: Vec<ThreadDigest>,
    /// The runs that show the night-to-night spread.
    pub nights: Vec<ThreadDigest>,
    pub new: ThreadDigest,
    tolerance_ns: i64,
    /// What the way of measuring and the nights' spread add to the tolerance.
    allowance_ns: i64,
    proof_log_odds: f64,
}

impl Trial {
    /// The comparison judges `threads` threads, which share its false alarms.
    pub fn new(
        base: Vec<ThreadDigest>,
        nights: Vec<ThreadDigest>,
        new: ThreadDigest,
        tolerance_ns: u64,
        threads: usize,
    ) -> Self {
        let longer = new.to_sysexit && base.iter().any(|run| !run.to_sysexit);
        let inferred = base.iter().chain([&new]).any(is_estimated);
        // The system call's exit can be a whole interrupt later than the switch, and an inferred due
        // instant can be off by as much as the core's own path.
        let path_ns = base.iter().map(ThreadDigest::usual_ns).max().unwrap_or(0);
        let allowance_ns = (path_ns / 4)
            .saturating_mul(5 * i64::from(longer) + 4 * i64::from(inferred))
            .saturating_add(drift_ns(&nights));
        let tolerance_ns = tolerance_ns.try_into().unwrap_or(i64::MAX);
        let proof_log_odds = (PROOF_ODDS * threads.max(1) as f64).ln();
        Self { base, nights, new, tolerance_ns, allowance_ns, proof_log_odds }
    }

    /// The level at which the latency is most clearly worse, if it is or may be.
    pub fn tail(&self) -> Option<(Verdict, Tail)> {
        let levels = self.new.histogram.keys().map(|&level_ns| {
            let tally = self.band(level_ns, i64::MAX);
            (self.verdict_at(level_ns, &tally), tally, level_ns)
        });
        let (verdict, tally, level_ns) =
            levels
                .filter(|(verdict, ..)| *verdict != Verdict::Pass)
                .max_by(|a, b| a.0.cmp(&b.0).then(a.1.log_odds().total_cmp(&b.1.log_odds())))?;
        Some((verdict, self.described(level_ns, &tally)))
    }

    /// The wake-ups far beyond anything in the base, if they weigh.
    pub fn spikes(&self) -> Option<(Verdict, Tail)> {
        let worst_ns = self.base.iter().map(|run| run.latency_ns.max).max()?.max(0);
        let far_ns =
            worst_ns.saturating_add(self.tolerance_at(worst_ns)).saturating_mul(SPIKE_FACTOR);
        let (&level_ns, _) = self.new.histogram.range(far_ns..).next()?;
        let tally = self.band(level_ns, i64::MAX);
        let verdict = novelty(&tally);
        (verdict != Verdict::Pass).then(|| (verdict, self.described(level_ns, &tally)))
    }

    /// Whether some fault has become more frequent.
    pub fn faults(&self, fault: Fault) -> (Verdict, Tally) {
        let share = |run: &ThreadDigest| Share { hits: fault.count(&run.totals), of: run.wakeups };
        let tally = self.tally(share(&self.new), share);
        let verdict = match tally.base.hits {
            _ if self.proves(&tally) => Verdict::Regression,
            0 => novelty(&tally),
            _ if suggests(&tally) => Verdict::NoVerdict,
            _ => Verdict::Pass,
        };
        (verdict, tally)
    }

    fn verdict_at(&self, level_ns: i64, tally: &Tally) -> Verdict {
        if self.proves(tally) || self.has_bump(level_ns, tally) {
            Verdict::Regression
        } else if level_ns >= self.new.threshold_ns as i64 && suggests(tally) {
            Verdict::NoVerdict
        } else {
            Verdict::Pass
        }
    }

    fn proves(&self, tally: &Tally) -> bool {
        tally.grew_by(MIN_GROWTH) && tally.log_odds() >= self.proof_log_odds
    }

    /// A new cluster just above the level can drown in a heavy tail beyond it, so it is counted
    /// alone. The whole tail must have grown too, or the cluster may have come down from there.
    fn has_bump(&self, level_ns: i64, tail: &Tally) -> bool {
        if tail.deviations() < 2.0 {
            return false;
        }
        let width_ns = (level_ns / 4).max(self.tolerance_at(level_ns));
        let bump = self.band(level_ns, level_ns.saturating_add(width_ns));
        let tries = self.new.histogram.len() as f64;
        bump.grew_by(2.0)
            && bump.log_odds() >= self.proof_log_odds + tries.ln()
            && tail.excess() >= bump.excess() / 2.0
    }

    /// The new run's wake-ups in a band, and the base's there or up to the tolerance lower.
    fn band(&self, from_ns: i64, to_ns: i64) -> Tally {
        let lower_ns = self.tolerance_at(from_ns);
        let share = |run: &ThreadDigest| {
            let lower =
                run.between(from_ns.saturating_sub(lower_ns), to_ns.saturating_sub(lower_ns));
            Share { hits: lower.max(run.between(from_ns, to_ns)), of: run.wakeups }
        };
        self.tally(Share { hits: self.new.between(from_ns, to_ns), of: self.new.wakeups }, share)
    }

    fn tally(&self, new: Share, share: impl Fn(&ThreadDigest) -> Share) -> Tally {
        let [base, nights] =
            [&self.base, &self.nights].map(|runs| runs.iter().map(&share).collect::<Vec<_>>());
        Tally::new(new, &base, &nights)
    }

    pub fn tolerance_at(&self, level_ns: i64) -> i64 {
        self.tolerance_ns.max(level_ns / TOLERANCE_DIVISOR).saturating_add(self.allowance_ns)
    }

    fn described(&self, level_ns: i64, tally: &Tally) -> Tail {
        let tolerance_ns = self.tolerance_at(level_ns);
        Tail { level_ns, new: tally.new.hits, base: tally.base.hits, tolerance_ns }
    }
}

/// Whether the long preemptions of a thread that never sleeps have become more frequent. It has no
/// wake-ups to count, so its running time is cut into trials as long as the threshold.
pub(super) fn preemptions(base: Polling, new: Polling, threshold_ns: u64) -> Verdict {
    let share = |it: Polling| {
        let of = (it.running_ns / threshold_ns.max(1)).saturating_add(it.long_preemptions);
        Share { hits: it.long_preemptions, of }
    };
    let tally = Tally::new(share(new), &[share(base)], &[]);
    match tally.log_odds() {
        odds if tally.grew_by(MIN_GROWTH) && odds >= PROOF_ODDS.ln() => Verdict::Regression,
        _ if tally.base.hits == 0 && tally.new.hits > 1 => novelty(&tally).max(Verdict::NoVerdict),
        _ => Verdict::Pass,
    }
}

/// Whether most of a thread's due instants were inferred.
pub(super) fn is_estimated(thread: &ThreadDigest) -> bool {
    thread.totals.estimated > thread.wakeups / 2
}

/// Whether there is growth that a longer run would prove, if it held.
fn suggests(tally: &Tally) -> bool {
    tally.grew_by(3.0) && tally.new.rate() >= FREQUENT && tally.log_odds() >= DOUBT_ODDS.ln()
}

/// The verdict on something that the base never had. An alarm needs both none there and several
/// here, which is rare at any rate: at its worst rate, none against five comes 0.93% of the time.
fn novelty(tally: &Tally) -> Verdict {
    let frequent = tally.new.rate() >= FREQUENT;
    let chance = if frequent { 1.0 / 30.0 } else { 1.0 / 100.0 };
    match tally.new.hits {
        3.. if tally.chance_of_all() <= chance => Verdict::Regression,
        2.. if frequent => Verdict::NoVerdict,
        _ => Verdict::Pass,
    }
}

/// How far a healthy night's latencies can lie from those of `nights`, all together.
fn drift_ns(nights: &[ThreadDigest]) -> i64 {
    if nights.len() < 2 {
        return 0;
    }
    let freedom = (nights.len() - 1) as f64;
    let medians = nights.iter().map(|night| night.latency_ns.p50 as f64);
    let mean = medians.clone().sum::<f64>() / nights.len() as f64;
    let deviation = (medians.map(|ns| (ns - mean).powi(2)).sum::<f64>() / freedom).sqrt();
    // Near Student's t at 99.5%, but for two nights, whose t of 64 would excuse anything.
    ((3.0 + 9.0 / freedom) * deviation) as i64
}
