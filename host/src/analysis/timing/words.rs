//! The tracker's enums as words, the same in JSON and in text.

use dovetrace_shared::cores;
use dovetrace_shared::track::findings::*;
use serde::{Deserialize, Deserializer, Serializer};

/// An enum whose every variant has a word.
pub trait Word: Copy + 'static {
    /// Its variants that have no fields.
    const ALL: &[Self] = &[];

    fn name(self) -> &'static str;
}

/// Serialises a field as its word.
pub fn word<S: Serializer>(value: &impl Word, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(value.name())
}

/// Reads a cause's word. One of a later release is `Unknown`.
pub fn cause_by_word<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Cause, D::Error> {
    let word = String::deserialize(deserializer)?;
    Ok(Cause::ALL.iter().copied().find(|cause| cause.name() == word).unwrap_or_default())
}

macro_rules! words {
    ($name:ident { $($variant:ident: $word:literal),+ }) => {
        impl Word for $name {
            const ALL: &[Self] = &[$(Self::$variant),+];

            fn name(self) -> &'static str {
                match self { $(Self::$variant => $word),+ }
            }
        }
    };
}

words!(Cause {
    Unknown: "unknown",
    IrqLate: "irq-late",
    IrqHandler: "irq-handler",
    CoreLock: "core-lock",
    Preempted: "preempted",
    CrossCpu: "cross-cpu",
    Core: "core",
    Throttled: "throttled",
    IdleExit: "idle-exit",
    Latency: "latency",
    OwnCode: "own-code",
    Lock: "lock",
    Waiting: "waiting",
    InBand: "in-band"
});
words!(Release { Timer: "timer", Irq: "irq", Thread: "thread" });
words!(MeasuredTo { Switch: "switch", Sysexit: "sysexit", Starved: "starved" });
words!(Pace {
    Unknown: "unknown",
    Timer: "timer",
    Delay: "delay",
    Interrupt: "irq",
    Thread: "thread"
});
words!(Reason { Undefined: "undefined", Signal: "signal", Syscall: "syscall", Fault: "fault" });
words!(Phase { Running: "running", Start: "start", Exit: "exit", Weak: "weak", Fatal: "fatal" });
words!(StopKind { Blocked: "blocked", Runaway: "runaway", Killed: "killed", Demoted: "demoted" });

impl Word for Class {
    fn name(self) -> &'static str {
        match self {
            Self::Ordinary => "linux",
            Self::RealTime => "linux-rt",
            Self::OutOfBand(id) => cores::by_id(id).map_or("out-of-band", |core| core.name),
        }
    }
}

/// A class as a sentence has it.
pub fn class_title(class: Class) -> &'static str {
    match class {
        Class::Ordinary => "Linux",
        Class::RealTime => "Linux real-time",
        Class::OutOfBand(id) => cores::by_id(id).map_or("out-of-band", |core| core.title),
    }
}
