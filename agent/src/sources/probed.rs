//! The probe's records, expanded into the trace records that their formats describe.

use dovetrace_shared::kernel::{Format, Record};
use dovetrace_shared::track::DEFAULT_THRESHOLD_NS;

use crate::fault::Result;
use crate::memory::{Arena, List};
use crate::probe::{Device, Event, Lateness, Mapping, Raw, Reader};
use crate::rings::{Batch, Content, Encoding, Loss, PlainWriter, Sieve, Source, common_fields};
use crate::setup::Setup;
use crate::tracefs::Tracefs;

/// What it takes of an arena.
pub const BYTES_PER_CPU: usize = size_of::<Reader>();
/// Its rings are this many times the size of a tracefs buffer, as its records are larger.
const BUFFERS: u64 = 2;

/// How to expand one kind of record.
#[derive(Clone, Copy, Default)]
struct Expansion {
    id: u16,
    flags: u8,
    size: u8,
}

/// The probe, set up for one recording.
pub struct Probed<'a> {
    device: &'a Device,
    readers: List<'a, Reader>,
    _mapping: Mapping,
    by_kind: [Expansion; u64::BITS as usize],
    fields_at: usize,
    stack: Option<StackLayout>,
    lateness: Lateness,
}

impl<'a> Probed<'a> {
    /// Hooks the events that the selection takes from the probe, not yet recording.
    pub fn open(arena: &mut Arena<'a>, setup: &'a Setup<'a>, device: &'a Device) -> Result<Self> {
        let Setup { tracefs, plan, selection, buffer_kb, .. } = setup;
        let (mut by_kind, mut kinds) = ([Expansion::default(); _], 0);
        for place in 0..selection.places() {
            let id = selection.id(place);
            if let Some(event) = selection.probed(place) {
                kinds |= 1 << event.kind;
                by_kind[event.kind as usize] =
                    Expansion { id, flags: event.flags, size: event.size() as u8 };
            } else if selection.name(place) == ("ftrace", "kernel_stack") {
                by_kind[Event::STACK_KIND as usize].id = id;
            }
        }
        let mapping = device.set_up(kinds, BUFFERS * 1024 * u64::from(*buffer_kb))?;
        let mut readers = arena.list(tracefs.cpus)?;
        // SAFETY: they are kept beside the mapping.
        unsafe { mapping.readers() }.for_each(|reader| _ = readers.push(reader));

        let thresholds = plan.watch.iter().map(|watch| &watch.rules.threshold);
        let named = thresholds.clone().flat_map(|it| &it.named_ns).map(|&(_, ns)| ns);
        let all_ns = thresholds.filter_map(|it| it.all_ns).next().unwrap_or(DEFAULT_THRESHOLD_NS);
        let lateness = Lateness::new(named.fold(all_ns, u64::min));
        device.set_late_ns(lateness.limit_ns());
        let (fields_at, stack) = (selection.common.size(), StackLayout::read(tracefs));
        Ok(Self { device, readers, _mapping: mapping, by_kind, fields_at, stack, lateness })
    }

    /// Writes a record's trace record, if it fits.
    fn expand(&mut self, raw: &Raw, writer: &mut PlainWriter<'_>) -> Option<()> {
        let expansion = self.by_kind.get(raw.kind() as usize).copied().unwrap_or_default();
        let flags = expansion.flags | self.device.flags(raw.context);
        let record = if raw.kind() == Event::STACK_KIND {
            let Some(stack) = self.stack else { return Some(()) };
            let frames = raw.words().split(|&frame| frame == 0).next().unwrap_or_default();
            let size = stack.frames_at + frames.len() * stack.long_size;
            let record = writer.push(raw.ns, size as u16)?;
            stack.write(record, frames);
            record
        } else {
            let fields = &raw.bytes()[..expansion.size.into()];
            let record = writer.push(raw.ns, (self.fields_at + fields.len()) as u16)?;
            record[..self.fields_at].fill(0);
            record[self.fields_at..].copy_from_slice(fields);
            record
        };
        // The tracepoint itself has disabled preemption once, and tracefs takes that off too.
        let depth = (raw.context as u8).saturating_sub(1).min(15);
        let common = common_fields(expansion.id, flags, depth, raw.pid());
        record[..Record::COMMON_SIZE].copy_from_slice(&common);
        if let Some(delay_ns) = Event::delay_ns(raw, flags) {
            self.lateness.add(delay_ns);
        }
        Some(())
    }
}

/// Where the kernel's format of `kernel_stack` has the count of its frames, and the frames.
#[derive(Clone, Copy, Default)]
struct StackLayout {
    count_at: usize,
    frames_at: usize,
    long_size: usize,
}

impl StackLayout {
    fn read(tracefs: &Tracefs<'_>) -> Option<Self> {
        let mut text = [0; 2048];
        let text =
            tracefs.root.text(format_args!("events/ftrace/kernel_stack/format"), &mut text)?;
        let format = Format::parse(text, tracefs.layout.abi).ok()?;
        let at = |name| Some(usize::from(format.field(name)?.offset));
        let long_size = tracefs.layout.abi.long_size.into();
        Some(Self { count_at: at("size")?, frames_at: at("caller")?, long_size })
    }

    fn write(self, record: &mut [u8], frames: &[u64]) {
        record.fill(0);
        record[self.count_at..][..4].copy_from_slice(&(frames.len() as u32).to_ne_bytes());
        let callers = record[self.frames_at..].chunks_exact_mut(self.long_size);
        for (caller, &frame) in callers.zip(frames) {
            match self.long_size {
                4 => caller.copy_from_slice(&(frame as u32).to_ne_bytes()),
                _ => caller.copy_from_slice(&frame.to_ne_bytes()),
            }
        }
    }
}

impl Source for Probed<'_> {
    fn content(&self) -> Content {
        Content { encoding: Encoding::Plain, sieve: Sieve::EVENTS, is_bulk: true }
    }

    fn serves(&self, cpu: u32) -> bool {
        (cpu as usize) < self.readers.len()
    }

    fn switch(&mut self, on: bool) -> Result<()> {
        self.device.switch(on)
    }

    fn read(&mut self, cpu: u32, room: &mut [u8]) -> Option<Batch> {
        let cpu = cpu as usize;
        let mut lost = u64::from(self.readers[cpu].skip_lost());
        let mut writer = PlainWriter::new(room);
        while let Some(raw) = self.readers[cpu].peek() {
            // A stack is of no use without the event before it.
            if lost > 0 && raw.kind() == Event::STACK_KIND && writer.written().is_none() {
                lost += 1;
            } else if self.expand(&raw, &mut writer).is_none() {
                break;
            }
            self.readers[cpu].advance(&raw);
        }
        let (written, loss) = (writer.written(), Loss { kernel: lost, ..Loss::default() });
        // With nothing written, the writer may have overtaken the reader just now.
        let is_dry = written.is_none() && lost == 0 && self.readers[cpu].is_at_end();
        let (stamp, length) = written.unwrap_or_default();
        (!is_dry).then_some(Batch { stamp, records: 0..length, loss })
    }

    fn end_round(&mut self) {
        self.device.set_late_ns(self.lateness.limit_ns());
    }

    fn last_loss(&mut self, cpu: u32) -> Loss {
        Loss { kernel: self.readers[cpu as usize].skip_lost().into(), ..Loss::default() }
    }
}
