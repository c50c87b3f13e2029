//! Expressions that give text, most of them by one of the kernel's `__print_` helpers.

use std::io::Write;

use dovetrace_shared::kernel::{Field, Record};

use super::number::Number;
use crate::stream::Catalog;

/// Values or masks, and their names.
pub type Table = Vec<(u64, Vec<u8>)>;

#[derive(Debug)]
pub enum Bytes {
    Literal(Vec<u8>),
    Field(Field),
    /// A constant string in the kernel, by its address.
    Pointed(Number),
    Choice(Number, Box<[Bytes; 2]>),
    /// The mask is that of the type in which the kernel looks the value up.
    Symbolic {
        value: Number,
        mask: u64,
        table: Table,
    },
    Flags {
        value: Number,
        mask: u64,
        separator: Vec<u8>,
        table: Table,
    },
    Hex {
        field: Field,
        length: Number,
        separator: &'static str,
    },
    Array {
        field: Field,
        count: Number,
        size: Number,
    },
    Bitmask(Field),
    /// Cobalt's `struct sched_param_ex`.
    SchedParams {
        policy: Number,
        field: Field,
    },
}

impl Bytes {
    pub fn write(&self, record: Record<'_>, catalog: &Catalog, out: &mut Vec<u8>) {
        match self {
            Self::Literal(text) => out.extend_from_slice(text),
            Self::Field(field) => out.extend_from_slice(record.text(*field)),
            Self::Pointed(address) => write_pointed(address.value(record) as u64, catalog, out),
            Self::Choice(test, both) => {
                both[usize::from(test.value(record) == 0)].write(record, catalog, out)
            }
            Self::Symbolic { value, mask, table } => {
                let value = value.value(record) as u64 & mask;
                match table.iter().find(|row| row.0 & mask == value) {
                    Some((_, name)) => out.extend_from_slice(name),
                    None => drop(write!(out, "{value:#x}")),
                }
            }
            Self::Flags { value, mask, separator, table } => {
                write_flags(value.value(record) as u64 & mask, separator, table, out);
            }
            Self::Hex { field, length, separator } => {
                write_hex(record.field(*field), length.value(record) as usize, separator, out);
            }
            Self::Array { field, count, size } => {
                let items =
                    record.field(*field).chunks_exact(size.value(record).clamp(1, 8) as usize);
                let items = items
                    .take(count.value(record) as usize)
                    .map(|item| format!("{:#x}", record.abi.unsigned(item)));
                let _ = write!(out, "{{{}}}", items.collect::<Vec<_>>().join(","));
            }
            Self::Bitmask(field) => write_bitmask(record, *field, out),
            Self::SchedParams { policy, field } => {
                write_sched_params(policy.value(record), record, *field, out)
            }
        }
    }
}

fn write_pointed(address: u64, catalog: &Catalog, out: &mut Vec<u8>) {
    match catalog.strings.get(&address) {
        Some(text) => out.extend_from_slice(text.as_bytes()),
        None if address == 0 => out.extend_from_slice(b"(null)"),
        None => drop(write!(out, "{address:#x}")),
    }
}

fn write_flags(mut value: u64, separator: &[u8], table: &Table, out: &mut Vec<u8>) {
    let (mut before, limit): (&[u8], _) = (b"", out.len() + super::MAX_OUTPUT);
    for (mask, name) in table {
        if value != 0 && value & mask == *mask && out.len() < limit {
            value &= !mask;
            out.extend_from_slice(std::mem::replace(&mut before, separator));
            out.extend_from_slice(name);
        }
    }
    if value != 0 {
        out.extend_from_slice(before);
        let _ = write!(out, "{value:#x}");
    }
}

pub fn write_hex(bytes: &[u8], length: usize, separator: &str, out: &mut Vec<u8>) {
    for (index, byte) in bytes.iter().take(length).enumerate() {
        let _ = write!(out, "{}{byte:02x}", if index == 0 { "" } else { separator });
    }
}

/// Longs, lowest first, printed 32 bits at a time from the top.
fn write_bitmask(record: Record<'_>, field: Field, out: &mut Vec<u8>) {
    let size = usize::from(record.abi.long_size.clamp(4, 8));
    let halves = |long: u64| [long >> 32, long & 0xffff_ffff].into_iter().skip(2 - size / 4);
    let longs = record.field(field).chunks_exact(size).rev().map(|long| record.abi.unsigned(long));
    let words: Vec<_> = longs.flat_map(halves).map(|word| format!("{word:08x}")).collect();
    out.extend_from_slice(words.join(",").as_bytes());
}

/// The structure is laid out as in Xenomai 3.3. In earlier releases only the priority lies alike.
fn write_sched_params(policy: i64, record: Record<'_>, field: Field, out: &mut Vec<u8>) {
    const NORMAL: i64 = 0;
    const SPORADIC: i64 = 10;
    const TP: i64 = 11;
    const QUOTA: i64 = 12;
    let bytes = record.field(field);
    let number =
        |at: usize, size: usize| record.abi.unsigned(bytes.get(at..at + size).unwrap_or_default());
    let int = |at| number(at, 4) as i32;
    let time = |at| format!("({}.{:09})", number(at, 8), number(at + 8, 8));
    let more = match policy {
        NORMAL => return,
        _ if bytes.len() != 56 => String::new(),
        QUOTA => format!(", group={}", int(8)),
        TP => format!(", partition={}", int(8)),
        SPORADIC => format!(
            ", low_priority={}, budget={}, period={}, maxrepl={}",
            int(8),
            time(32),
            time(16),
            int(48)
        ),
        _ => String::new(),
    };
    let _ = write!(out, "priority={}{more}", int(0));
}
