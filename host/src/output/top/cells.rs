//! The words and figures that the screen and the plain lines share.

use dovetrace_shared::track::findings::Cause;

use super::Origin;
use crate::analysis::timeline::{CpuPulse, Incident, Pulse, ThreadPulse, Worst};
use crate::analysis::timing::{Chain, LongCycle, Word};
use crate::text::{counted, duration, grouped, instant, micros};

/// The heads of a thread's figures, each with its width on the screen.
pub const THREAD_COLUMNS: [(&str, usize); 10] = [
    ("WAKE/s", 6),
    ("OOB%", 4),
    ("INB%", 4),
    ("WAIT%", 5),
    ("SYNC", 4),
    ("MSW", 3),
    ("OVR", 3),
    ("LATE", 4),
    ("NOW", 6),
    ("WORST", 6),
];
/// The same for a CPU's.
pub const CPU_COLUMNS: [(&str, usize); 5] =
    [("CPU", 3), ("LOAD%", 6), ("OOB%", 5), ("IRQ/s", 7), ("EVENTS/s", 9)];
/// The same for a chain's.
pub const CHAIN_COLUMNS: [(&str, usize); 5] =
    [("INPUTS", 6), ("UNSURE", 6), ("MISS", 4), ("MEAN", 6), ("WORST", 6)];
/// The heads of a worst cycle's figures.
pub const WORST_HEADS: [&str; 4] = ["WORST µs", "THREAD", "AT s", "WHAT"];

/// A figure, which can be written in full or to fit.
#[derive(Clone, Copy, Debug)]
pub enum Cell {
    Count(u64),
    /// A count of things that should not happen.
    Faults(u64),
    Rate(f64),
    Share(Option<f64>),
    /// With the threshold that it is late over.
    Latency(Option<i64>, u64),
}

impl Cell {
    /// Whether it should catch the eye.
    pub fn is_alarming(self) -> bool {
        match self {
            Self::Faults(count) => count > 0,
            Self::Latency(Some(ns), threshold_ns) => i128::from(ns) > threshold_ns.into(),
            _ => false,
        }
    }

    /// In full, with latency in microseconds and no separators.
    pub fn full(self) -> String {
        match self {
            Self::Count(count) | Self::Faults(count) => count.to_string(),
            Self::Rate(rate) if rate > 0.0 && rate < 9.95 => format!("{rate:.1}"),
            Self::Rate(rate) => format!("{rate:.0}"),
            Self::Share(Some(share)) => format!("{:.1}", 100.0 * share),
            Self::Latency(Some(ns), _) => micros(ns).replace(',', ""),
            Self::Share(None) | Self::Latency(None, _) => "-".into(),
        }
    }

    /// In at most `width` columns: rounded, with a unit, and never cut.
    pub fn fitted(self, width: usize) -> String {
        let (value, units): (f64, &[&str]) = match self {
            Self::Count(count) | Self::Faults(count) => (count as f64, &["", "k", "M", "G", "T"]),
            Self::Rate(rate) => (rate, &["", "k", "M", "G"]),
            Self::Share(share) => (100.0 * share.unwrap_or(0.0), &[""]),
            Self::Latency(ns, _) => (ns.unwrap_or(0) as f64 / 1e3, &["", "ms", "s"]),
        };
        let scaled = (0..).zip(units).flat_map(|(power, unit)| {
            let value = value / 1000f64.powi(power);
            let below_one =
                format!("{value:.1}{unit}").replacen("0.", ".", usize::from(value < 1.0));
            [below_one, format!("{value:.0}{unit}")]
        });
        let mut forms = std::iter::once(self.full()).chain(scaled);
        forms.find(|form| form.len() <= width).unwrap_or_else(|| "#".repeat(width))
    }
}

/// In the order of [`THREAD_COLUMNS`].
pub fn thread(thread: &ThreadPulse) -> [Cell; 10] {
    [
        Cell::Rate(thread.wakeup_rate),
        Cell::Share(Some(thread.out_of_band)),
        Cell::Share(Some(thread.in_band)),
        Cell::Share(Some(thread.waiting)),
        Cell::Count(thread.sync_waits),
        Cell::Faults(thread.mode_switches),
        Cell::Faults(thread.overruns),
        Cell::Faults(thread.late),
        Cell::Latency(thread.now_ns, thread.threshold_ns),
        Cell::Latency(thread.worst_ns, thread.threshold_ns),
    ]
}

/// In the order of [`CPU_COLUMNS`].
pub fn cpu(cpu: &CpuPulse) -> [Cell; 5] {
    [
        Cell::Count(cpu.cpu.into()),
        Cell::Share(cpu.load),
        Cell::Share(cpu.out_of_band),
        Cell::Rate(cpu.irq_rate),
        Cell::Rate(cpu.event_rate),
    ]
}

/// In the order of [`CHAIN_COLUMNS`].
pub fn chain(chain: &Chain) -> [Cell; 5] {
    let time =
        |ns| Cell::Latency((chain.count > 0).then_some(ns), chain.deadline_ns.unwrap_or(u64::MAX));
    [
        Cell::Count(chain.count),
        Cell::Count(chain.unmeasured),
        Cell::Faults(chain.deadline_misses),
        time(chain.end_to_end_ns.mean),
        time(chain.end_to_end_ns.max),
    ]
}

/// In the order of [`WORST_HEADS`].
pub fn worst(worst: &Worst) -> [String; 4] {
    let (kind, cause, who) = match &worst.incident {
        Incident::Wakeup(wakeup) if !wakeup.late => ("on time", None, None),
        Incident::Wakeup(wakeup) => ("late", Some(wakeup.cause.name()), wakeup.culprit.as_deref()),
        Incident::Overrun(cycle) => long("overrun", cycle),
        Incident::DeadlineMiss(cycle) => long("deadline missed", cycle),
        Incident::LockWait(wait) if wait.root.inversion => {
            ("lock wait", Some("inversion"), wait.root.culprit.as_deref())
        }
        Incident::LockWait(wait) => ("lock wait", None, wait.holder.as_deref()),
        Incident::ModeSwitch(it) => ("mode switch", Some(it.reason.name()), it.syscall.as_deref()),
        Incident::Preemption(it) => ("lost its CPU", Some(it.cause.name()), it.culprit.as_deref()),
        Incident::Chain(it) => {
            let kind = if it.missed_deadline { "chain missed" } else { "end to end" };
            let why = it.stands_out().then_some(it);
            (kind, why.map(|it| it.cause.name()), why.and_then(|it| it.culprit.as_deref()))
        }
        Incident::Stop(stop) => ("STOPPED", Some(stop.kind.name()), stop.culprit.as_deref()),
    };
    let place = match &worst.incident {
        Incident::ModeSwitch(it) => it.place.first().map(|place| format!(" in {place}")),
        _ => None,
    };
    let cause = cause.map_or(String::new(), |cause| format!(": {cause}"));
    let who = who.map_or(String::new(), |who| format!(" ({who})"));
    let phase = match &worst.incident {
        Incident::Overrun(cycle) | Incident::DeadlineMiss(cycle) => cycle.phase.as_ref(),
        _ => None,
    };
    let phase = phase.map_or(String::new(), |name| format!(" in phase {name}"));
    let (at_ns, length_ns) = worst.incident.extent_ns();
    let length = length_ns.map_or("-".into(), micros);
    let place = place.unwrap_or_default();
    [length, worst.thread.clone(), instant(at_ns), format!("{kind}{cause}{who}{phase}{place}")]
}

/// A long cycle's kind, cause and culprit. A wait gives the one at the end of its chain.
fn long<'a>(kind: &'a str, cycle: &'a LongCycle) -> (&'a str, Option<&'a str>, Option<&'a str>) {
    let Some(part) = cycle.telling_part() else { return (kind, None, None) };
    let cause = if part.root.inversion { "inversion" } else { part.cause.name() };
    let is_wait = matches!(part.cause, Cause::Lock | Cause::Waiting);
    let root = part.root.culprit.as_deref().filter(|_| is_wait);
    (kind, Some(cause), root.or(part.culprit.as_deref()))
}

/// The verdict's status, as it stands before its sentences.
pub fn status(pulse: &Pulse) -> String {
    format!("Verdict: {}. ", pulse.verdict.status.name())
}

/// The mode, and for how long.
pub fn state(pulse: &Pulse, origin: &Origin) -> String {
    let mode = match pulse.windows {
        Some((kept, 0)) => format!("watch, {}", counted(kept, "window")),
        Some((kept, dropped)) => {
            format!("watch, {} (+{} dropped)", counted(kept, "window"), grouped(dropped))
        }
        None if origin.link.is_some() => "stream".into(),
        None => "file".into(),
    };
    let ended = if origin.ended { ", ended" } else { "" };
    format!("{mode}, {}{ended}", duration(pulse.elapsed_ns))
}

/// The link's use, for a live source.
pub fn link(origin: &Origin) -> Option<String> {
    let link = origin.link?;
    if link.is_silent {
        return Some("NO WORD FROM THE AGENT".into());
    }
    let share = link.capacity.map(|capacity| format!(" ({:.0}%)", 100.0 * link.rate / capacity));
    Some(format!("Link {:.1} kB/s{}", link.rate / 1e3, share.unwrap_or_default()))
}

/// The loss, by where.
pub fn loss(pulse: &Pulse) -> String {
    let loss = pulse.loss;
    let [kernel, agent, link] =
        [loss.kernel, loss.agent, loss.link].map(|count| Cell::Count(count).fitted(7));
    let more = if loss.uncounted { ", and more" } else { "" };
    format!("Lost: kernel {kernel}, agent {agent}, link {link}{more}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_figure_too_wide_for_its_column_is_rounded_and_never_cut() {
        let counts = [999, 1260, 99_400, 640_000, 5_000_000_000].map(|n| Cell::Count(n).fitted(3));
        assert_eq!(counts, ["999", "1k", "99k", ".6M", "5G"]);
        let latencies = [-1_200, 612_100, 26_110_000, 3_000_000_000];
        let latencies = latencies.map(|ns| Cell::Latency(Some(ns), 0).fitted(6));
        assert_eq!(latencies, ["-1.2", "612.1", "26110", "3000ms"]);
        assert_eq!(Cell::Share(Some(1.0)).fitted(4), "100");
    }
}
