//! What people call a culprit, a kernel address or a system call.

use std::fmt;
use std::ops::Deref;

use dovetrace_shared::glob;
use dovetrace_shared::track::findings::{Cause, Culprit};
use dovetrace_shared::track::{Name, TICK};
use serde::Serialize;

use crate::stream::{Catalog, SOFTIRQS};

/// The kernel's own real-time threads. How often they wake depends on the load, not on a period.
const KERNEL_THREADS: [&str; 13] = [
    "cpuhp/*",
    "idle_inject/*",
    "irq/*",
    "irq_work/*",
    "ksoftirqd/*",
    "ktimers*/*",
    "migration/*",
    "posixcputmr/*",
    "psimon",
    "rcu?/*",
    "rcu_*",
    "sugov:*",
    "watchdogd",
];

/// Whether a thread of this name belongs to the kernel rather than to the workload.
pub fn is_kernel_thread(name: &str) -> bool {
    is_among(&KERNEL_THREADS, name)
}

/// Whether `name` matches any of the glob `patterns`.
pub fn is_among(patterns: &[&str], name: &str) -> bool {
    patterns.iter().any(|pattern| glob::matches(pattern.as_bytes(), name.as_bytes()))
}

/// A culprit with its name, which is all that JSON has of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(transparent)]
pub struct Who {
    #[serde(skip)]
    pub culprit: Culprit,
    pub name: String,
}

impl Who {
    /// None if it is nobody.
    pub fn of(culprit: Culprit, catalog: &Catalog) -> Option<Self> {
        culprit_name(&culprit, catalog).map(|name| Self { culprit, name })
    }

    /// The same for the culprit of a `cause`. Linux's tick is not named for throttling: it ends
    /// many kinds, and does not tell which.
    pub fn behind(cause: Cause, culprit: Culprit, catalog: &Catalog) -> Option<Self> {
        let is_tick = |who: &Self| match culprit {
            Culprit::Irq { number } => number == TICK,
            Culprit::Function { .. } => who.name.starts_with("tick_"),
            _ => false,
        };
        Self::of(culprit, catalog).filter(|who| cause != Cause::Throttled || !is_tick(who))
    }

    /// Its thread id, if it is a task.
    pub fn pid(&self) -> Option<i32> {
        match self.culprit {
            Culprit::Task { pid, .. } => Some(pid),
            _ => None,
        }
    }
}

impl Deref for Who {
    type Target = str;

    fn deref(&self) -> &str {
        &self.name
    }
}

impl fmt::Display for Who {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

fn given(name: &Name) -> Option<String> {
    (!name.is_empty()).then(|| String::from_utf8_lossy(name.as_bytes()).into_owned())
}

/// A thread's name: the one that the tracker saw, else the recording's, else its pid.
pub fn thread_name(pid: i32, name: &Name, catalog: &Catalog) -> String {
    let known = || catalog.names.task(pid).filter(|name| !name.is_empty()).map(Into::into);
    given(name).or_else(known).unwrap_or_else(|| format!("pid {pid}"))
}

/// An interrupt's name, if it has one.
pub fn irq_name(number: i32, catalog: &Catalog) -> Option<&str> {
    if number == TICK { Some("timer interrupt") } else { catalog.names.irq(number) }
}

/// A kernel function's name, else its address.
pub fn function_name(address: u64, catalog: &Catalog) -> String {
    catalog.symbols.find(address).map_or_else(|| format!("{address:#x}"), |found| found.name.into())
}

/// A culprit's name, else its number or address.
pub fn culprit_name(culprit: &Culprit, catalog: &Catalog) -> Option<String> {
    Some(match culprit {
        Culprit::Nobody | Culprit::Function { address: 0 } => return None,
        Culprit::Idle { .. } => "idle".into(),
        Culprit::Task { pid, name } => thread_name(*pid, name, catalog),
        Culprit::Irq { number } => {
            irq_name(*number, catalog).map_or_else(|| number.to_string(), Into::into)
        }
        Culprit::Timer { address, name } => given(name).unwrap_or_else(|| format!("{address:#x}")),
        Culprit::Function { address } => function_name(*address, catalog),
        Culprit::Softirq { vector } => match SOFTIRQS.get(usize::from(*vector)) {
            Some(name) => format!("{name} softirq"),
            None => format!("softirq {vector}"),
        },
    })
}

/// What kind of thing a culprit is, or which one of its name.
pub fn culprit_detail(culprit: &Culprit) -> Option<String> {
    Some(match culprit {
        Culprit::Idle { state: Some(state) } => format!("state {state}"),
        Culprit::Task { pid, .. } => format!("pid {pid}"),
        Culprit::Irq { number } if *number != TICK => format!("IRQ {number}"),
        Culprit::Timer { .. } => "timer".into(),
        Culprit::Function { address: 1.. } => "hrtimer".into(),
        _ => return None,
    })
}

/// The name of a Linux system call, where the recording tells which architecture's it is.
pub fn syscall_name(number: u32, is_compat: bool, catalog: &Catalog) -> Option<&'static str> {
    let machine = match (machine(catalog)?, is_compat) {
        ("x86_64", true) => "i686",
        ("aarch64", true) => "arm",
        (machine, false) => machine,
        (_, true) => return None,
    };
    let number = number as usize;
    match machine {
        "x86_64" => syscalls::x86_64::Sysno::new(number).map(|call| call.name()),
        "i386" | "i486" | "i586" | "i686" => syscalls::x86::Sysno::new(number).map(|c| c.name()),
        "aarch64" => syscalls::aarch64::Sysno::new(number).map(|call| call.name()),
        "riscv64" => syscalls::riscv64::Sysno::new(number).map(|call| call.name()),
        arm if arm.starts_with("arm") => syscalls::arm::Sysno::new(number).map(|call| call.name()),
        _ => None,
    }
}

/// Where `uname` was not recorded, a symbol or a subsystem that only one architecture has tells.
fn machine(catalog: &Catalog) -> Option<&str> {
    let by_symbol = |name: &str| match name {
        "entry_SYSCALL_64" => Some("x86_64"),
        "el0_svc" | "do_el0_svc" => Some("aarch64"),
        "ret_fast_syscall" => Some("arm"),
        _ => None,
    };
    let by_subsystem = || {
        let is_x86 = catalog.formats.iter().any(|format| format.system == "irq_vectors");
        // Text has no pages, and Dovetail has no 32-bit x86.
        let is_wide = catalog.facts.pages.is_none_or(|pages| pages.abi.long_size == 8);
        is_x86.then_some(if is_wide { "x86_64" } else { "i686" })
    };
    let by_symbols = || catalog.symbols.iter().find_map(|symbol| by_symbol(symbol.name));
    catalog.facts.machine.as_deref().or_else(by_subsystem).or_else(by_symbols)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_32_bit_programs_calls_have_their_own_numbers() {
        let mut catalog = Catalog::default();
        assert_eq!(syscall_name(308, false, &catalog), None);
        catalog.facts.machine = Some("x86_64".into());
        assert_eq!(syscall_name(308, false, &catalog), Some("setns"));
        assert_eq!(syscall_name(308, true, &catalog), Some("pselect6"));
    }
}
