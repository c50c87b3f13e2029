//! The events that the tracker needs, as `subsystem:event`.

/// The default on Cobalt. Only the first five lie between the timer interrupt and the thread.
pub const COBALT_EVENTS: &[&str] = &[
    "irq:irq_pipeline_entry",
    "cobalt_core:cobalt_timer_expire",
    "cobalt_core:cobalt_thread_resume",
    "irq:irq_pipeline_exit",
    "cobalt_core:cobalt_switch_context",
    "cobalt_core:cobalt_timer_start",
    "cobalt_core:cobalt_thread_suspend",
    "cobalt_core:cobalt_thread_set_current_prio",
    "cobalt_core:cobalt_thread_fault",
    "cobalt_core:cobalt_synch_acquire",
    "cobalt_core:cobalt_synch_release",
    "cobalt_core:cobalt_shadow_map",
    "cobalt_core:cobalt_shadow_unmap",
    "cobalt_core:cobalt_shadow_gorelax",
    "cobalt_core:cobalt_shadow_hardened",
    "cobalt_core:cobalt_trigger",
    "cobalt_core:cobalt_latpeak",
    "sched:sched_switch",
    "sched:sched_process_exit",
    "task:task_rename",
];

/// The default on plain Linux and PREEMPT_RT.
pub const LINUX_EVENTS: &[&str] = &[
    "timer:hrtimer_expire_entry",
    "sched:sched_waking",
    "timer:hrtimer_expire_exit",
    "sched:sched_switch",
    "irq:irq_handler_entry",
    "irq:irq_handler_exit",
    "timer:hrtimer_start",
    "sched:sched_pi_setprio",
    "sched:sched_process_exit",
    "task:task_rename",
];
