//! One thread's part of a recording's page.

use dovetrace_shared::track::findings::Cause;
use maud::{Markup, html};

use super::charts::{Series, histogram, latency_over_time, response_over_time};
use super::frame::{bar_cell, key, micros_cell, more, table, text_cell};
use super::scene::{Account, Share};
use crate::analysis::timeline::{Run, Subject};
use crate::analysis::timing::{
    Bucket, CulpritCost, Distribution, LongCycle, ModeSwitch, ThreadLatency, Word, WorstWakeup,
    class_title,
};
use crate::output::latency::root;
use crate::text::{counted, grouped, inert, instant, micros, wall_clock};

/// The section of the thread that is `index`th in the page's table.
pub fn section(run: &Run, index: usize, thread: &ThreadLatency) -> Markup {
    let part = Part { run, thread, two_stages: super::cpus::has_two_stages(&run.latency) };
    html! {
        section.thread id=(format!("thread-{index}")) {
            h2 { (inert(&thread.name)) " " small { (part.particulars()) } }
            @for stop in &thread.stops { p { b.bad { "Stop. " } (inert(&stop.verdict)) } }
            div.pair {
                (part.histogram()) (latency_over_time(run, thread))
            }
            @if thread.is_usually_late() { (causes("What stands out, by its excess", &thread.outliers)) }
            (causes("Causes of late wake-ups", &thread.culprits))
            (part.wakeups())
            (part.long_cycles("Overruns", &thread.overruns, thread.totals.overruns))
            (part.long_cycles("Deadline misses", &thread.deadline_misses, thread.totals.deadline_misses))
            (part.preemptions())
            (part.lock_waits())
            (part.mode_switches())
            (part.cycles())
        }
    }
}

struct Part<'a> {
    run: &'a Run,
    thread: &'a ThreadLatency,
    two_stages: bool,
}

impl Part<'_> {
    fn particulars(&self) -> String {
        let thread = self.thread;
        let class = class_title(thread.class);
        let mut words = vec![
            format!("pid {}", thread.pid),
            format!("{class} priority {}", thread.priority),
            counted(thread.wakeups, "wake-up"),
        ];
        let doubts =
            [(thread.totals.estimated, "estimated"), (thread.totals.unmeasured, "not measured")];
        let doubts = doubts.into_iter().filter(|&(count, _)| count > 0);
        words.extend(doubts.map(|(count, what)| format!("{} {what}", grouped(count))));
        words.extend(thread.deadline_ns.map(|ns| format!("deadline {} µs", micros(ns as i64))));
        words.join(" · ")
    }

    fn histogram(&self) -> Markup {
        let threshold_ns = self.thread.threshold_ns;
        let is_over = |bucket: &Bucket| i128::from(bucket.from_ns) > threshold_ns.into();
        let (over, rest): (Vec<_>, _) = self.thread.histogram.0.iter().copied().partition(is_over);
        let parts =
            [("wake-ups", "first", Distribution(rest)), ("late", "late", Distribution(over))];
        let parts = parts.iter().filter(|(.., distribution)| !distribution.0.is_empty());
        let series = parts.map(|(name, class, distribution)| Series { name, class, distribution });
        histogram(&series.collect::<Vec<_>>(), Some(threshold_ns))
    }

    /// The late wake-ups; if there are none, the worst one alone.
    fn wakeups(&self) -> Markup {
        let worst = &self.thread.worst;
        let shown = &worst[..worst.iter().filter(|w| w.late).count().max(1).min(worst.len())];
        html! {
            @if !shown.is_empty() {
                h3 { (if shown.len() > 1 { "Worst wake-ups" } else { "Worst wake-up" }) }
                @for (rank, wakeup) in shown.iter().enumerate() { (self.wakeup(wakeup, rank == 0 && wakeup.late)) }
                (more(shown.len(), self.thread.totals.late, "late wake-ups"))
            }
        }
    }

    fn wakeup(&self, wakeup: &WorstWakeup, open: bool) -> Markup {
        let shares = wakeup.segments.iter().map(|segment| Share {
            cause: segment.cause.name(),
            culprit: segment.culprit.as_deref(),
            detail: segment.detail.clone(),
            ns: segment.ns,
        });
        let (cpu, due_ns, length_ns) = (wakeup.cpu, wakeup.due_ns, wakeup.latency_ns);
        let (pid, culprit) = (self.thread.pid, wakeup.culprit.as_deref());
        let account = Account { pid, culprit, cpu, due_ns, length_ns, shares: shares.collect() };
        let cause = if wakeup.late { wakeup.cause.name() } else { "on time" };
        html! {
            details.cycle.wakeup open[open] {
                (summary(&account, cause, wakeup.estimated))
                p { (inert(&wakeup.verdict)) }
                @if let Some(time) = wakeup.wall_clock_ns.and_then(wall_clock) {
                    p.note { "Due at " (time) " by the board's clock." }
                }
                (self.drawn(&account, Subject::Wakeup))
                @if !wakeup.stack.is_empty() {
                    p.note { "The interrupt landed in " code { (inert(&wakeup.stack.join(" ← "))) } }
                }
            }
        }
    }

    fn long_cycles(&self, title: &str, cycles: &[LongCycle], all: u64) -> Markup {
        html! {
            @if !cycles.is_empty() {
                h3 { (title) }
                @for (rank, cycle) in cycles.iter().enumerate() { (self.cycle(cycle, rank == 0)) }
                (more(cycles.len(), all, &title.to_lowercase()))
            }
        }
    }

    fn cycle(&self, cycle: &LongCycle, open: bool) -> Markup {
        let shares = cycle.parts.iter().map(|part| Share {
            cause: part.cause.name(),
            culprit: part.culprit.as_deref(),
            detail: root(part),
            ns: part.ns,
        });
        let (cpu, due_ns, length_ns) = (cycle.cpu, cycle.due_ns, cycle.response_ns as i64);
        let (pid, culprit) = (self.thread.pid, cycle.culprit.as_deref());
        let account = Account { pid, culprit, cpu, due_ns, length_ns, shares: shares.collect() };
        html! {
            details.cycle open[open] {
                (summary(&account, cycle.cause.name(), cycle.estimated))
                p { (inert(&cycle.verdict)) }
                (self.drawn(&account, Subject::Cycle))
            }
        }
    }

    fn drawn(&self, account: &Account<'_>, subject: Subject) -> Markup {
        html! {
            @match self.run.scenes.find(self.thread.life, subject, account.due_ns) {
                Some(scene) => (account.timeline(scene, self.two_stages)),
                None => p.note { "No timeline: the events around it were not kept." },
            }
            (account.table())
        }
    }

    fn preemptions(&self) -> Markup {
        let thread = self.thread;
        let is_shown = thread.never_sleeps || thread.totals.long_preemptions > 0;
        let rows = html! {
            @for it in &thread.preemptions {
                tr {
                    td.l { (key(it.cause.name(), it.cause.name())) }
                    (text_cell(it.culprit.as_deref().unwrap_or_default()))
                    td { (grouped(it.count)) } (micros_cell(it.max_ns)) (micros_cell(it.total_ns))
                }
            }
        };
        html! {
            @if is_shown && !thread.preemptions.is_empty() {
                h3 { "Who took its CPU" }
                (table(&["<Cause", "<Culprit", "Times", "Longest, µs", "In all, µs"], rows))
            }
        }
    }

    fn lock_waits(&self) -> Markup {
        let waits = &self.thread.lock_waits;
        let rows = html! {
            @for wait in waits {
                tr {
                    td.l { (instant(wait.at_ns)) } td { (wait.cpu) }
                    (micros_cell(wait.wait_ns as i64))
                    (text_cell(wait.holder.as_deref().unwrap_or("unknown")))
                    td { @if let Some(priority) = wait.boosted_to { (priority) } }
                    td.l {
                        @if wait.root.cause != Cause::Unknown { (wait.root.cause.name()) }
                        @if let Some(who) = &wait.root.culprit { ": " (inert(who)) }
                        @if wait.root.inversion { " " b.unsure { "priority inversion" } }
                    }
                    (text_cell(wait.lock.as_deref().unwrap_or_default()))
                }
            }
        };
        html! {
            @if !waits.is_empty() {
                h3 { "Lock waits" }
                (table(&["<At, s", "CPU", "Wait, µs", "<Holder", "Boosted to", "<Leads to", "<Mutex"], rows))
                (more(waits.len(), self.thread.totals.lock_waits, "lock waits"))
            }
        }
    }

    fn mode_switches(&self) -> Markup {
        let (switches, totals) = (&self.thread.mode_switches, self.thread.totals);
        let rows = html! {
            @for switch in switches {
                tr {
                    td.l { (instant(switch.at_ns)) } td { (switch.cpu) }
                    td { (switch.in_band_ns.map_or("unknown".into(), |ns| micros(ns as i64))) }
                    (text_cell(&reason(switch))) (text_cell(&switch.place.join(" ← ")))
                }
            }
        };
        html! {
            @if !switches.is_empty() {
                h3 { "Mode switches" }
                (table(&["<At, s", "CPU", "In-band, µs", "<Reason", "<Place"], rows))
                (more(switches.len(), totals.mode_switches, "mode switches"))
            }
            @if totals.benign_mode_switches > 0 {
                p.note {
                    "Set apart as harmless: " (counted(totals.benign_mode_switches, "mode switch"))
                    " at its start or exit, or with no real-time priority."
                }
            }
        }
    }

    fn cycles(&self) -> Markup {
        let thread = self.thread;
        let is_shown = thread.totals.overruns > 0 || thread.totals.deadline_misses > 0;
        let longest = thread.longest_cycles.first().filter(|_| !is_shown);
        let ranges = [
            ("Response", thread.response_ns),
            ("Execution", thread.execution_ns),
            ("Period", thread.period_ns),
            ("Jitter", thread.jitter_ns),
        ];
        let rows = html! {
            @for (name, range) in ranges {
                @if let Some(range) = range {
                    tr { td.l { (name) } @for ns in [range.min, range.mean, range.max] { (micros_cell(ns)) } }
                }
            }
        };
        html! {
            @if thread.cycles > 0 {
                h3 { (counted(thread.cycles, "cycle")) }
                div.pair {
                    (response_over_time(self.run, thread))
                    (table(&["<µs", "Min", "Mean", "Max"], rows))
                }
                @if let Some(cycle) = longest {
                    h3 { "Longest cycle" }
                    (self.cycle(cycle, !matches!(cycle.cause, Cause::Latency | Cause::OwnCode)))
                }
            }
        }
    }
}

fn causes(title: &str, culprits: &[CulpritCost]) -> Markup {
    let Some(most) = culprits.iter().map(|cost| cost.total_ns).max() else { return html! {} };
    let rows = html! {
        @for cost in culprits {
            tr {
                td.l { (key(cost.cause.name(), cost.cause.name())) }
                (text_cell(cost.culprit.as_deref().unwrap_or_default()))
                td { (grouped(cost.late)) }
                (micros_cell(cost.max_ns)) (micros_cell(cost.total_ns))
                (bar_cell(&[(cost.cause.name(), cost.total_ns as f64 / most as f64)]))
            }
        }
    };
    let heads = ["<Cause", "<Culprit", "Late", "Longest, µs", "In all, µs", ""];
    html! { h3 { (title) } div.causes { (table(&heads, rows)) } }
}

fn summary(account: &Account<'_>, cause: &str, estimated: bool) -> Markup {
    html! {
        summary {
            b { (micros(account.length_ns)) " µs" } " " (cause)
            @if let Some(culprit) = account.culprit { ": " (inert(culprit)) }
            " " small {
                "due at " (instant(account.due_ns)) " s on CPU " (account.cpu)
                @if estimated { ", estimated" }
            }
        }
    }
}

fn reason(switch: &ModeSwitch) -> String {
    match (&switch.syscall, switch.trap) {
        (Some(call), _) => format!("{}: {call}", switch.reason.name()),
        (None, Some(trap)) => format!("{}: trap {trap}", switch.reason.name()),
        (None, None) => switch.reason.name().into(),
    }
}
