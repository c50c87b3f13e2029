//! Filters stacks, names their frames, and counts them.
//!
//! Naming is put off for as long as memory allows: a capture's names and symbols can come later
//! than the events that use them.

use std::collections::BTreeMap;

use dovetrace_shared::glob;
use rustc_hash::FxHashMap;

use super::moments::Moments;
use super::stacks::{Addresses, Occasion, Taken};
use super::{Frame, Options, Profile, Stack, Stage, trim};
use crate::analysis::timing::Programs;
use crate::stream::Catalog;

/// How many bytes the stacks that are told apart can take. Any more are counted together.
const MAX_STACK_BYTES: usize = 96 << 20;
/// What a frame takes beside its name, once it is drawn; and what a stack or a function takes.
const FRAME_BYTES: usize = 48;
const ENTRY_BYTES: usize = 192;
/// How many bytes of stacks may wait for their names.
const MAX_UNNAMED_BYTES: usize = 16 << 20;

#[derive(Default)]
pub struct Tally {
    options: Options,
    /// Counts by addresses, and by whether an out-of-band thread had the CPU.
    unnamed: FxHashMap<(Addresses, bool), u64>,
    unnamed_bytes: usize,
    /// Counts by command and frames.
    named: FxHashMap<(String, Vec<u32>), u64>,
    named_bytes: usize,
    frames: FxHashMap<Frame, u32>,
    occasions: BTreeMap<String, u64>,
    recorded: u64,
}

impl Tally {
    pub fn new(options: Options) -> Self {
        Self { options, ..Self::default() }
    }

    pub fn add(&mut self, taken: Taken, moments: Option<&Moments>, catalog: &Catalog) {
        let Taken { cpu, at_ns, addresses } = taken;
        self.recorded += 1;
        let is_late = || moments.is_some_and(|moments| moments.late.contain(cpu, at_ns));
        let is_on_cpu = self.options.cpus.is_empty() || self.options.cpus.contains(&cpu);
        if is_on_cpu && (self.options.late.is_none() || is_late()) {
            let is_out_of_band_thread =
                moments.is_some_and(|moments| moments.out_of_band.contain(cpu, at_ns));
            let bytes = ENTRY_BYTES + 8 * (addresses.kernel.len() + addresses.user.len());
            let count = self.unnamed.entry((addresses, is_out_of_band_thread)).or_default();
            self.unnamed_bytes += if *count == 0 { bytes } else { 0 };
            *count += 1;
        }
        if self.unnamed_bytes >= MAX_UNNAMED_BYTES {
            self.name_all(catalog);
        }
    }

    pub fn name_all(&mut self, catalog: &Catalog) {
        self.unnamed_bytes = 0;
        let mut unnamed: Vec<_> = self.unnamed.drain().collect();
        // Where there is no room for all, the rarest are pooled.
        unnamed.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        for ((addresses, is_out_of_band_thread), count) in unnamed {
            self.name(&addresses, is_out_of_band_thread, count, catalog);
        }
    }

    fn name(
        &mut self,
        addresses: &Addresses,
        is_out_of_band_thread: bool,
        count: u64,
        catalog: &Catalog,
    ) {
        let (pid, options) = (addresses.pid, &self.options);
        let command = catalog.names.task(pid).map_or_else(|| format!(":{pid}"), Into::into);
        let occasion = occasion_name(addresses.occasion, catalog);
        let kernel: Vec<_> =
            addresses.kernel.iter().map(|&address| kernel_frame(address, catalog)).collect();
        let is_entry = trim::interrupt_entry(&kernel).is_some();
        let is_out_of_band = match addresses.occasion {
            Occasion::Clock => is_out_of_band_thread,
            _ if is_entry => is_out_of_band_thread,
            _ => addresses.out_of_band,
        };
        let stage = if is_out_of_band { Stage::OutOfBand } else { Stage::InBand };
        if options.stage.is_none_or(|wanted| wanted == stage)
            && allows(&options.threads, &[&command, &pid.to_string()])
            && allows(&options.events, &[occasion])
            // The probe takes these unasked, and they would skew the stacks that were asked for.
            && (occasion != "late_irq" || !options.events.is_empty())
        {
            *self.occasions.entry(occasion.into()).or_default() += count;
            let mut frames = shown(kernel, addresses.occasion);
            frames.extend(user_frames(addresses, &options.programs, catalog));
            if frames.is_empty() {
                frames.push(Frame::stand_in(if is_entry { "[user]" } else { "[unknown]" }));
            }
            self.count(command, frames, count);
        }
    }

    fn count(&mut self, mut command: String, mut frames: Vec<Frame>, count: u64) {
        let known = frames.iter().map(|frame| self.frames.get(frame).copied());
        if let Some(known) = known.collect::<Option<_>>()
            && let Some(sum) = self.named.get_mut(&(command.clone(), known))
        {
            *sum += count;
            return;
        }
        if self.named_bytes >= MAX_STACK_BYTES {
            (command, frames) = ("[other]".into(), vec![Frame::stand_in("[too many stacks]")]);
        }
        let bytes = |frame: &Frame| {
            let entry = if self.frames.contains_key(frame) { 0 } else { ENTRY_BYTES };
            frame.symbol.len() + FRAME_BYTES + entry
        };
        self.named_bytes += command.len() + ENTRY_BYTES + frames.iter().map(bytes).sum::<usize>();
        let numbers = frames.into_iter().map(|frame| {
            let next = self.frames.len() as u32;
            *self.frames.entry(frame).or_insert(next)
        });
        *self.named.entry((command, numbers.collect())).or_default() += count;
    }

    pub fn finish(self, catalog: &Catalog) -> Profile {
        let mut frames: Vec<_> = self.frames.into_iter().collect();
        frames.sort_by_key(|&(_, number)| number);
        let stacks = self.named.into_iter().map(|((command, frames), samples)| Stack {
            command,
            frames,
            samples,
        });
        Profile {
            samples: self.occasions.values().sum(),
            recorded: self.recorded,
            occasions: self.occasions,
            loss: catalog.total_loss(),
            frames: frames.into_iter().map(|(frame, _)| frame).collect(),
            stacks: stacks.collect(),
        }
    }
}

fn allows(patterns: &[String], names: &[&str]) -> bool {
    let matches = |pattern: &String| {
        names.iter().any(|name| glob::matches(pattern.as_bytes(), name.as_bytes()))
    };
    patterns.is_empty() || patterns.iter().any(matches)
}

fn occasion_name(occasion: Occasion, catalog: &Catalog) -> &str {
    match occasion {
        Occasion::Clock => "sample",
        Occasion::Event(id) => catalog.formats.get(id).map_or("unknown", |format| &format.name),
        Occasion::Unknown => "unknown",
    }
}

/// A sample that fell inside a tracepoint is time spent on tracing: it stays, under one name.
fn shown(mut kernel: Vec<Frame>, occasion: Occasion) -> Vec<Frame> {
    if occasion != Occasion::Clock {
        kernel.drain(..kernel.len() - trim(&kernel).len());
    } else if let Some(inside) = trim::inside_probe(&kernel) {
        kernel.splice(..inside, [Frame::stand_in("[tracing]")]);
    }
    kernel
}

fn kernel_frame(address: u64, catalog: &Catalog) -> Frame {
    let symbol = catalog.symbols.find(address);
    Frame {
        symbol: symbol.map_or_else(|| format!("{address:#x}"), |symbol| symbol.name.into()),
        object: format!("[{}]", symbol.and_then(|symbol| symbol.module).unwrap_or("kernel")),
        // Trace text tells no lengths, and its symbols have one byte.
        size: symbol.map(|symbol| symbol.size).filter(|&size| size > 1),
    }
}

/// All code of a file that has no names counts as one function.
fn user_frames(addresses: &Addresses, programs: &Programs, catalog: &Catalog) -> Vec<Frame> {
    let frame = |(depth, &address): (usize, &u64)| {
        // Trace text names its frames itself, by symbols of one byte.
        if let Some(named) = catalog.symbols.find(address).filter(|symbol| symbol.size == 1) {
            return Frame::stand_in(named.name);
        }
        // A return address may already lie in the function after the call.
        let address = address.saturating_sub((depth > 0).into());
        match programs.symbol(addresses.pid, address, catalog) {
            Some((object, Some((symbol, size)))) => Frame { symbol, object, size: Some(size) },
            Some((object, None)) => Frame::unnamed_in(object),
            None => Frame::stand_in("[user]"),
        }
    };
    let mut frames: Vec<_> = addresses.user.iter().enumerate().map(frame).collect();
    frames.dedup_by(|outer, inner| outer == inner && outer.symbol.starts_with('['));
    frames
}
