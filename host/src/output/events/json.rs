//! Events as JSON objects.

use dovetrace_shared::kernel::{Field, Record, Shape};
use serde_json::{Map, Value, json};

use super::{Printer, compiled};
use crate::import::text::pairs;
use crate::stream::{Catalog, Event, Item};

const SCHEMA: u32 = 1;

impl Printer {
    /// An event with its fields and its text.
    pub fn json(&mut self, event: &Event<'_>, catalog: &Catalog) -> Value {
        let (record, details) = (event.record, compiled(&mut self.compiled, event));
        let fields: Map<_, _> = match details.original {
            Some(original) if event.format.fields.is_empty() => {
                printed_fields(record.text(original))
            }
            _ => event
                .format
                .fields
                .iter()
                .map(|f| (f.name.clone(), value(record, f.field)))
                .collect(),
        };
        let mut object = json!({
            "schema": SCHEMA,
            "cpu": event.cpu,
            "at_ns": event.at_ns,
            "pid": record.pid(),
            "task": catalog.names.saved_task(record.pid()),
            "flags": written(|out| self.flags.write(details, event, catalog, out)),
            "event": event.format.name,
            "fields": fields,
            "text": written(|out| details.write(event, catalog, out)),
        });
        let frame = |address| written(|out| details.write_frame(address, event, catalog, out));
        let stack: Vec<_> = details.frames(event).map(frame).collect();
        if !stack.is_empty() {
            object["stack"] = stack.into();
        }
        object
    }
}

/// What [`comment`](super::comment) says of an item, as an object.
pub fn item_json(item: Item<'_>) -> Option<Value> {
    let (key, value) = match item {
        Item::Gap(gap) => {
            let lost = gap.loss.total().filter(|&count| count > 0);
            (
                "gap",
                json!({"cpu": gap.cpu, "from_ns": gap.from_ns, "to_ns": gap.to_ns, "lost": lost}),
            )
        }
        Item::Window(window) => ("window", json!(window)),
        Item::Console(at_ns, text) => ("console", json!({"at_ns": at_ns, "text": text})),
        Item::Restart => ("restart", json!({})),
        _ => return None,
    };
    Some(json!({"schema": SCHEMA, key: value}))
}

fn written(write: impl FnOnce(&mut Vec<u8>)) -> String {
    let mut text = Vec::new();
    write(&mut text);
    String::from_utf8_lossy(&text).trim().into()
}

fn value(record: Record<'_>, field: Field) -> Value {
    match field.shape {
        Shape::Number if field.signed => record.signed(field).into(),
        Shape::Number => record.unsigned(field).into(),
        Shape::Text => String::from_utf8_lossy(record.text(field)).into(),
        Shape::Array(_) => record.array(field).collect(),
    }
}

/// The `key=value` pairs of an event that is known only by its text.
fn printed_fields(text: &[u8]) -> Map<String, Value> {
    let value = |text: &str| {
        let hex = text.strip_prefix("0x").and_then(|digits| u64::from_str_radix(digits, 16).ok());
        // Digits after a zero are a hashed pointer, or octal.
        let decimal = || text.parse::<serde_json::Number>().ok().filter(|number| !number.is_f64());
        hex.map(Value::from).or_else(|| decimal().map(Value::Number)).unwrap_or_else(|| text.into())
    };
    let text = String::from_utf8_lossy(text);
    pairs(&text, |_| true).into_iter().map(|(key, text)| (key.into(), value(text))).collect()
}
