//! The recordings that the host's tests use.

use std::path::Path;

use dovetrace::stream::{Catalog, Consumer, Event, Flow};

/// A whole recording in memory.
#[derive(Default)]
pub struct Recording {
    /// What its events refer to.
    pub catalog: Catalog,
    /// Each event's CPU, stamp and record.
    pub events: Vec<(u32, u64, Vec<u8>)>,
}

impl Recording {
    /// Reads `host/tests/data/NAME.dat`.
    pub fn read(name: &str) -> Self {
        let data = Path::new(env!("CARGO_MANIFEST_DIR")).join("../host/tests/data");
        let mut recording = Self::default();
        let catalog =
            dovetrace::import::read(&data.join(name).with_extension("dat"), &mut recording);
        Self { catalog: catalog.unwrap(), ..recording }
    }
}

impl Consumer for Recording {
    fn event(&mut self, event: &Event<'_>, _: &Catalog) -> Flow {
        self.events.push((event.cpu, event.at_ns, event.record.bytes.into()));
        Flow::Continue(())
    }
}
