//! Events and their formats.

use dovetrace_shared::kernel::{Abi, Field, Format, FormatError, Record};
use dovetrace_shared::track::Binding;

use super::Facts;
use super::lesson::Lesson;
use crate::cores::measurements::Measurement;

/// The field that only the PREEMPT_RT kernels have that count lazy preemption.
pub const LAZY_DEPTH_FIELD: &str = "common_preempt_lazy_count";

/// One event.
#[derive(Clone, Copy, Debug)]
pub struct Event<'a> {
    /// The CPU that recorded it.
    pub cpu: u32,
    /// Its stamp, on the trace's clock.
    pub at_ns: u64,
    /// What kind it is.
    pub format: &'a EventFormat,
    /// Its bytes.
    pub record: Record<'a>,
}

impl<'a> Event<'a> {
    /// Whether Dovetail's out-of-band stage recorded it, or an NMI.
    pub fn is_out_of_band(&self, facts: &Facts) -> bool {
        let has = |flag| self.record.flags() & flag != 0;
        let is_dovetails = || facts.has_old_flags() && !self.format.text.contains(LAZY_DEPTH_FIELD);
        has(Record::OUT_OF_BAND) || (has(Record::OLD_OUT_OF_BAND) && is_dovetails())
    }

    /// A stack event's addresses, innermost first. They end at its `size`, at a zero or, in old
    /// kernels, at all ones.
    pub fn callers(&self) -> impl Iterator<Item = u64> + use<'a> {
        let Self { format, record, .. } = *self;
        let size = format.field("size").map_or(0, |size| record.unsigned(size) as usize);
        let all_ones = if record.abi.long_size == 4 { u32::MAX.into() } else { u64::MAX };
        let addresses = record.array(format.field("caller").unwrap_or_default());
        let addresses = addresses.take(if size == 0 { usize::MAX } else { size });
        addresses.take_while(move |&address| address != 0 && address != all_ones)
    }
}

/// A field of an [`EventFormat`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamedField {
    /// Its name.
    pub name: String,
    /// Its C type: an array's is that of its elements.
    pub c_type: String,
    /// How to read it.
    pub field: Field,
}

/// A kind of event.
#[derive(Clone, Debug)]
pub struct EventFormat {
    /// The id that its records start with.
    pub id: u16,
    /// Its subsystem, such as `sched`; empty if unknown.
    pub system: String,
    /// Its name, such as `sched_switch`.
    pub name: String,
    /// Its own fields, without the `common_` ones.
    pub fields: Vec<NamedField>,
    /// The kernel's `format` file for it.
    pub text: String,
    /// How the tracker reads it, if it does.
    pub binding: Option<Binding>,
    pub(super) lesson: Option<Lesson>,
    /// What another tool writes in it, if one does.
    pub(crate) measurement: Option<Box<Measurement>>,
}

impl EventFormat {
    /// Reads a `format` file.
    pub fn parse(system: &str, text: &str, abi: Abi) -> Result<Self, FormatError> {
        let format = Format::parse(text, abi)?;
        let mut fields = Vec::new();
        for declared in format.fields() {
            let declared = declared?;
            if !declared.name.starts_with("common_") {
                let (name, c_type) = (declared.name.into(), declared.c_type.into());
                fields.push(NamedField { name, c_type, field: declared.field });
            }
        }
        let measurement = Measurement::of(&format).map(Box::new);
        let binding = Binding::of(&format).or_else(|| measurement.as_ref()?.binding(text, abi));
        let (system, name, text) = (system.into(), format.name.into(), text.into());
        let parsed =
            Self { id: format.id, system, name, fields, text, binding, lesson: None, measurement };
        Ok(Self { lesson: Lesson::of(&parsed), ..parsed })
    }

    /// The field of this name.
    pub fn field(&self, name: &str) -> Option<Field> {
        self.fields.iter().find(|field| field.name == name).map(|found| found.field)
    }
}

/// A recording's formats, by id.
#[derive(Clone, Debug, Default)]
pub struct Formats(Vec<Option<Box<EventFormat>>>);

impl Formats {
    /// Adds a format, in place of any with the same id.
    pub fn insert(&mut self, format: EventFormat) {
        let id = usize::from(format.id);
        if self.0.len() <= id {
            self.0.resize(id + 1, None);
        }
        self.0[id] = Some(Box::new(format));
    }

    /// The format with this id.
    #[inline]
    pub fn get(&self, id: u16) -> Option<&EventFormat> {
        self.0.get(usize::from(id))?.as_deref()
    }

    /// All formats, by id.
    pub fn iter(&self) -> impl Iterator<Item = &EventFormat> {
        self.0.iter().flatten().map(Box::as_ref)
    }
}
