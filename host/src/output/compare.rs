//! A comparison as text.

use super::layout::{headed_table, table};
use crate::analysis::regression::{
    ChainComparison, ChainFigures, Change, Comparison, Cost, CulpritChange, Figures,
    PhaseComparison, RateChange, Side, ThreadComparison,
};
use crate::analysis::timing::Word;
use crate::text::{counted, duration, grouped, inert, micros, some_of};

/// How many changed event rates are shown. JSON has all.
const SHOWN: usize = 12;

/// The verdict, then each thread, then what changed around them.
pub fn text(comparison: &Comparison) -> String {
    let mut out = format!("{}\n", comparison.verdict.word().to_uppercase());
    comparison.reasons.iter().for_each(|reason| out += &format!("  {}\n", inert(reason)));
    out += "\n";
    out += &table(0, "<<", &[side("base", &comparison.base), side("new", &comparison.new)]);
    out + &details(comparison)
}

/// All but the verdict and the sides.
fn details(comparison: &Comparison) -> String {
    let (judged, slight): (Vec<_>, Vec<_>) =
        comparison.threads.iter().partition(|thread| thread.verdict.is_some());
    let mut out: String = judged.iter().map(|it| thread(it)).collect();
    out.extend(comparison.chains.iter().map(chain));
    out += &section("Not judged", "<<", slight.into_iter().map(not_judged).collect());
    let changes = comparison.changes.iter().map(|change| vec![change_line(change)]);
    out += &section("Changed in the set-up", "<", changes.collect());
    out += &event_rates(&comparison.event_rates);
    out + &section("Notes", "<", comparison.notes.iter().map(|it| vec![it.clone()]).collect())
}

fn section(title: &str, layout: &str, rows: Vec<Vec<String>>) -> String {
    if rows.is_empty() { String::new() } else { format!("\n{title}\n{}", table(2, layout, &rows)) }
}

fn side(label: &str, side: &Side) -> Vec<String> {
    if side.is_benchmark() {
        return vec![label.into(), side.name.clone()];
    }
    let lost = match side.lost {
        Some(0) => "nothing".into(),
        Some(lost) => counted(lost, "event"),
        None => "an unknown number of events".into(),
    };
    vec![label.into(), format!("{} ({}, {lost} lost)", side.name, duration(side.duration_ns))]
}

fn thread(thread: &ThreadComparison) -> String {
    let verdict = thread.verdict.map_or("not judged", |verdict| verdict.word());
    let sides = [("base", &thread.base), ("new", &thread.new)];
    let sides: Vec<_> = sides.iter().filter_map(|(name, it)| Some((*name, it.as_ref()?))).collect();
    let rows = |heads: &[&str], cells: fn(&Figures) -> Vec<String>| {
        let row = |(name, it): &(&str, &Figures)| [vec![name.to_string()], cells(it)].concat();
        headed_table(2, "<>>>>>>>>", heads, sides.iter().map(row))
    };
    let threshold_ns = sides.last().map_or(0, |(_, figures)| figures.threshold_ns);
    let late = format!("over {} µs", micros(threshold_ns as i64));
    let culprits = ["culprit", "cause", "", "late before", "late now", "worst before", "worst now"];
    let phases = ["phase, µs", "median before", "median now", "worst before", "worst now"];
    let mut tables = vec![
        rows(&["µs", "wake-ups", "min", "mean", "p50", "p90", "p99", "p99.9", "max"], latencies),
        rows(&["", &late, "overruns", "deadline misses", "mode switches", "lock waits"], counts),
        headed_table(2, "<<<>>>>", &culprits, thread.culprits.iter().map(culprit)),
        headed_table(2, "<>>>><", &phases, thread.phases.iter().map(phase)),
    ];
    tables.retain(|table| !table.is_empty());
    format!("\n{}: {verdict}\n{}", inert(&thread.name), tables.join("\n"))
}

fn chain(chain: &ChainComparison) -> String {
    let verdict = match chain.verdict {
        Some(verdict) => verdict.word().into(),
        None => format!("not judged ({})", chain.reasons.join("; ")),
    };
    let row = |(name, figures): (&str, &Option<ChainFigures>)| {
        let it = figures.as_ref()?;
        let all = it.end_to_end_ns;
        let times = [all.min, all.mean, all.p99, all.max].map(micros);
        let missed = it.deadline_ns.map_or("-".into(), |_| grouped(it.deadline_misses));
        Some(
            [&[name.into(), grouped(it.count)][..], &times, &[missed, grouped(it.unmeasured)]]
                .concat(),
        )
    };
    let head = ["µs", "inputs", "min", "mean", "p99", "max", "missed", "unmeasured"];
    let rows = [("base", &chain.base), ("new", &chain.new)].into_iter().filter_map(row);
    let title = format!("{}, end to end: {verdict}", chain.title());
    format!("\n{}\n{}", inert(&title), headed_table(2, "<>>>>>>>", &head, rows))
}

fn strings(words: &[&str]) -> Vec<String> {
    words.iter().map(|word| word.to_string()).collect()
}

fn latencies(figures: &Figures) -> Vec<String> {
    let it = figures.latency_ns;
    let mut times = [it.min, it.mean, it.p50, it.p90, it.p99, it.p999, it.max].map(micros);
    if figures.histogram.0.is_empty() {
        times[2..6].fill("-".into());
    }
    [grouped(figures.wakeups)].into_iter().chain(times).collect()
}

fn counts(figures: &Figures) -> Vec<String> {
    let it = figures.totals;
    [it.late, it.overruns, it.deadline_misses, it.mode_switches, it.lock_waits].map(grouped).into()
}

fn culprit(change: &CulpritChange) -> Vec<String> {
    let worst = |cost: Cost| match cost.late {
        0 => "-".into(),
        _ => format!("{} µs", micros(cost.max_ns)),
    };
    let names =
        [change.culprit.as_deref().unwrap_or("-"), change.cause.name(), change.trend.word()];
    let (base, new) = (change.base, change.new);
    [strings(&names), vec![grouped(base.late), grouped(new.late), worst(base), worst(new)]].concat()
}

fn phase(phase: &PhaseComparison) -> Vec<String> {
    let sides = [phase.base, phase.new];
    let medians = sides.map(|side| side.map_or("-".into(), |it| micros(it.ns.p50)));
    let worst = sides.map(|side| side.map_or("-".into(), |it| micros(it.ns.max)));
    let verdict = phase.verdict.map_or("not judged", |verdict| verdict.word());
    [&strings(&[&phase.name]), &medians[..], &worst, &strings(&[verdict])].concat()
}

fn not_judged(thread: &ThreadComparison) -> Vec<String> {
    let worst = |figures: &Option<Figures>| match figures {
        Some(figures) if figures.wakeups > 0 => format!("{} µs", micros(figures.latency_ns.max)),
        _ => "none".into(),
    };
    let (was, is) = (worst(&thread.base), worst(&thread.new));
    vec![thread.name.clone(), format!("{} (worst {is}, was {was})", thread.reasons.join("; "))]
}

/// A change in one line, such as `command line: without isolcpus=3, with quiet`.
pub fn change_line(Change { what, base, new }: &Change) -> String {
    let (base, new) = match *what {
        "events" => [base, new].map(|list| some_of(&Vec::from_iter(list.split(' ')))).into(),
        "command line" => (base.clone(), new.clone()),
        _ if base.is_empty() || new.is_empty() => (base.clone(), new.clone()),
        _ => return format!("{what}: {new}, was {base}"),
    };
    let sides = [("without", base), ("with", new)].into_iter().filter(|it| !it.1.is_empty());
    let sides: Vec<_> = sides.map(|(how, words)| format!("{how} {words}")).collect();
    format!("{what}: {}", sides.join(", "))
}

fn event_rates(changes: &[RateChange]) -> String {
    if changes.is_empty() {
        return String::new();
    }
    let rate = |rate: f64| if rate < 10.0 { format!("{rate:.1}") } else { grouped(rate as u64) };
    let row = |it: &RateChange| {
        vec![
            it.cpu.to_string(),
            it.event.clone(),
            rate(it.base_per_second),
            rate(it.new_per_second),
        ]
    };
    let mut rows = vec![strings(&["CPU", "event", "base", "new"])];
    rows.extend(changes.iter().take(SHOWN).map(row));
    if changes.len() > SHOWN {
        rows.push(vec![String::new(), format!("and {} more", changes.len() - SHOWN)]);
    }
    section("Changed event rates, per second", "><>>", rows)
}
