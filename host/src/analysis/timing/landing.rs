//! What the probe saw of a late interrupt: where it landed, the idle state, and the firmware.

use serde::Serialize;

use super::names::function_name;
use crate::stream::{Catalog, Event};
use crate::text::{counted, duration};

/// Functions that only unmask interrupts for their caller have one of these in their name.
const UNMASKING: [&str; 5] =
    ["unlock_irq", "irq_restore", "irq_enable", "xnlock_put", "irq_unmask"];

/// The fields of a `dovetrace:late_irq` event.
#[derive(Clone, Copy, Debug)]
pub struct Evidence {
    /// The interrupted instruction, unless it was in user space.
    kernel_ip: Option<u64>,
    /// How late the interrupt was for its earliest timer.
    pub late_ns: u64,
    idle_state: Option<u32>,
    smis: Option<u32>,
    smi_span_ns: u64,
}

impl Evidence {
    /// Whether an event is one.
    pub fn is(event: &Event<'_>) -> bool {
        event.format.name == "late_irq" && event.format.system == "dovetrace"
    }

    pub fn read(event: &Event<'_>) -> Self {
        let field = |name| event.format.field(name).unwrap_or_default();
        let count = |name| u32::try_from(event.record.signed(field(name))).ok();
        let bits = |name| event.record.unsigned(field(name));
        Self {
            kernel_ip: (bits("user") == 0).then(|| bits("ip")),
            late_ns: bits("late_ns"),
            idle_state: count("idle_state"),
            smis: count("smis"),
            smi_span_ns: bits("smi_span_ns"),
        }
    }

    /// With names. `stack` starts at the interrupted function, if it was taken.
    pub fn named(&self, stack: &[u64], catalog: &Catalog) -> Landing {
        let name = |&address: &u64| function_name(address, catalog);
        let only_unmasks = |name: &String| UNMASKING.iter().any(|word| name.contains(word));
        let caller = stack.iter().map(name).find(|name| !only_unmasks(name));
        Landing {
            function: caller.or(self.kernel_ip.as_ref().map(name)),
            idle_state: self.idle_state,
            smis: self.smis,
            smi_span_ns: self.smis.map(|_| self.smi_span_ns),
        }
    }
}

/// Where a late interrupt landed. One that was masked lands where it is unmasked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Landing {
    /// The kernel function, or its caller if it only unmasks interrupts. `None` is user code.
    pub function: Option<String>,
    /// If the CPU was idle, the idle state that it had last entered.
    pub idle_state: Option<u32>,
    /// The system management interrupts that the CPU counted, if it counts them.
    pub smis: Option<u32>,
    /// For how long before the interrupt they were counted.
    pub smi_span_ns: Option<u64>,
}

impl Landing {
    /// The function, or else `user code`.
    pub fn place(&self) -> &str {
        self.function.as_deref().unwrap_or("user code")
    }

    /// The end of a sentence on the interrupt.
    pub(super) fn words(&self) -> String {
        let firmware = match self.smis.zip(self.smi_span_ns) {
            None => String::new(),
            Some((0, _)) => "; no system management interrupt was counted".into(),
            Some((count, span_ns)) => format!(
                "; the firmware took {} in the last {}, which may explain it",
                counted(count.into(), "system management interrupt"),
                duration(span_ns)
            ),
        };
        format!(", and landed in {}{firmware}", self.place())
    }
}
