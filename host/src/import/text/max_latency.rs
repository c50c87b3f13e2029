//! Reads the header of the tracers that keep only their worst case.

use crate::stream::MaxLatency;

const TRACERS: [&str; 6] =
    ["irqsoff", "preemptoff", "preemptirqsoff", "wakeup", "wakeup_rt", "wakeup_dl"];

/// What the lines since the last event have told.
#[derive(Default)]
pub struct Header {
    told: MaxLatency,
    /// With the option `latency-format` any tracer prints this header, and its figure means nothing.
    is_of_another_tracer: bool,
}

impl Header {
    /// Takes a line, and says whether it is of a header.
    pub fn take(&mut self, line: &str) -> bool {
        let line = line.trim_start_matches(['#', ' ', '|']).trim_end();
        let title = line.split_once(" latency trace v").map(|(tracer, _)| tracer);
        let place = |label: &str| {
            let place = line.strip_prefix("=> ")?.strip_prefix(label)?;
            Some(place.trim().split(['+', ' ']).next()?.to_owned())
        };
        if let Some(name) = line.strip_prefix("tracer: ").or(title) {
            self.told.tracer = TRACERS.into_iter().find(|&tracer| tracer == name);
            self.is_of_another_tracer = self.told.tracer.is_none();
        } else if let Some((latency_ns, cpu)) = ftrace_figure(line) {
            (self.told.latency_ns, self.told.cpu) = (latency_ns, cpu);
        } else if let Some((latency_ns, cpu)) = ipipe_figure(line) {
            self.told = MaxLatency { tracer: Some("ipipe"), latency_ns, cpu, ..Default::default() };
        } else if let Some(task) = task(line) {
            self.told.task = Some(task);
        } else if let Some(function) = place("started at:") {
            self.told.started_at = Some(function);
        } else if let Some(function) = place("ended at:") {
            self.told.ended_at = Some(function);
        } else {
            return false;
        }
        true
    }

    /// The CPU that it names.
    pub fn cpu(&self) -> u32 {
        self.told.cpu
    }

    /// The header, once, if it has a figure.
    pub fn end(&mut self) -> Option<MaxLatency> {
        if self.told.latency_ns == 0 {
            return None;
        }
        let told = MaxLatency { cpu: self.told.cpu, ..MaxLatency::default() };
        let Self { told, is_of_another_tracer } =
            std::mem::replace(self, Self { told, is_of_another_tracer: false });
        (!is_of_another_tracer).then_some(told)
    }
}

fn nanos(micros: &str) -> Option<u64> {
    micros.parse::<u64>().ok()?.checked_mul(1000)
}

/// `latency: 912 us, #5/5, CPU#1 | ...`
fn ftrace_figure(line: &str) -> Option<(u64, u32)> {
    let (micros, rest) = line.strip_prefix("latency: ")?.split_once(" us, #")?;
    Some((nanos(micros)?, rest.split_once("CPU#")?.1.split(' ').next()?.parse().ok()?))
}

/// `CPU: 1, Begin: 99 cycles, Trace Points: 3 (-10/+1), Length: 204 us`. A frozen trace has no length.
fn ipipe_figure(line: &str) -> Option<(u64, u32)> {
    let (cpu, rest) = line.strip_prefix("CPU: ")?.split_once(", ")?;
    let (_, rest) = rest.split_once(" cycles,")?;
    let length = rest.split_once("Length: ").and_then(|(_, it)| nanos(it.strip_suffix(" us")?));
    Some((length.unwrap_or(0), cpu.parse().ok()?))
}

/// `task: spindle-340 (uid:0 nice:0 policy:1 rt_prio:90)`
fn task(line: &str) -> Option<(i32, String)> {
    let (name, pid) = line.strip_prefix("task: ")?.rsplit_once(" (uid:")?.0.rsplit_once('-')?;
    Some((pid.parse().ok()?, name.into()))
}
