//! What an event's name tells of the CPU's context, whether or not the tracker reads that event.

use dovetrace_shared::cores;

use crate::stream::EventFormat;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    /// A hard or soft interrupt is entered.
    IrqEntry,
    /// It is left, or a timer's handler is.
    IrqExit,
    TimerExpiry,
    Wakeup,
    Switch,
    SyscallEntry,
    SyscallExit,
    #[default]
    Other,
}

impl Kind {
    pub fn of(name: &str) -> Self {
        let is = |event: fn(&cores::Core) -> &str| cores::all().any(|core| event(core) == name);
        let is_irq = || {
            let families = ["irq", "ipi_", "_timer_", "_clock_", "reschedule_", "call_function_"];
            families.iter().any(|family| name.contains(family))
        };
        match name {
            _ if is(|core| core.switch_event) => Self::Switch,
            _ if is(|core| core.timer_expiry_event) => Self::TimerExpiry,
            _ if is(|core| core.wakeup_event) || name == "sched_wakeup" => Self::Wakeup,
            _ if name.starts_with("sys_enter") || name.ends_with("sysentry") => Self::SyscallEntry,
            _ if name.starts_with("sys_exit") || name.ends_with("sysexit") => Self::SyscallExit,
            "hrtimer_expire_exit" => Self::IrqExit,
            _ if name.ends_with("_entry") && is_irq() => Self::IrqEntry,
            _ if name.ends_with("_exit") && is_irq() => Self::IrqExit,
            _ => Self::Other,
        }
    }
}

/// The kind of each format that has occurred, by its id.
#[derive(Debug, Default)]
pub struct Kinds(Vec<Option<Kind>>);

impl Kinds {
    #[inline]
    pub fn of(&mut self, format: &EventFormat) -> Kind {
        self.0.get(usize::from(format.id)).copied().flatten().unwrap_or_else(|| self.learn(format))
    }

    #[cold]
    fn learn(&mut self, format: &EventFormat) -> Kind {
        let id = usize::from(format.id);
        self.0.resize(self.0.len().max(id + 1), None);
        *self.0[id].insert(Kind::of(&format.name))
    }
}
