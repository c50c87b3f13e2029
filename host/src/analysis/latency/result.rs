//! The result as it was released. No field or variant can be added.

use serde::{Deserialize, Serialize};

use super::{CpuTime, Distribution, IrqTime, Percentiles, Range, ThreadTime, Totals, Watch};
use crate::stream::{Facts, Loss};

/// Every thread's wake-ups and cycles, and where the CPUs' time went.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Latency {
    /// The version of this JSON.
    pub schema: u32,
    /// The board, and how it was recorded.
    pub recording: Facts,
    /// The first instant covered.
    pub start_ns: u64,
    /// How long the recording is, without the pauses at restarts.
    pub duration_ns: u64,
    /// Events lost anywhere, or null if their number is unknown.
    pub lost: Option<u64>,
    /// Where they were lost.
    pub loss: Loss,
    /// Set if a watching agent measured all this, and there are events only for windows.
    pub watch: Option<Watch>,
    /// The threads, the one with the worst latency first.
    pub threads: Vec<ThreadLatency>,
    /// Each CPU's time.
    pub cpus: Vec<CpuTime>,
    /// Each interrupt on each CPU.
    pub irqs: Vec<IrqTime>,
    /// Events and findings left out because there were more threads than the tables hold.
    pub untracked: u64,
    /// Events that would have named what is unknown, to record next time.
    pub record_next: Vec<String>,
    /// What else the reader must know to trust the figures.
    pub notes: Vec<String>,
}

/// One thread. Each list holds the worst, worst first, and `totals` counts them all.
#[derive(Clone, Debug, Default, Serialize)]
pub struct ThreadLatency {
    /// Its last name.
    pub name: String,
    /// Its thread id.
    pub pid: i32,
    /// Tells it from every other thread of this result, and stays the same between snapshots:
    /// how many restarts of the stream came before it, and the tracker's serial number.
    #[serde(skip)]
    pub life: (u32, u64),
    /// Its process, if known.
    pub process: Option<i32>,
    /// `cobalt`, `linux-rt` or `linux`.
    pub class: &'static str,
    /// Its real-time priority, or 0.
    pub priority: i16,
    /// The latency over which it is late.
    pub threshold_ns: u64,
    /// The response over which it misses its deadline.
    pub deadline_ns: Option<u64>,
    /// Wake-ups measured.
    pub wakeups: u64,
    /// Their latencies; all 0 if there are none.
    pub latency_ns: Percentiles,
    /// The latest of them.
    pub last_latency_ns: i64,
    /// All of them, in buckets.
    pub histogram: Distribution,
    /// The wake-ups with the most latency.
    pub worst: Vec<WorstWakeup>,
    /// Who made it late, the costliest first.
    pub culprits: Vec<CulpritCost>,
    /// Cycles measured.
    pub cycles: u64,
    /// Their response times.
    pub response_ns: Option<Range>,
    /// Their execution times.
    pub execution_ns: Option<Range>,
    /// The times between their releases.
    pub period_ns: Option<Range>,
    /// How far the latency moved from one cycle to the next.
    pub jitter_ns: Option<Range>,
    /// The cycles with the longest response.
    pub longest_cycles: Vec<LongCycle>,
    /// Cycles still busy at their next release.
    pub overruns: Vec<LongCycle>,
    /// Cycles over the deadline.
    pub deadline_misses: Vec<LongCycle>,
    /// Waits for a mutex.
    pub lock_waits: Vec<LockWait>,
    /// Mode switches while at work.
    pub mode_switches: Vec<ModeSwitch>,
    /// Those of its start and exit, or of a thread with no real-time priority.
    pub benign_mode_switches: Vec<ModeSwitch>,
    /// How many there were of each.
    pub totals: Totals,
    /// Where its time went.
    pub time: ThreadTime,
}

/// Why a stretch of latency passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    /// The timer interrupt arrived after it was due.
    IrqLate,
    /// An interrupt's or another timer's handler ran.
    IrqHandler,
    /// The core's lock was held on another CPU.
    CoreLock,
    /// Another thread held the CPU.
    Preempted,
    /// The wake-up was on its way from another CPU.
    CrossCpu,
    /// The core's own path.
    Core,
    /// The events that would tell were not recorded.
    Unknown,
}

impl Cause {
    /// Its name in JSON and in text.
    pub fn name(self) -> &'static str {
        match self {
            Self::IrqLate => "irq-late",
            Self::IrqHandler => "irq-handler",
            Self::CoreLock => "core-lock",
            Self::Preempted => "preempted",
            Self::CrossCpu => "cross-cpu",
            Self::Core => "core",
            Self::Unknown => "unknown",
        }
    }
}

/// One wake-up, explained.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct WorstWakeup {
    /// Where the thread ran.
    pub cpu: u32,
    /// When it was due.
    pub due_ns: u64,
    /// The same in nanoseconds since 1970, where the recording tells.
    pub wall_clock_ns: Option<i64>,
    /// From then until it ran.
    pub latency_ns: i64,
    /// Whether the due instant was inferred.
    pub estimated: bool,
    /// Whether it is over the threshold.
    pub late: bool,
    /// `timer`, `irq` or `thread`.
    pub released_by: &'static str,
    /// `sysexit` or `switch`; or `starved` if the thread had still not run by then.
    pub measured_to: &'static str,
    /// The cause of the longest segment.
    pub cause: Cause,
    /// That segment's culprit, if the wake-up is late.
    pub culprit: Option<String>,
    /// Shares that add up to the latency, in the order in which they began.
    pub segments: Vec<Segment>,
    /// The kernel functions that a late interrupt landed in, innermost first.
    pub stack: Vec<String>,
    /// Time that passed between events with nothing that could run between them, or 0.
    pub unexplained_ns: u64,
    /// The longest stretch in which every CPU was silent, or 0.
    pub all_cpus_silent_ns: u64,
    /// One sentence that sums it up.
    pub verdict: String,
}

impl WorstWakeup {
    /// When the thread ran; or when it was due, if it ran early.
    pub fn end_ns(&self) -> u64 {
        self.due_ns.saturating_add_signed(self.latency_ns.max(0))
    }
}

/// A share of a wake-up's latency.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Segment {
    /// Why it passed.
    pub cause: Cause,
    /// Whose doing it was.
    pub culprit: Option<String>,
    /// More about the culprit, such as its pid or the idle state.
    pub detail: Option<String>,
    /// How long it was.
    pub ns: i64,
}

/// What one culprit cost a thread.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CulpritCost {
    /// How.
    pub cause: Cause,
    /// Who.
    pub culprit: Option<String>,
    /// Late wake-ups in which it had the longest segment.
    pub late: u64,
    /// The sum of those segments.
    pub total_ns: i64,
    /// The longest of them.
    pub max_ns: i64,
}

/// One cycle, explained.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct LongCycle {
    /// Where it began.
    pub cpu: u32,
    /// When it was due.
    pub due_ns: u64,
    /// From then until it next waited for its timer.
    pub response_ns: u64,
    /// Whether the due instant was inferred.
    pub estimated: bool,
    /// Releases that passed while it was busy.
    pub swallowed: u32,
    /// The longest part's name.
    pub cause: &'static str,
    /// The longest part's culprit.
    pub culprit: Option<String>,
    /// Shares that add up to the response.
    pub parts: Vec<Part>,
    /// One sentence that sums it up.
    pub verdict: String,
}

impl LongCycle {
    /// When the thread next waited for its timer.
    pub fn end_ns(&self) -> u64 {
        self.due_ns.saturating_add(self.response_ns)
    }
}

/// A share of a cycle's response.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Part {
    /// `latency`, `own-code`, `preempted`, `lock`, `waiting` or `in-band`.
    pub cause: &'static str,
    /// Who had the longest stretch of it.
    pub culprit: Option<String>,
    /// How long it was.
    pub ns: i64,
}

/// A wait for a mutex.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct LockWait {
    /// Where it began.
    pub cpu: u32,
    /// When.
    pub at_ns: u64,
    /// How long it lasted.
    pub wait_ns: u64,
    /// Who held the mutex, if known.
    pub holder: Option<String>,
    /// The priority that the holder was boosted to.
    pub boosted_to: Option<i16>,
    /// The mutex's address, if known.
    pub lock: Option<String>,
}

/// A Cobalt thread's move to the in-band stage.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ModeSwitch {
    /// Where.
    pub cpu: u32,
    /// When.
    pub at_ns: u64,
    /// `syscall`, `fault`, `signal` or `undefined`.
    pub reason: &'static str,
    /// `running`, `start`, `exit` or `weak`.
    pub phase: &'static str,
    /// Until it was out-of-band again, if that was seen.
    pub in_band_ns: Option<u64>,
    /// The Linux system call's name, else its number.
    pub syscall: Option<String>,
    /// That number.
    pub syscall_number: Option<u32>,
    /// The faulting instruction's address.
    pub fault_address: Option<String>,
    /// The trap's number.
    pub trap: Option<u32>,
    /// The place in the user's code and its callers, as far as they can be resolved.
    pub place: Vec<String>,
}
