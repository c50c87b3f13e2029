//! The agent's side of the kernel module in `agent/probe`, whose `layout.h` this follows.

mod device;
mod events;
mod lateness;
mod ring;

pub use device::{Device, Mapping};
pub use events::{
    Common, Event, FormatText, LATE_IRQ_ID, MARK, MARK_ID, STACK_COPY, STACK_COPY_ID,
};
pub use lateness::Lateness;
pub use ring::{Raw, Reader};
