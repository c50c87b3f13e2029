//! What a recording's page says first.

use maud::{Markup, html};

use super::frame::{Tone, tiles, verdict};
use crate::analysis::latency::{Latency, ThreadLatency, Totals};
use crate::text::{counted, grouped, loss, micros, signed_duration};

/// How many sentences back the headline.
const MAX_REASONS: usize = 6;

/// One kind of trouble of one thread.
struct Trouble {
    headline: String,
    /// The worst case of it, in a sentence.
    worst: Option<String>,
}

/// The verdict, and the figures of all threads together.
pub fn opening(latency: &Latency, warnings: &[String]) -> Markup {
    let kinds = [deadline_misses, overruns, late_wakeups, mode_switches];
    let mut troubles = kinds.iter().flat_map(|kind| latency.threads.iter().filter_map(kind));
    let (tone, headline, mut reasons) = match troubles.next() {
        Some(first) => (Tone::Bad, first.headline, Vec::from_iter(first.worst)),
        None => untroubled(latency),
    };
    reasons.extend(troubles.map(|trouble| format!("{}.", trouble.headline)));
    reasons.extend(latency.threads.iter().filter_map(lock_waits));
    if reasons.len() > MAX_REASONS {
        reasons.truncate(MAX_REASONS - 1);
        reasons.push("There is more in the table of threads.".into());
    }
    html! { (verdict(tone, &headline, &reasons, &caveats(latency, warnings))) (figures(latency)) }
}

fn untroubled(latency: &Latency) -> (Tone, String, Vec<String>) {
    let Some(worst) = worst_thread(latency) else {
        let why = "The recording shows no real-time thread waking up, or lacks the events for it.";
        return (Tone::Unsure, "No wake-up was measured".into(), vec![why.into()]);
    };
    let reason = format!(
        "The worst of {} was {}'s, with {} µs against a threshold of {} µs.",
        counted(sum(latency, |thread| thread.wakeups), "wake-up"),
        worst.name,
        micros(worst.latency_ns.max),
        micros(worst.threshold_ns as i64)
    );
    let (tone, headline) = match latency.lost {
        Some(0) if sum(latency, |thread| thread.totals.unmeasured) == 0 => {
            (Tone::Good, "Every wake-up was on time")
        }
        Some(0) => (Tone::Good, "Every measured wake-up was on time"),
        _ => (Tone::Unsure, "No late wake-up was seen, but events were lost"),
    };
    (tone, headline.into(), vec![reason])
}

fn deadline_misses(thread: &ThreadLatency) -> Option<Trouble> {
    let (name, count) = (&thread.name, thread.totals.deadline_misses);
    (count > 0).then(|| Trouble {
        headline: format!(
            "{name} missed its deadline in {}",
            out_of(count, thread.cycles, "cycle")
        ),
        worst: thread.deadline_misses.first().map(|cycle| cycle.verdict.clone()),
    })
}

fn overruns(thread: &ThreadLatency) -> Option<Trouble> {
    let (name, count) = (&thread.name, thread.totals.overruns);
    (count > 0).then(|| Trouble {
        headline: format!("{name} overran in {}", out_of(count, thread.cycles, "cycle")),
        worst: thread.overruns.first().map(|cycle| cycle.verdict.clone()),
    })
}

fn late_wakeups(thread: &ThreadLatency) -> Option<Trouble> {
    let (name, count) = (&thread.name, thread.totals.late);
    let most = signed_duration(thread.latency_ns.max).replace(' ', "\u{a0}");
    let share = out_of(count, thread.wakeups, "wake-up");
    let by = if count == 1 { "by" } else { "by up to" };
    (count > 0).then(|| Trouble {
        headline: format!("{name} was late in {share}, {by} {most}"),
        worst: thread.worst.first().map(|wakeup| wakeup.verdict.clone() + &costliest(thread)),
    })
}

/// The culprit that cost the most, where there are several late wake-ups to sum up.
fn costliest(thread: &ThreadLatency) -> String {
    let late = thread.totals.late;
    let Some(cost) = thread.culprits.first().filter(|_| late > 1) else { return String::new() };
    let culprit = cost.culprit.as_ref().map_or(String::new(), |name| format!(", {name}"));
    let (cause, share, all) = (cost.cause.name(), grouped(cost.late), grouped(late));
    match cost.late == late {
        true => format!(" All {all} have this cause."),
        false => format!(" The costliest cause ({cause}{culprit}) is behind {share} of the {all}."),
    }
}

fn mode_switches(thread: &ThreadLatency) -> Option<Trouble> {
    let (name, count) = (&thread.name, thread.totals.mode_switches);
    let stay = thread.mode_switches.first().and_then(|s| Some((s.reason, s.in_band_ns?)));
    (count > 0).then(|| Trouble {
        headline: format!("{name} made {} while at work", counted(count, "mode switch")),
        worst: stay.map(|(reason, ns)| {
            format!("Its longest stay in-band took {} µs (reason: {reason}).", micros(ns as i64))
        }),
    })
}

fn lock_waits(thread: &ThreadLatency) -> Option<String> {
    let worst = thread.lock_waits.first()?;
    let holder = worst.holder.as_ref().map_or(String::new(), |name| format!(", held by {name}"));
    let (times, most) = (counted(thread.totals.lock_waits, "time"), micros(worst.wait_ns as i64));
    Some(format!("{} waited {times} for a mutex, at worst {most} µs{holder}.", thread.name))
}

fn out_of(count: u64, all: u64, noun: &str) -> String {
    format!("{} of {}", grouped(count), counted(all, noun))
}

fn caveats(latency: &Latency, warnings: &[String]) -> Vec<String> {
    let warnings = warnings.iter().take(MAX_REASONS);
    let mut caveats: Vec<_> = warnings.map(|warning| format!("Warning: {warning}.")).collect();
    if latency.lost != Some(0) {
        caveats.push(format!("Lost: {}.", loss(latency.loss)));
    }
    caveats.extend(latency.notes.iter().cloned());
    if !latency.record_next.is_empty() {
        caveats
            .push(format!("To name what is unknown, record {}.", latency.record_next.join(", ")));
    }
    caveats
}

fn figures(latency: &Latency) -> Markup {
    let faults = |label, count: fn(&Totals) -> u64| {
        let count = sum(latency, |thread| count(&thread.totals));
        (label, grouped(count), Tone::of_count(count))
    };
    let worst = worst_thread(latency).map(|thread| signed_duration(thread.latency_ns.max));
    let mut figures = vec![
        ("Worst latency", worst.unwrap_or("–".into()), Tone::Plain),
        ("Wake-ups", grouped(sum(latency, |thread| thread.wakeups)), Tone::Plain),
        faults("Late", |totals| totals.late),
        faults("Overruns", |totals| totals.overruns),
    ];
    if latency.threads.iter().any(|thread| thread.deadline_ns.is_some()) {
        figures.push(faults("Deadline misses", |totals| totals.deadline_misses));
    }
    let lock_waits = sum(latency, |thread| thread.totals.lock_waits);
    if lock_waits > 0 {
        figures.push(("Lock waits", grouped(lock_waits), Tone::Unsure));
    }
    figures.push(faults("Mode switches", |totals| totals.mode_switches));
    let lost_tone = if latency.lost == Some(0) { Tone::Plain } else { Tone::Unsure };
    figures.push(("Events lost", latency.lost.map_or("unknown".into(), grouped), lost_tone));
    tiles(&figures)
}

fn worst_thread(latency: &Latency) -> Option<&ThreadLatency> {
    latency.threads.iter().filter(|t| t.wakeups > 0).max_by_key(|thread| thread.latency_ns.max)
}

fn sum(latency: &Latency, count: impl Fn(&ThreadLatency) -> u64) -> u64 {
    latency.threads.iter().map(count).fold(0, u64::saturating_add)
}
