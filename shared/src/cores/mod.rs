//! All that is known of each core.

pub mod cobalt;

use crate::kernel::Record;
use crate::track::Memory;
use crate::track::engine::Engine;
use crate::track::findings::{CoreId, Observer};
pub use crate::v1::Binding;

/// What people call a core.
#[derive(Debug)]
pub struct Core {
    /// Its name in JSON.
    pub name: &'static str,
    /// Its name in a sentence.
    pub title: &'static str,
}

/// The core with this number, if this release knows it.
pub fn by_id(id: CoreId) -> Option<&'static Core> {
    (id == cobalt::ID).then_some(&Core { name: "cobalt", title: "Cobalt" })
}

/// Gives an engine its next event, with the binding of its format if that has one.
pub fn feed<M: Memory>(
    engine: &mut Engine<M>,
    (cpu, at_ns): (u32, u64),
    binding: Option<&Binding>,
    record: Record<'_>,
    observer: &mut dyn Observer,
) {
    match binding {
        Some(binding) => {
            if binding.shows_ipipe() {
                engine.0.assume_ipipe();
            }
            engine.0.event(cpu, at_ns, binding, record, &mut crate::track::engine::FromV1(observer))
        }
        None => _ = engine.0.other_event(cpu, at_ns),
    }
}
