//! A tool's figure as it is kept until the result is put together.

use dovetrace_shared::track::Name;
use dovetrace_shared::track::findings::Cause;

use super::Measure;
use super::trail::Scene;
use crate::stream::Event;

#[derive(Clone, Debug, Default)]
pub struct Figure {
    pub tool: &'static str,
    pub measure: Measure,
    /// How many restarts of the stream came before it.
    pub epoch: u32,
    pub pid: Option<i32>,
    pub cpu: u32,
    pub at_ns: u64,
    pub ns: i64,
    /// Whether the trace ends before the time that it measures does.
    pub at_least: bool,
    /// Whether the tool stopped for it, at a limit that its user had set.
    pub broke_limit: bool,
    pub late: bool,
    /// The due instant and the latency of the thread's latest wake-up, as the tracker had it then.
    pub own: Option<(u64, i64)>,
    /// Where the time went, by the tool's own account.
    pub shares: Vec<Share>,
    /// Where it went by the events before it.
    pub scene: Option<Scene>,
    pub stack: Option<Stack>,
    pub detail: Detail,
}

impl Figure {
    /// One of a CPU's, which `event` tells of.
    pub fn new(tool: &'static str, measure: Measure, ns: i64, event: &Event<'_>) -> Self {
        Self { tool, measure, cpu: event.cpu, at_ns: event.at_ns, ns, ..Self::default() }
    }

    /// The same for the task that wrote `event`.
    pub fn of_task(tool: &'static str, measure: Measure, ns: i64, event: &Event<'_>) -> Self {
        let pid = Some(event.record.pid()).filter(|&pid| pid > 0);
        Self { pid, ..Self::new(tool, measure, ns, event) }
    }
}

/// What only some tools tell.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Detail {
    #[default]
    None,
    /// cyclictest's `--breaktrace`.
    Limit { ns: i64, in_nanos: bool },
    /// The number of a timerlat activation.
    Activation(u64),
    /// Nothing that the kernel knows of interfered.
    Hardware,
    /// The functions in which a critical section started and ended.
    Section(Option<String>, Option<String>),
    /// The addresses of a function and of its caller, or 0.
    Function { address: u64, caller: u64, is_masked: bool },
    /// The value that an I-pipe trace was frozen with, which is any that the program chooses.
    Freeze,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Share {
    pub cause: Cause,
    pub by: Taker,
    pub ns: i64,
}

/// Who took a share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Taker {
    Task(i32),
    Irq(Name),
    Softirq(u8),
    Nmi,
}

#[derive(Clone, Debug, Default)]
pub struct Stack {
    /// The task that it is of.
    pub pid: i32,
    /// Innermost first.
    pub callers: Vec<u64>,
}

impl Stack {
    /// The most frames that are kept.
    const DEPTH: usize = 64;

    pub fn of(event: &Event<'_>) -> Self {
        Self { pid: event.record.pid(), callers: event.callers().take(Self::DEPTH).collect() }
    }
}

/// A figure in nanoseconds, where the kernel has it unsigned.
pub fn nanos(count: u64, unit_ns: u64) -> i64 {
    count.saturating_mul(unit_ns).try_into().unwrap_or(i64::MAX)
}
