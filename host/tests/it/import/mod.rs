//! Reading trace.dat files and trace text.

mod damage;
mod dat;
mod limits;
mod packed;
pub mod text;
mod writer;

use std::process::Command;

use dovetrace::import;
use dovetrace::output::events::Printer;
use dovetrace::stream::{Catalog, Consumer, Event, Flow, Gap, Item};
use serde_json::Value;

use crate::program::{data, succeed};

/// All that a stream held.
#[derive(Default)]
pub struct Stream {
    /// Each as `print --format json` has it.
    pub events: Vec<Value>,
    pub lines: Vec<String>,
    /// Each with the number of events before it.
    pub gaps: Vec<(usize, Gap)>,
    pub restarts: usize,
    pub catalog: Catalog,
    printer: Printer,
}

impl Consumer for Stream {
    fn event(&mut self, event: &Event<'_>, catalog: &Catalog) -> Flow {
        self.events.push(self.printer.json(event, catalog));
        self.lines.push(self.printer.line(event, catalog));
        Flow::Continue(())
    }

    fn item(&mut self, item: Item<'_>, _catalog: &Catalog) -> Flow {
        match item {
            Item::Gap(gap) => self.gaps.push((self.events.len(), *gap)),
            Item::Restart => self.restarts += 1,
            _ => {}
        }
        Flow::Continue(())
    }
}

impl Stream {
    pub fn try_of(bytes: impl AsRef<[u8]>) -> Result<Self, import::Error> {
        let mut stream = Self::default();
        stream.catalog = import::read_stream(&mut bytes.as_ref(), &mut stream)?;
        Ok(stream)
    }

    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self::try_of(bytes).unwrap()
    }

    /// Each event's CPU, stamp and name.
    pub fn outline(&self) -> Vec<(u64, u64, &str)> {
        let number = |event: &Value, key| event[key].as_u64().unwrap();
        let events = self.events.iter();
        events
            .map(|e| (number(e, "cpu"), number(e, "at_ns"), e["event"].as_str().unwrap()))
            .collect()
    }

    pub fn warnings(&self) -> String {
        self.catalog.warnings.join("\n")
    }
}

pub fn recording(name: &str) -> Vec<u8> {
    std::fs::read(data(&format!("{name}.dat"))).unwrap()
}

/// What the kernel itself printed for a recording.
pub fn kernel_text(name: &str) -> String {
    let file = std::fs::File::open(data(&format!("{name}.txt.zst"))).unwrap();
    String::from_utf8(zstd::decode_all(file).unwrap()).unwrap()
}

/// What `trace-cmd report FLAGS` prints for a trace.dat.
fn trace_cmd_report(bytes: &[u8], flags: &[&str]) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    succeed(Command::new("trace-cmd").arg("report").args(flags).arg("-i").arg(file.path()))
}
