//! The user's registers and stack at each mode switch, for the host to unwind.
//!
//! perf copies them at the core's event that fires once the thread is in-band. Each copy becomes a
//! `stack_copy` event with the id of its stack, and only a stack that is new is kept for the link.
//! While its buffer is full the kernel copies nothing, which bounds the cost of a storm. A mode
//! switch that has no copy is counted all the same, so that is no loss of events.

mod code;
mod sample;
mod store;

use code::{Code, PROCESSES};
use sample::{Registers, SAMPLE_TYPE, STACK_BYTES, Sample};
use store::Slot;
pub use store::{COPY_BYTES, SLOTS, StackCopies};

use super::perf::{Attributes, Buffer, RECORD_SAMPLE, is_before};
use crate::fault::{Result, fault};
use crate::memory::{Arena, List};
use crate::probe::STACK_COPY_ID;
use crate::rings::{Batch, Content, Encoding, PlainWriter, Sieve, Source, common_fields};
use crate::setup::Setup;
use crate::tracefs::selection::read_id;

/// `PERF_TYPE_TRACEPOINT`.
const TYPE_TRACEPOINT: u32 = 2;
/// The bounds of one CPU's sample buffer, in KiB. Between them it is half the size of the trace
/// buffer, which by default makes room for 63 samples.
const BUFFER_KB: (u32, u32) = (64, 16 << 10);
/// What it takes of an arena.
pub const BYTES: usize = StackCopies::BYTES + PROCESSES * size_of::<Code>();
pub const BYTES_PER_CPU: usize = size_of::<Option<Buffer>>();

/// The source of `stack_copy` events.
pub struct StackCopier<'a> {
    /// The stacks that they refer to.
    pub copies: StackCopies<'a>,
    setup: &'a Setup<'a>,
    buffers: List<'a, Option<Buffer>>,
    registers: Registers,
    processes: &'a mut [Code],
}

impl<'a> StackCopier<'a> {
    /// Enables the perf events at once, and leaves them on: switching them interrupts each CPU.
    pub fn open(arena: &mut Arena<'a>, setup: &'a Setup<'a>) -> Result<Self> {
        const PURPOSE: &str = "copy the user's stack at mode switches";
        let (tracefs, (system, event)) = (setup.tracefs, setup.tracefs.in_band_event());
        let registers = Registers::of_kernel(tracefs.layout.abi.long_size);
        let Some((registers, id)) = registers.zip(read_id(tracefs, system, event)) else {
            return Err(fault!("cannot {PURPOSE}: that needs x86 or Arm, and {event}"));
        };
        let attributes = Attributes {
            kind: TYPE_TRACEPOINT,
            config: id.into(),
            sample_period: 1,
            sample_type: SAMPLE_TYPE,
            sample_regs_user: registers.mask,
            sample_stack_user: STACK_BYTES,
            ..Attributes::default()
        };
        let bytes = 1024 << (setup.buffer_kb / 2).clamp(BUFFER_KB.0, BUFFER_KB.1).ilog2();
        let mut buffers = arena.list(tracefs.cpus)?;
        for cpu in 0..tracefs.cpus as u32 {
            buffers.push(Buffer::open(cpu, &attributes, bytes, PURPOSE)?);
        }
        let (copies, processes) = (StackCopies::new(arena)?, arena.defaults(PROCESSES)?);
        Ok(Self { copies, setup, buffers, registers, processes })
    }
}

/// The id of a sample's stack, if that is in `copies` or there is room for it.
fn identify(
    sample: &Sample<'_>,
    processes: &mut [Code],
    copies: StackCopies<'_>,
    is_wanted: bool,
) -> Option<u64> {
    let ((process, thread), at_ns, top) = (sample.task(), sample.at_ns(), sample.top());
    // The process's own entry, or else the one that was read longest ago.
    let code =
        processes.iter_mut().min_by_key(|it| it.read_ns * u64::from(it.process != process))?;
    if code.process != process {
        code.read(process, thread);
    }
    loop {
        let id = sample.id(code);
        if copies.touch(id, at_ns) {
            return Some(id);
        }
        let index = copies.vacancy(top, at_ns)?;
        // A new stack may lead through a library that was loaded since the mappings were read.
        if code.read_ns < at_ns {
            code.read(process, thread);
            code.read_ns = code.read_ns.max(at_ns);
            continue;
        }
        let (mut body, mappings) = ([0; COPY_BYTES], code.checksum());
        let length = sample.write(id, code, &mut body)?;
        let slot = Slot { id, top, seen_ns: at_ns, thread, mappings, is_wanted, ..Slot::default() };
        copies.fill(index, slot, &body[..length]);
        return Some(id);
    }
}

impl Source for StackCopier<'_> {
    fn content(&self) -> Content {
        Content { encoding: Encoding::Plain, sieve: Sieve::STACKS, is_bulk: false }
    }

    fn serves(&self, cpu: u32) -> bool {
        self.buffers[cpu as usize].is_some()
    }

    fn switch(&mut self, on: bool) -> Result<()> {
        // What came before the start is no part of the recording.
        self.buffers.iter().flatten().filter(|_| on).for_each(|it| it.release(it.unread().1));
        Ok(())
    }

    fn read(&mut self, cpu: u32, room: &mut [u8]) -> Option<Batch> {
        let buffer = self.buffers[cpu as usize].as_ref()?;
        let (common, is_stream) = (self.setup.selection.common, self.setup.plan.watch.is_none());
        let (mut writer, (mut position, head)) = (PlainWriter::new(room), buffer.unread());
        while is_before(position, head) {
            let (kind, next) = buffer.header(position);
            let sample = Sample { buffer, position, registers: self.registers };
            if kind == RECORD_SAMPLE
                && sample.is_users()
                && let Some(id) = identify(&sample, self.processes, self.copies, is_stream)
            {
                let Some(record) = writer.push(sample.at_ns(), common.size() as u16 + 8) else {
                    break;
                };
                let (start, field) = record.split_at_mut(common.size());
                start.fill(0);
                let head = common_fields(STACK_COPY_ID, 0, 0, sample.task().1);
                start[..head.len()].copy_from_slice(&head);
                field.copy_from_slice(&id.to_ne_bytes());
            }
            position = next;
        }
        buffer.release(position);
        let (stamp, length) = writer.written()?;
        Some(Batch { stamp, records: 0..length, ..Batch::default() })
    }
}
