//! The counters as OpenMetrics text, or as the older text that Prometheus's tools read.

use std::fmt::{Display, Write};

use dovetrace_shared::track::findings::StopKind;

use super::Board;
use super::counters::{BOUNDS_US, BoardCounters, ThreadCounters};
use crate::analysis::timing::Word;
use crate::text::inert;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    OpenMetrics,
    /// It differs only in how a counter is declared.
    Prometheus,
}

impl Format {
    pub fn content_type(self) -> &'static str {
        match self {
            Self::OpenMetrics => "application/openmetrics-text; version=1.0.0; charset=utf-8",
            Self::Prometheus => "text/plain; version=0.0.4; charset=utf-8",
        }
    }
}

/// Each family's name after `dovetrace_`, and its help. A name in `_total` is a counter's.
const FAMILIES: &[(&str, &str)] = &[
    ("up", "Whether the board's agent answers."),
    ("sums_age_seconds", "The time since the agent last sent its sums."),
    ("capturing", "Whether the worst cycles are being kept in a capture."),
    ("restarts_total", "Watches that began anew, as after a reboot."),
    ("lost_events_total", "Events lost, by where."),
    ("uncounted_losses_total", "Losses of an unknown number of events or figures."),
    ("untracked_total", "Events and sums of threads that there was no room for."),
    ("late_interrupts_total", "Timer and steady device interrupts that came late."),
    (HISTOGRAM, "From when a wake-up was due until the thread ran."),
    ("max_latency_seconds", "The worst latency so far."),
    ("threshold_seconds", "The latency over which a wake-up is late."),
    ("late_wakeups_total", "Wake-ups over the threshold, by cause and culprit."),
    ("unmeasured_wakeups_total", "Wake-ups that the events do not allow to measure."),
    ("overruns_total", "Cycles still busy at their next release."),
    ("deadline_misses_total", "Cycles over the deadline, of threads that have one."),
    ("chain_deadline_misses_total", "End-to-end times over a named chain's deadline."),
    ("mode_switches_total", "Switches to the in-band stage while at work."),
    ("stops_total", "Loops that came to a standstill, by kind."),
    ("stopped", "How many loops of this name stand still now."),
];
const HISTOGRAM: &str = "latency_seconds";

/// The samples of each of the [`FAMILIES`], which must stand together.
struct Samples(Vec<String>);

impl Samples {
    fn add(&mut self, family: &str, labels: &str, value: impl Display) {
        self.add_part(family, "", labels, value);
    }

    fn add_part(&mut self, family: &str, suffix: &str, labels: &str, value: impl Display) {
        let place = FAMILIES.iter().position(|&(name, _)| name == family).expect("it is listed");
        let _ = writeln!(self.0[place], "dovetrace_{family}{suffix}{{{labels}}} {value}");
    }

    fn add_board(&mut self, labels: &str, board: &BoardCounters) {
        self.add("up", labels, u8::from(board.is_up));
        // A zero would say that nothing happened on a board that was never heard.
        let Some(summed) = board.summed else { return };
        self.add("sums_age_seconds", labels, format_args!("{:.1}", summed.elapsed().as_secs_f64()));
        self.add("capturing", labels, u8::from(board.is_captured));
        self.add("restarts_total", labels, board.restarts);
        let loss = board.loss;
        for (place, lost) in [("kernel", loss.kernel), ("agent", loss.agent), ("link", loss.link)] {
            self.add("lost_events_total", &with(labels, "where", place), lost);
        }
        self.add("uncounted_losses_total", labels, board.uncounted_losses);
        self.add("untracked_total", labels, board.untracked);
        if board.sees_stops {
            self.add("late_interrupts_total", labels, board.late_interrupts);
        }
        for ((_, threads), misses) in &board.chains {
            self.add("chain_deadline_misses_total", &with(labels, "chain", threads), misses);
        }
        for ((class, name), thread) in &board.threads {
            let labels = &with(&with(labels, "thread", name), "class", class);
            self.add_latency(labels, thread);
            self.add_troubles(labels, thread, board.sees_stops);
        }
    }

    fn add_latency(&mut self, labels: &str, thread: &ThreadCounters) {
        let bounds = BOUNDS_US.iter().map(|us| format!("{:?}", seconds(us * 1000)));
        let mut so_far = 0u64;
        for (bound, count) in bounds.chain(["+Inf".into()]).zip(thread.counts.buckets) {
            so_far = so_far.saturating_add(count);
            self.add_part(HISTOGRAM, "_bucket", &with(labels, "le", &bound), so_far);
        }
        self.add_part(HISTOGRAM, "_count", labels, so_far);
        self.add_part(HISTOGRAM, "_sum", labels, thread.counts.latency_sum_ns as f64 / 1e9);
        if let Some(max_ns) = thread.max_latency_ns {
            self.add("max_latency_seconds", labels, seconds(max_ns));
        }
        self.add("threshold_seconds", labels, thread.threshold_ns as f64 / 1e9);
    }

    fn add_troubles(&mut self, labels: &str, thread: &ThreadCounters, sees_stops: bool) {
        for ((cause, culprit), late) in &thread.culprits {
            let labels = with(&with(labels, "cause", cause.name()), "culprit", culprit);
            self.add("late_wakeups_total", &labels, late);
        }
        self.add("unmeasured_wakeups_total", labels, thread.counts.unmeasured);
        self.add("overruns_total", labels, thread.counts.overruns);
        if thread.deadline_ns.is_some() || thread.counts.deadline_misses > 0 {
            self.add("deadline_misses_total", labels, thread.counts.deadline_misses);
        }
        self.add("mode_switches_total", labels, thread.counts.mode_switches);
        if sees_stops {
            for (kind, count) in StopKind::ALL.iter().zip(thread.stops) {
                self.add("stops_total", &with(labels, "kind", kind.name()), count);
            }
            self.add("stopped", labels, thread.stopped);
        }
    }
}

fn seconds(ns: i64) -> f64 {
    ns as f64 / 1e9
}

fn label(name: &str, value: &str) -> String {
    format!("{name}=\"{}\"", inert(value).replace('\\', r"\\").replace('"', "\\\""))
}

fn with(labels: &str, name: &str, value: &str) -> String {
    format!("{labels},{}", label(name, value))
}

/// All metrics of these boards.
pub fn text(boards: &[Board], format: Format) -> String {
    let mut samples = Samples(vec![String::new(); FAMILIES.len()]);
    for board in boards {
        samples.add_board(&label("board", &board.name), &board.counters.lock().unwrap());
    }
    let mut text = String::new();
    for (&(name, help), samples) in FAMILIES.iter().zip(samples.0) {
        let (name, kind) = match name.strip_suffix("_total") {
            Some(stem) if format == Format::OpenMetrics => (stem, "counter"),
            Some(_) => (name, "counter"),
            None => (name, if name == HISTOGRAM { "histogram" } else { "gauge" }),
        };
        let _ = write!(
            text,
            "# HELP dovetrace_{name} {help}\n# TYPE dovetrace_{name} {kind}\n{samples}"
        );
    }
    text + "# EOF\n"
}
