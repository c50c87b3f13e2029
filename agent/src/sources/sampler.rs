//! Samples each CPU's stack with `perf_event_open`.
//!
//! The timer is an in-band one. A sample that falls due out-of-band is taken afterwards, in Linux.

use dovetrace_shared::kernel::Record;
use dovetrace_shared::wire::SAMPLE_ID;

use super::perf::{self, Attributes, DISABLED, RECORD_SAMPLE, is_before};
use crate::fault::{Context, Result};
use crate::memory::{Arena, List};
use crate::rings::{Batch, Content, Encoding, Loss, PlainWriter, Sieve, Source, common_fields};
use crate::system::clock::SECOND;

/// Where the frames start in a record that has the [`SAMPLE_ID`].
const FRAMES_AT: usize = 16;
/// The most frames in a sample.
const MAX_FRAMES: usize = 127;
/// The kernel's buffer for one CPU's samples: a power of two.
const BUFFER_BYTES: usize = 256 << 10;
/// The longest sample in it, with a stack as deep as the kernel takes by default.
const LONGEST: u32 = 2 << 10;
/// What the sampler takes of an arena.
pub const BYTES_PER_CPU: usize = size_of::<Option<Buffer>>();

// From include/uapi/linux/perf_event.h.
const TYPE_SOFTWARE: u32 = 1;
const SAMPLE_TID_TIME_CALLCHAIN: u64 = 1 << 1 | 1 << 2 | 1 << 5;
const RECORD_LOST: u32 = 2;
const RECORD_THROTTLE: u32 = 5;
const CONTEXT_USER: u64 = -512_i64 as u64;
const CONTEXT_MAX: u64 = -4095_i64 as u64;

/// A sample's kernel frames and its user frames.
pub fn sampled_frames(
    record: Record<'_>,
) -> (impl Iterator<Item = u64>, impl Iterator<Item = u64>) {
    let (head, frames) = record.bytes.split_at_checked(FRAMES_AT).unwrap_or_default();
    let kernel = record.abi.unsigned(head.get(8..12).unwrap_or_default()) as usize;
    let frames = frames.chunks_exact(8).map(move |frame| record.abi.unsigned(frame));
    (frames.clone().take(kernel), frames.skip(kernel))
}

/// One CPU's perf event and its buffer.
struct Buffer {
    samples: perf::Buffer,
    lost: u64,
    /// Where the buffer was full. The kernel says what it lost only when it next writes.
    full_at: Option<u64>,
    was_throttled: bool,
}

impl Buffer {
    /// Sets the event up, disabled, unless the CPU is offline.
    fn open(cpu: u32, hz: u32) -> Result<Option<Self>> {
        // A `config` of 0 is the CPU's clock.
        let attributes = Attributes {
            kind: TYPE_SOFTWARE,
            sample_period: SECOND / u64::from(hz),
            sample_type: SAMPLE_TID_TIME_CALLCHAIN,
            flags: DISABLED,
            ..Attributes::default()
        };
        let samples = perf::Buffer::open(cpu, &attributes, BUFFER_BYTES, "sample stacks")?;
        Ok(samples.map(|samples| Self { samples, lost: 0, full_at: None, was_throttled: false }))
    }

    /// Moves samples into `room` while they fit.
    fn read(&mut self, room: &mut [u8]) -> Option<Batch> {
        let (samples, (mut tail, head)) = (&self.samples, self.samples.unread());
        let is_full = head.wrapping_sub(tail) as u32 > BUFFER_BYTES as u32 - LONGEST;
        self.full_at = is_full.then_some(head).or(self.full_at.filter(|&at| at == head));
        let mut writer = PlainWriter::new(room);
        while is_before(tail, head) {
            let (kind, next) = samples.header(tail);
            match kind {
                RECORD_SAMPLE => {
                    let [_, _, _, _, pid @ ..] = samples.word(tail, 1).to_ne_bytes();
                    let chain =
                        (0..samples.word(tail, 3) as usize).map(|at| samples.word(tail, 4 + at));
                    if write_sample(&mut writer, samples.word(tail, 2), pid, chain).is_none() {
                        break;
                    }
                }
                // A loss belongs before a batch.
                RECORD_LOST if writer.written().is_some() => break,
                RECORD_LOST => self.lost += samples.word(tail, 2),
                RECORD_THROTTLE if !core::mem::replace(&mut self.was_throttled, true) => {
                    defmt::warn!(
                        "the kernel takes fewer samples than asked: lower the rate, or raise \
                         kernel.perf_event_max_sample_rate"
                    );
                }
                _ => {}
            }
            tail = next;
        }
        samples.release(tail);
        let (stamp, length) = writer.written()?;
        Some(Batch { stamp, records: 0..length, loss: self.take_loss() })
    }

    fn take_loss(&mut self) -> Loss {
        Loss { kernel: core::mem::take(&mut self.lost), ..Loss::default() }
    }
}

/// Writes a record with the [`SAMPLE_ID`], if it fits.
fn write_sample(
    writer: &mut PlainWriter<'_>,
    at_ns: u64,
    pid: [u8; 4],
    chain: impl Iterator<Item = u64> + Clone,
) -> Option<()> {
    let is_frame = |&address: &u64| address < CONTEXT_MAX;
    let kernel = chain.clone().take_while(|&mark| mark != CONTEXT_USER).filter(is_frame);
    let frames = chain.filter(is_frame).take(MAX_FRAMES);
    let record = writer.push(at_ns, (FRAMES_AT + 8 * frames.clone().count()) as u16)?;
    let (head, rest) = record.split_at_mut(FRAMES_AT);
    let (common, counts) = head.split_at_mut(Record::COMMON_SIZE);
    let kernel = kernel.take(MAX_FRAMES).count() as u32;
    common.copy_from_slice(&common_fields(SAMPLE_ID, 0, 0, u32::from_ne_bytes(pid)));
    counts.copy_from_slice([kernel.to_ne_bytes(), [0; 4]].as_flattened());
    let places = rest.as_chunks_mut().0.iter_mut();
    places.zip(frames).for_each(|(place, address)| *place = address.to_ne_bytes());
    Some(())
}

/// The perf events, by CPU.
pub struct Sampler<'a>(List<'a, Option<Buffer>>);

impl<'a> Sampler<'a> {
    /// Prepares to sample each CPU that is online.
    pub fn open(arena: &mut Arena<'a>, cpus: usize, hz: u32) -> Result<Self> {
        let mut buffers = arena.list(cpus)?;
        for cpu in 0..cpus as u32 {
            buffers.push(Buffer::open(cpu, hz)?);
        }
        Ok(Self(buffers))
    }
}

impl Source for Sampler<'_> {
    fn content(&self) -> Content {
        Content { encoding: Encoding::Plain, sieve: Sieve::EVENTS, is_bulk: false }
    }

    fn serves(&self, cpu: u32) -> bool {
        self.0[cpu as usize].is_some()
    }

    fn switch(&mut self, on: bool) -> Result<()> {
        let switched = self.0.iter().flatten().try_for_each(|buffer| buffer.samples.switch(on));
        switched.cannot(format_args!("start or stop sampling"))
    }

    fn read(&mut self, cpu: u32, room: &mut [u8]) -> Option<Batch> {
        self.0[cpu as usize].as_mut()?.read(room)
    }

    fn last_loss(&mut self, cpu: u32) -> Loss {
        let Some(buffer) = &mut self.0[cpu as usize] else { return Loss::default() };
        Loss { uncounted: buffer.full_at.take().is_some(), ..buffer.take_loss() }
    }
}

#[cfg(test)]
mod tests {
    use dovetrace_shared::kernel::Abi;

    use super::*;

    #[test]
    fn a_sample_keeps_its_thread_and_its_kernel_and_user_frames_apart() {
        let mut room = [0xff; 64];
        let mut writer = PlainWriter::new(&mut room);
        let chain = [-128_i64 as u64, 1, 2, CONTEXT_USER, 3].into_iter();
        assert!(write_sample(&mut writer, 5, 7_i32.to_ne_bytes(), chain.clone()).is_some());
        assert!(write_sample(&mut writer, 6, [0; 4], chain).is_none());
        let (stamp, length) = writer.written().unwrap();
        let record = Record { bytes: &room[length - 40..length], abi: Abi::LITTLE_64 };
        let (kernel, user) = sampled_frames(record);
        assert_eq!((stamp, record.id(), record.pid()), (5, SAMPLE_ID, 7));
        assert_eq!((kernel.collect(), user.collect()), (vec![1, 2], vec![3]));
    }
}
