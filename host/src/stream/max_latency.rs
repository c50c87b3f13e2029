//! The header that a latency tracer prints over the worst case that it has seen.

/// It is about the events that follow it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MaxLatency {
    /// As `current_tracer` has it, unless that line was left out.
    pub tracer: Option<&'static str>,
    /// The tracer's own figure.
    pub latency_ns: u64,
    /// Where it was measured.
    pub cpu: u32,
    /// The pid and name of the task that was woken, or that ran the critical section.
    pub task: Option<(i32, String)>,
    /// The function in which the critical section started.
    pub started_at: Option<String>,
    /// The one in which it ended.
    pub ended_at: Option<String>,
}
