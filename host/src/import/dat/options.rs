//! The options that both versions of trace.dat have.

use std::collections::BTreeMap;

use super::clock::Clock;
use super::contents::cpu_count;
use super::input::{MAX_WORD_SIZE, Reader};
use super::{Error, MAX_DESCRIPTION_SIZE, MAX_RINGS, within};
use crate::stream::Mapping;

pub const DONE: u64 = 0;
const DATE: u64 = 1;
const CPUSTAT: u64 = 2;
pub const BUFFER: u64 = 3;
const TRACECLOCK: u64 = 4;
const UNAME: u64 = 5;
const OFFSET: u64 = 7;
const CPUCOUNT: u64 = 8;
const PROCMAPS: u64 = 10;
const TIME_SHIFT: u64 = 12;
const TSC2NSEC: u64 = 14;
const LAST_BOOT_INFO: u64 = 24;

#[derive(Debug, Default)]
pub struct Options {
    pub clock: Clock,
    /// Whether the stamps count from 1970.
    pub is_dated: bool,
    /// Whether an instance kept its events across a reboot.
    pub is_from_last_boot: bool,
    /// The text of `trace_clock`.
    pub trace_clock: Option<String>,
    pub uname: Option<String>,
    pub cpus: u32,
    /// The text of `per_cpu/cpuN/stats`, by instance and CPU.
    pub stats: BTreeMap<(String, u32), String>,
    pub mappings: BTreeMap<i32, Vec<Mapping>>,
    /// The instance that the next statistics are of.
    instance: String,
    size: u64,
}

impl Options {
    /// Takes an option. One that says nothing about events is passed over.
    pub fn add(&mut self, id: u64, mut option: Reader<&[u8]>) -> Result<(), Error> {
        self.size += option.bytes.len() as u64 + 6;
        within(self.size, MAX_DESCRIPTION_SIZE, "bytes of options")?;
        let bytes = option.bytes;
        let text = || String::from_utf8_lossy(bytes).trim_end_matches('\0').to_owned();
        match id {
            DATE | OFFSET => {
                let offset =
                    c_number(&text()).ok_or(Error::Damaged("a time offset is no number"))?;
                let offset_ns = offset.wrapping_mul(if id == DATE { 1000 } else { 1 });
                self.clock.offset_ns = self.clock.offset_ns.wrapping_add(offset_ns);
                self.is_dated |= id == DATE;
            }
            CPUSTAT => self.add_stats(&text())?,
            TRACECLOCK => self.trace_clock = Some(text()),
            UNAME => self.uname = Some(text()),
            // Other recorders use this id for a list of processes.
            CPUCOUNT if bytes.len() == 4 => self.cpus = cpu_count(option.number::<4>()?)?,
            PROCMAPS => self.mappings.extend(mappings(&text())),
            TIME_SHIFT => self.clock.read_corrections(&mut option)?,
            TSC2NSEC => self.clock.read_cycles(&mut option)?,
            LAST_BOOT_INFO => self.is_from_last_boot |= !text().contains("# Current"),
            _ => {}
        }
        Ok(())
    }

    fn add_stats(&mut self, text: &str) -> Result<(), Error> {
        let (heading, stats) = text.trim_start().split_once('\n').unwrap_or_default();
        if let Some(instance) = heading.strip_prefix("Buffer: ") {
            within(instance.len() as u64, MAX_WORD_SIZE, "bytes in a name")?;
            self.instance = instance.into();
        } else if let Some(Ok(cpu)) = heading.strip_prefix("CPU: ").map(str::parse) {
            self.stats.insert((self.instance.clone(), cpu), stats.into());
            within(self.stats.len() as u64, MAX_RINGS, "rings")?;
        }
        Ok(())
    }
}

fn c_number(text: &str) -> Option<i64> {
    let text = text.trim();
    let (sign, digits) = text.strip_prefix('-').map_or((1, text), |digits| (-1, digits));
    let number =
        digits.strip_prefix("0x").map_or(digits.parse(), |hex| u64::from_str_radix(hex, 16));
    Some((number.ok()? as i64).wrapping_mul(sign))
}

/// A process's mappings. trace-cmd leaves their offsets out, so each counts from its file's first.
fn mappings(text: &str) -> Option<(i32, Vec<Mapping>)> {
    let mut lines = text.lines();
    let pid = i32::from_str_radix(lines.next()?.split(' ').next()?, 16).ok()?;
    let mut bases = BTreeMap::new();
    let mapping = |line| {
        let mut words = str::splitn(line, 3, ' ');
        let mut address = || u64::from_str_radix(words.next()?, 16).ok();
        let (start, end, path) = (address()?, address()?, words.next()?);
        let offset = start.checked_sub(*bases.entry(path).or_insert(start))?;
        Some(Mapping { start, end, offset, path: path.into() })
    };
    Some((pid, lines.filter_map(mapping).collect()))
}
