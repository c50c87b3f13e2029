//! How often the verdict is wrong, over many seeded runs of known distributions.

use dovetrace::analysis::compare::{
    Baseline, Comparison, Digest, Options, ThreadDigest, Verdict, compare,
};
use dovetrace::analysis::latency::{Bucket, Percentiles};
use dovetrace_shared::track::{DEFAULT_THRESHOLD_NS, Histogram, Scale};
use fastrand::Rng;

use crate::program::{data, json};

const CYCLES: usize = 10_000;
const SHIFT_NS: i64 = 20_000;

/// Draws a latency in microseconds.
type Shape = fn(&mut Rng) -> f64;

/// Healthy boards. The worst of 10,000 cycles is well over the shift in all but the first.
const SHAPES: [(&str, Shape); 6] = [
    ("tight", |rng| 10.0 + 0.3 * normal(rng)),
    ("lognormal", |rng| 6.0 + 2.0 * (0.8 * normal(rng)).exp()),
    ("Pareto", |rng| 8.0 + pareto(rng, 1.5)),
    ("Pareto with no mean", |rng| 8.0 + 0.1 * pareto(rng, 1.0)),
    ("rare stalls", |rng| 10.0 + rng.f64() + if rng.f64() < 3e-4 { 300.0 } else { 0.0 }),
    ("3% stalls", |rng| 10.0 + rng.f64() + if rng.f64() < 0.03 { 400.0 * rng.f64() } else { 0.0 }),
];

fn normal(rng: &mut Rng) -> f64 {
    (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (std::f64::consts::TAU * rng.f64()).cos()
}

fn pareto(rng: &mut Rng, index: f64) -> f64 {
    (1.0 - rng.f64()).powf(-1.0 / index)
}

fn draw(shape: Shape, cycles: usize, rng: &mut Rng) -> Vec<i64> {
    (0..cycles).map(|_| (shape(rng) * 1000.0) as i64).collect()
}

fn resample(pool: &[i64], cycles: usize, rng: &mut Rng) -> Vec<i64> {
    (0..cycles).map(|_| pool[rng.usize(..pool.len())]).collect()
}

/// The first 1% of the cycles, which are in no order, made later.
fn shifted(mut latencies: Vec<i64>) -> Vec<i64> {
    let count = latencies.len() / 100;
    latencies[..count].iter_mut().for_each(|ns| *ns += SHIFT_NS);
    latencies
}

fn thread(name: &str, latencies: &[i64]) -> ThreadDigest {
    let mut histogram = Histogram::default();
    latencies.iter().for_each(|&ns| histogram.add(ns));
    let floors = histogram.buckets().map(|(bucket, count)| (Scale::COARSE.bounds(bucket).0, count));
    let mut thread = ThreadDigest {
        name: name.into(),
        wakeups: latencies.len() as u64,
        histogram: floors.collect(),
        threshold_ns: DEFAULT_THRESHOLD_NS,
        ..ThreadDigest::default()
    };
    let all = thread.distribution();
    let [min, p50, max] = [0.0, 0.5, 1.0].map(|share| all.quantile_ns(share));
    thread.latency_ns = Percentiles { min, p50, max, ..Percentiles::default() };
    thread
}

fn run_of(threads: Vec<ThreadDigest>) -> Digest {
    Digest { threads, lost: Some(0), ..Digest::default() }
}

fn run(latencies: &[i64]) -> Digest {
    run_of(vec![thread("servo", latencies)])
}

fn against(history: &[Digest], new: &Digest) -> Comparison {
    let runs: Vec<_> = history.iter().collect();
    compare(Baseline { runs: &runs, nights: &runs }, new, Options::default())
}

fn verdict(base: &[i64], new: &[i64]) -> Verdict {
    against(&[run(base)], &run(new)).verdict
}

/// The share of `trials` for which `happens`.
fn share(trials: u32, mut happens: impl FnMut() -> bool) -> f64 {
    (0..trials).filter(|_| happens()).count() as f64 / f64::from(trials)
}

#[test]
fn healthy_runs_pass_more_than_99_times_in_100() {
    let rng = &mut Rng::with_seed(1);
    for (name, shape) in SHAPES {
        let mut pool = draw(shape, 2 * CYCLES, rng);
        let splits = share(250, || {
            rng.shuffle(&mut pool);
            let (base, new) = pool.split_at(rng.usize(CYCLES / 2..CYCLES * 3 / 2));
            verdict(base, new) != Verdict::Pass
        });
        let resamples = share(250, || {
            let [base, new] = [(); 2].map(|()| resample(&pool, CYCLES, rng));
            verdict(&base, &new) != Verdict::Pass
        });
        println!("{name}: {splits} of splits and {resamples} of resamples do not pass");
        assert!(splits < 0.01 && resamples < 0.01, "{name}");
    }
}

#[test]
fn so_do_splits_of_the_recorded_nights_and_a_shift_in_them_is_caught() {
    let rng = &mut Rng::with_seed(7);
    let mut pool = Vec::new();
    for night in ["night-1.dat", "night-2.dat"] {
        let buckets = json("latency", data(night), &[])["threads"][0]["histogram"].take();
        for Bucket { from_ns, count, .. } in serde_json::from_value::<Vec<_>>(buckets).unwrap() {
            pool.extend((0..count).map(|_| from_ns));
        }
    }
    assert_eq!(pool.len(), 3002);
    let alarms = share(500, || {
        rng.shuffle(&mut pool);
        let (base, new) = pool.split_at(rng.usize(500..2500));
        verdict(base, new) != Verdict::Pass
    });
    let caught = share(50, || {
        let [base, new] = [(); 2].map(|()| resample(&pool, CYCLES, rng));
        verdict(&base, &shifted(new)) == Verdict::Regression
    });
    println!("recorded nights: {alarms} of splits do not pass, {caught} caught");
    assert!(alarms < 0.01 && caught == 1.0);
}

#[test]
fn short_and_unequal_healthy_runs_raise_under_1_alarm_in_100() {
    let rng = &mut Rng::with_seed(2);
    for (name, shape) in SHAPES {
        let pool = draw(shape, 100_000, rng);
        for (base, new) in [(500, 500), (1500, 1500), (300, 3000), (3000, 300)] {
            let alarms = share(250, || {
                let [base, new] = [base, new].map(|cycles| resample(&pool, cycles, rng));
                verdict(&base, &new) == Verdict::Regression
            });
            println!("{name}, {base} against {new}: {alarms}");
            assert!(alarms < 0.01, "{name}, {base} against {new}");
        }
    }
}

#[test]
fn a_shift_of_20_us_in_1_percent_is_caught_and_its_removal_passes() {
    let rng = &mut Rng::with_seed(3);
    for (name, shape) in SHAPES {
        let pool = draw(shape, 200_000, rng);
        let mut praised = 0;
        let caught = share(100, || {
            let base = resample(&pool, CYCLES, rng);
            let worse = shifted(resample(&pool, CYCLES, rng));
            praised += u32::from(verdict(&worse, &base) == Verdict::Pass);
            verdict(&base, &worse) == Verdict::Regression
        });
        println!("{name}: {caught} caught, {praised} improvements pass");
        assert!(caught >= 0.95 && praised >= 98, "{name}");
    }
}

#[test]
fn many_threads_raise_no_more_alarms_than_one() {
    let rng = &mut Rng::with_seed(4);
    let pool = draw(SHAPES[3].1, 100_000, rng);
    let alarms = share(200, || {
        let axis = |rng: &mut Rng, n| thread(&format!("axis-{n}"), &resample(&pool, 2000, rng));
        let [base, new] = [(); 2].map(|()| run_of((0..12).map(|n| axis(rng, n)).collect()));
        against(&[base], &new).verdict == Verdict::Regression
    });
    assert!(alarms < 0.01, "{alarms}");
}

/// A night on a board whose speed and whose rate of 30 µs stalls both wander.
fn wandering_night(rng: &mut Rng) -> Vec<i64> {
    let (speed, stalls) = (20.0 + 2.0 * normal(rng), 0.02 * (0.3 * normal(rng)).exp());
    let mut cycle = || speed + rng.f64() + if rng.f64() < stalls { 30.0 } else { 0.0 };
    (0..CYCLES).map(|_| (cycle() * 1000.0) as i64).collect()
}

#[test]
fn history_allows_for_the_spread_between_nights() {
    let rng = &mut Rng::with_seed(5);
    let nights: Vec<_> = (0..310).map(|_| run(&wandering_night(rng))).collect();
    let alarms = |known: usize| {
        let alarm = |it: &&[Digest]| against(&it[10 - known..10], &it[10]).verdict != Verdict::Pass;
        nights.windows(11).filter(alarm).count()
    };
    let alarms = [1, 2, 3, 5, 10].map(alarms);
    println!("alarms in 300 nights, by history of 1, 2, 3, 5 and 10: {alarms:?}");
    assert!(alarms[0] > 30, "one night and the tolerance cannot know this board");
    assert!(alarms[4] < 3);

    let mut worse = wandering_night(rng);
    worse[..100].iter_mut().for_each(|ns| *ns += 60_000);
    assert_eq!(against(&nights[..10], &run(&worse)).verdict, Verdict::Regression);
}

#[test]
fn history_costs_a_steady_board_no_sensitivity() {
    let rng = &mut Rng::with_seed(6);
    let pool = draw(SHAPES[2].1, 200_000, rng);
    for known in [2, 10] {
        let caught = share(60, || {
            let history: Vec<_> = (0..known).map(|_| run(&resample(&pool, CYCLES, rng))).collect();
            let worse = run(&shifted(resample(&pool, CYCLES, rng)));
            against(&history, &worse).verdict == Verdict::Regression
        });
        assert!(caught >= 0.95, "{caught} with {known} nights");
    }
}

/// A steady thread with `cycles` wake-ups.
fn steady(name: &str, cycles: u64, ns: i64) -> ThreadDigest {
    let mut thread = thread(name, &[ns]);
    thread.histogram.values_mut().for_each(|count| *count = cycles);
    ThreadDigest { wakeups: cycles, ..thread }
}

fn verdict_on(base: &[ThreadDigest], new: &[ThreadDigest]) -> Verdict {
    against(&[run_of(base.into())], &run_of(new.into())).verdict
}

#[test]
fn billions_of_cycles_still_get_the_tolerance() {
    let of = |ns| [steady("servo", 5_000_000_000, ns)];
    assert_eq!(verdict_on(&of(10_000), &of(11_900)), Verdict::Pass);
    assert_eq!(verdict_on(&of(10_000), &of(13_000)), Verdict::Regression);
    assert_eq!(verdict_on(&of(-3_000), &of(0)), Verdict::Regression);
    let [longer] = of(19_000).map(|thread| ThreadDigest { to_sysexit: true, ..thread });
    assert_eq!(verdict_on(&of(10_000), &[longer]), Verdict::Pass);
}

#[test]
fn only_loss_that_could_change_the_verdict_withholds_it() {
    let lossy = |ns, hidden| [ThreadDigest { hidden, ..steady("servo", 10_000, ns) }];
    assert_eq!(verdict_on(&lossy(10_000, 0), &lossy(10_000, 2)), Verdict::Pass);
    assert_eq!(verdict_on(&lossy(10_000, 0), &lossy(10_000, 20)), Verdict::NoVerdict);
    assert_eq!(verdict_on(&lossy(10_000, 0), &lossy(90_000, 5000)), Verdict::Regression);
    let rare = [steady("servo", 10_000, 10_000), steady("servo", 20, 90_000)];
    assert_eq!(verdict_on(&lossy(10_000, 0), &rare), Verdict::Regression);
    assert_eq!(verdict_on(&lossy(10_000, 20), &rare), Verdict::NoVerdict);
}

#[test]
fn a_thread_is_followed_across_pids_and_missed_when_it_is_gone() {
    let with = |name, cycles| [steady("servo", 1000, 9000), steady(name, cycles, 9000)];
    let (base, alone) = (with("sampling-1732", 1000), [steady("servo", 1000, 9000)]);
    assert_eq!(verdict_on(&base, &with("sampling-20411", 1000)), Verdict::Pass);
    assert_eq!(verdict_on(&base, &with("sampling-20411", 40)), Verdict::NoVerdict);
    assert_eq!(verdict_on(&base, &alone), Verdict::NoVerdict);
    assert_eq!(verdict_on(&alone, &base), Verdict::Pass);
    assert_eq!(verdict_on(&with("axis-1", 1000), &with("axis-2", 1000)), Verdict::NoVerdict);
    assert_eq!(verdict_on(&with("migration/1", 30), &alone), Verdict::Pass);
    assert_eq!(verdict_on(&with("logger", 6), &with("logger", 5)), Verdict::Pass);
    assert_eq!(verdict_on(&[steady("servo", 99, 9000)], &alone), Verdict::NoVerdict);
    assert_eq!(verdict_on(&[], &[]), Verdict::NoVerdict);
}

#[test]
fn threads_that_went_untracked_withhold_a_pass() {
    let whole = run_of(vec![steady("servo", 1000, 9000)]);
    let crowded = Digest { untracked: 1, ..whole.clone() };
    assert_eq!(against(&[whole], &crowded).verdict, Verdict::NoVerdict);
}

#[test]
fn one_loop_of_several_with_the_same_name_is_missed_too() {
    let run = |threads, cycles| {
        let one = ThreadDigest { period_ns: Some(1_000_000), ..steady("loop", cycles, 9000) };
        Digest { duration_ns: 1_000_000_000, ..run_of(vec![one; threads]) }
    };
    let comparison = against(&[run(4, 1000)], &run(3, 1000));
    assert_eq!(comparison.verdict, Verdict::NoVerdict);
    assert_eq!(comparison.reasons, ["loop: 1 of the 4 threads of this name vanished"]);
    // Threads that come and go are as many as happen to fit.
    assert_eq!(against(&[run(10, 100)], &run(9, 100)).verdict, Verdict::Pass);
}
