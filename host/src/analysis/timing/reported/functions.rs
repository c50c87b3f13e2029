//! Which kernel functions are worth naming as the place where time went.

use crate::analysis::profile::{interrupted, is_any, trim};

/// Where a task waits for another, or a CPU for an interrupt. The time is not theirs.
const WAITS: &str = "schedule schedule_* __schedule *_schedule preempt_schedule* \
    finish_task_switch __switch_to* *_idle *_idle_* *cpuidle* *halt* *mwait* *wfi*";
/// The tracer's, the scheduler's and the locks' own frames, which sit on top of the code that held
/// the CPU or the lock.
const WAY_OUT: &str = "probe_wakeup* __traceiter_* prepare_ftrace_return 0x* 0 __schedule schedule \
    schedule_rtlock preempt_schedule* *cond_resched* *spin_*lock* *read_*lock* *write_*lock* \
    *hardirqs_o* *_preempt_o* preempt_count_* migrate_enable *local_bh_* *critical_timings \
    *irqentry_exit* *exit_to_user* *exit_to_kernel* asm_* entry_SYSCALL* do_syscall_64 ret_* el0*";

pub fn waits(function: &str) -> bool {
    is_any(WAITS, function)
}

/// Whether a function only takes or gives up a lock or the CPU, or is a tracer's.
pub fn is_incidental(function: &str) -> bool {
    is_any(WAY_OUT, function)
}

/// The innermost function that is not [incidental](is_incidental). Stacks come innermost first.
pub fn innermost(stack: &[String]) -> Option<&String> {
    trim(stack).iter().find(|function| !is_incidental(function))
}

/// The same for a task that lost its CPU, which may have been on the way back from an interrupt.
pub fn preempted_in(stack: &[String]) -> Option<&String> {
    innermost(interrupted(stack)).or_else(|| innermost(stack))
}
