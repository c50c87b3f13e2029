//! A file's tables for unwinding. DWARF's call frame information is evaluated by gimli.

use std::fs::File;
use std::path::Path;

use addr2line::gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, Encoding, EndianSlice, EvaluationResult,
    LittleEndian, Location, RegisterRule, UnwindContext, UnwindExpression, UnwindSection, Value,
    Vendor,
};
use object::{Object, ObjectSection, ReadCache};

use super::exidx::Exidx;
use super::registers::{Architecture, Caller, Registers};

/// The most operations of one DWARF expression, which can loop.
const MAX_OPERATIONS: u32 = 1000;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

/// A section's contents, and the address that it was linked for.
#[derive(Default)]
pub struct Section {
    pub address: u64,
    pub bytes: Vec<u8>,
}

/// The functions that a section describes, in ascending order: each one's addresses, and the offset
/// of its entry.
type Index = Vec<(std::ops::Range<u64>, usize)>;

/// All that one file has.
#[derive(Default)]
pub struct Tables {
    bases: BaseAddresses,
    eh_frame: (Section, Index),
    debug_frame: (Section, Index),
    exidx: Exidx,
}

impl Tables {
    pub fn read(path: &Path) -> Option<Self> {
        let contents = ReadCache::new(File::open(path).ok()?);
        let elf = object::File::parse(&contents).ok()?;
        let section = |name| {
            let found = elf.section_by_name(name).and_then(|it| {
                Some(Section { address: it.address(), bytes: it.uncompressed_data().ok()?.into() })
            });
            found.unwrap_or_default()
        };
        let (eh, debug) = (section(".eh_frame"), section(".debug_frame"));
        let bases = BaseAddresses::default().set_eh_frame(eh.address);
        let word = if elf.is_64() { 8 } else { 4 };
        let eh_index = index(&eh_frame(&eh, word, Vendor::Default), &bases);
        let debug_index = index(&debug_frame(&debug, word, Vendor::Default), &bases);
        let exidx = Exidx { index: section(".ARM.exidx"), table: section(".ARM.extab") };
        Some(Self { bases, eh_frame: (eh, eh_index), debug_frame: (debug, debug_index), exidx })
    }

    /// The caller of a frame at a linked address by DWARF, which is exact at every instruction.
    pub fn by_dwarf<'a>(&self, linked: u64, frame: &Registers<'a>) -> Option<Caller<'a>> {
        let architecture @ &Architecture { word, .. } = frame.architecture;
        let vendor = if architecture.is_arm64() { Vendor::AArch64 } else { Vendor::Default };
        let entry = |index: &Index| {
            let after = index.partition_point(|(range, _)| range.start <= linked);
            let (range, offset) = index.get(after.checked_sub(1)?)?;
            range.contains(&linked).then_some(*offset)
        };
        if let Some(offset) = entry(&self.eh_frame.1) {
            return self.step(&eh_frame(&self.eh_frame.0, word, vendor), offset, linked, frame);
        }
        let offset = entry(&self.debug_frame.1)?;
        self.step(&debug_frame(&self.debug_frame.0, word, vendor), offset, linked, frame)
    }

    /// The same by Arm's exception index, which holds from a function's prologue to its epilogue.
    pub fn by_exidx<'a>(&self, linked: u64, frame: &Registers<'a>) -> Option<Caller<'a>> {
        let registers = self.exidx.caller(linked, frame)?;
        Some(Caller { registers, is_interrupted: false })
    }

    fn step<'a, 's, S: UnwindSection<Bytes<'s>>>(
        &self,
        section: &S,
        offset: usize,
        linked: u64,
        frame: &Registers<'a>,
    ) -> Option<Caller<'a>> {
        let entry = section.fde_from_offset(&self.bases, offset.into(), S::cie_from_offset).ok()?;
        let mut context = UnwindContext::new();
        let row = entry.unwind_info_for_address(section, &self.bases, &mut context, linked).ok()?;
        let value_of = |it, cfa| evaluate(it, section, entry.cie().encoding(), cfa, frame);
        let cfa = match *row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                frame.get(register.0)?.checked_add_signed(offset)?
            }
            CfaRule::Expression(expression) => value_of(expression, None)?,
        };
        // A register with no rule keeps its value.
        let mut caller = *frame;
        caller.set(frame.architecture.sp, Some(cfa));
        for (register, rule) in row.registers() {
            let value = match *rule {
                RegisterRule::SameValue => continue,
                RegisterRule::Offset(offset) => frame.load(cfa.wrapping_add_signed(offset)),
                RegisterRule::ValOffset(offset) => cfa.checked_add_signed(offset),
                RegisterRule::Register(other) => frame.get(other.0),
                RegisterRule::Expression(it) => {
                    value_of(it, Some(cfa)).and_then(|at| frame.load(at))
                }
                RegisterRule::ValExpression(it) => value_of(it, Some(cfa)),
                _ => None,
            };
            caller.set(register.0, value);
        }
        caller.set(frame.architecture.pc, caller.get(entry.cie().return_address_register().0));
        Some(Caller { registers: caller, is_interrupted: entry.is_signal_trampoline() })
    }
}

fn eh_frame(section: &Section, word: u8, vendor: Vendor) -> EhFrame<Bytes<'_>> {
    let mut frames = EhFrame::new(&section.bytes, LittleEndian);
    frames.set_address_size(word);
    frames.set_vendor(vendor);
    frames
}

fn debug_frame(section: &Section, word: u8, vendor: Vendor) -> DebugFrame<Bytes<'_>> {
    let mut frames = DebugFrame::new(&section.bytes, LittleEndian);
    frames.set_address_size(word);
    frames.set_vendor(vendor);
    frames
}

/// Static programs and `.debug_frame` come with no index of their own.
fn index<'s, S: UnwindSection<Bytes<'s>>>(section: &S, bases: &BaseAddresses) -> Index {
    let (mut index, mut entries) = (Index::new(), section.entries(bases));
    while let Ok(Some(entry)) = entries.next() {
        // The linker leaves the entries of the functions that it has dropped at address 0.
        if let CieOrFde::Fde(partial) = entry
            && let Ok(entry) = partial.parse(S::cie_from_offset)
            && entry.initial_address() != 0
        {
            index.push((entry.initial_address()..entry.end_address(), entry.offset()));
        }
    }
    index.sort_by_key(|(range, _)| (range.start, range.end));
    index
}

/// The value of a DWARF expression, which starts with `cfa` on its stack.
fn evaluate<'s>(
    expression: UnwindExpression<usize>,
    section: &impl UnwindSection<Bytes<'s>>,
    encoding: Encoding,
    cfa: Option<u64>,
    frame: &Registers<'_>,
) -> Option<u64> {
    let mut evaluation = expression.get(section).ok()?.evaluation(encoding);
    evaluation.set_max_iterations(MAX_OPERATIONS);
    cfa.into_iter().for_each(|cfa| evaluation.set_initial_value(cfa));
    let mut state = evaluation.evaluate();
    loop {
        state = match state.ok()? {
            EvaluationResult::RequiresRegister { register, .. } => {
                evaluation.resume_with_register(Value::Generic(frame.get(register.0)?))
            }
            EvaluationResult::RequiresMemory { address, .. } => {
                evaluation.resume_with_memory(Value::Generic(frame.load(address)?))
            }
            EvaluationResult::Complete => break,
            _ => return None,
        };
    }
    match evaluation.as_result().first()?.location {
        Location::Address { address } => Some(address),
        _ => None,
    }
}
