//! What the analysis needs of each core.

use dovetrace_shared::track::findings::CoreId;
use dovetrace_shared::track::{COBALT_EVENTS, LINUX_EVENTS};

pub struct Traits {
    pub one_lock: bool,
}

pub struct Core {
    pub id: CoreId,
    pub name: &'static str,
    pub title: &'static str,
    pub traits: Traits,
    pub event_prefix: &'static str,
    pub default_events: &'static [&'static str],
    pub everyday_events: &'static [&'static str],
    pub timer_expiry_event: &'static str,
    pub switch_event: &'static str,
    pub wakeup_event: &'static str,
    pub mode_switch_event: Option<&'static str>,
    pub lock_release_event: Option<&'static str>,
    pub irq_entry_event: &'static str,
}

pub const OUT_OF_BAND: &[&Core] = &[&Core {
    id: dovetrace_shared::cores::cobalt::ID,
    name: "cobalt",
    title: "Cobalt",
    traits: Traits { one_lock: true },
    event_prefix: "cobalt_",
    default_events: COBALT_EVENTS,
    everyday_events: &[
        "irq_pipeline_entry",
        "irq_pipeline_exit",
        "cobalt_timer_start",
        "cobalt_timer_expire",
        "cobalt_thread_resume",
        "cobalt_thread_suspend",
        "cobalt_switch_context",
        "sched_switch",
    ],
    timer_expiry_event: "cobalt_timer_expire",
    switch_event: "cobalt_switch_context",
    wakeup_event: "cobalt_thread_resume",
    mode_switch_event: Some("cobalt_shadow_gorelax"),
    lock_release_event: Some("cobalt_synch_release"),
    irq_entry_event: "irq_pipeline_entry",
}];

pub mod linux {
    use super::*;

    pub const CORE: Core = Core {
        id: CoreId(0),
        name: "linux",
        title: "Linux",
        traits: Traits { one_lock: false },
        event_prefix: "",
        default_events: LINUX_EVENTS,
        everyday_events: &[
            "sched_switch",
            "sched_waking",
            "hrtimer_start",
            "hrtimer_expire_entry",
            "irq_handler_entry",
        ],
        timer_expiry_event: "hrtimer_expire_entry",
        switch_event: "sched_switch",
        wakeup_event: "sched_waking",
        mode_switch_event: None,
        lock_release_event: None,
        irq_entry_event: "irq_handler_entry",
    };
}

pub fn by_id(id: CoreId) -> Option<&'static Core> {
    OUT_OF_BAND.iter().copied().find(|core| core.id == id)
}
