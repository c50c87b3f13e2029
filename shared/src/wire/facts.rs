//! The keys of [`Message::Fact`](super::Message::Fact). Values are text, and numbers are decimal.
//! A fact that the agent cannot tell is not sent.

/// The agent's version.
pub const AGENT: &str = "agent";
/// The agent's GNU build id in lower-case hexadecimal, by which the host finds its log's table.
pub const BUILD_ID: &str = "build_id";
/// The kernel's release and build.
pub const KERNEL: &str = "kernel";
/// The architecture, as `uname -m` has it.
pub const MACHINE: &str = "machine";
/// The kernel's command line.
pub const CMDLINE: &str = "cmdline";
/// Xenomai's version, such as `3.3.1` or `4, ABI 36`.
pub const XENOMAI: &str = "xenomai";
/// The trace clock's name.
pub const CLOCK: &str = "clock";
/// How early the core fires a user thread's timer.
pub const GRAVITY_NS: &str = "gravity_ns";
/// What to add to a stamp to get nanoseconds since 1970.
pub const WALL_CLOCK_OFFSET_NS: &str = "wall_clock_offset_ns";
/// Enabled events, as `subsystem:event,event`. It comes as often as needed.
pub const EVENTS: &str = "events";
/// An event or a glob that was asked for and that the kernel lacks. It comes once for each.
pub const MISSING_EVENT: &str = "missing_event";
/// The buffer asked of the kernel for each CPU, in KiB.
pub const BUFFER_ASKED_KB: &str = "buffer_asked_kb";
/// The buffer that the kernel gave.
pub const BUFFER_KB: &str = "buffer_kb";
/// The agent's own memory, in KiB.
pub const MEMORY_KB: &str = "memory_kb";
/// How much of that is each CPU's ring, in KiB.
pub const RING_KB: &str = "ring_kb";
/// `yes` if the agent's memory is locked, else `no`.
pub const MEMORY_LOCKED: &str = "memory_locked";
/// The CPUs that the agent takes for real-time ones, as in `1,4-7`.
pub const REAL_TIME_CPUS: &str = "real_time_cpus";
/// The CPUs that the agent runs on.
pub const AGENT_CPUS: &str = "agent_cpus";
/// `yes` if the channel joined a watch that was running.
pub const JOINED: &str = "joined";

/// For `doctor`: where tracefs is mounted. The enabled events, the missing ones, the clock and the
/// buffer are then those that a recording with the default settings would have.
pub const TRACEFS: &str = "tracefs";
/// For `doctor`: why tracefs cannot be used, in words.
pub const TRACEFS_ERROR: &str = "tracefs_error";
/// For `doctor`: a weakness of the agent's key or of its file, in words. It comes once for each.
pub const KEY_WARNING: &str = "key_warning";
/// For `doctor`: what one traced event costs.
pub const EVENT_COST_NS: &str = "event_cost_ns";

/// The files that the agent sends to `doctor`, where they exist, beside the core's own. `*` stands
/// for any number.
pub const EXAMINED_FILES: &[&str] = &[
    "/proc/config.gz",
    "/proc/interrupts",
    "/proc/irq/*/effective_affinity_list",
    "/proc/irq/*/smp_affinity_list",
    "/proc/sys/kernel/sched_rt_period_us",
    "/proc/sys/kernel/sched_rt_runtime_us",
    "/sys/kernel/realtime",
    "/sys/kernel/debug/sched/fair_server/cpu*/period",
    "/sys/kernel/debug/sched/fair_server/cpu*/runtime",
    "/sys/devices/system/cpu/online",
    "/sys/devices/system/cpu/isolated",
    "/sys/devices/system/cpu/cpu*/cpufreq/scaling_governor",
    "/sys/devices/system/cpu/cpu*/cpuidle/state*/name",
    "/sys/devices/system/cpu/cpu*/cpuidle/state*/latency",
    "/sys/devices/system/cpu/cpu*/cpuidle/state*/disable",
    "/sys/devices/system/clocksource/clocksource0/current_clocksource",
];

/// Where there is no `/proc/config.gz`, the lines of `/boot/config-RELEASE` that end in `=y` are
/// sent under this path.
pub const BOOT_CONFIG: &str = "/boot/config";

/// Whether the probe is loaded: `yes` or `no`. An agent that knows no probe does not say.
pub const PROBE_LOADED: &str = "probe_loaded";
/// How many kinds of event come from it.
pub const PROBE_EVENTS: &str = "probe_events";
/// Why a probe that is loaded cannot be used. It comes in place of [`PROBE_EVENTS`].
pub const PROBE_ERROR: &str = "probe_error";
