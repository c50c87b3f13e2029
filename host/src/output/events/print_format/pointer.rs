//! The kernel's `%p` extensions: symbols, and what a pointer into the record points to.

use std::io::Write;
use std::net::{Ipv4Addr, Ipv6Addr};

use dovetrace_shared::kernel::Abi;

use super::bytes::write_hex;
use crate::stream::Catalog;

/// Writes the name of the symbol that `address` lies in, or else the address.
pub fn write_symbol(address: u64, has_offset: bool, catalog: &Catalog, out: &mut Vec<u8>) {
    let Some(symbol) = catalog.symbols.find(address) else {
        return drop(write!(out, "{address:#x}"));
    };
    out.extend_from_slice(symbol.name.as_bytes());
    if has_offset {
        let _ = write!(out, "+{:#x}/{:#x}", address - symbol.address, symbol.size);
    }
    if let Some(module) = symbol.module {
        let _ = write!(out, " [{module}]");
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pointee {
    Ipv4,
    Ipv6 {
        is_short: bool,
    },
    Socket {
        has_port: bool,
    },
    Mac,
    Uuid,
    /// As many bytes as the column is wide.
    Hex {
        separator: &'static str,
    },
}

impl Pointee {
    pub fn named(letters: &[u8]) -> Option<Self> {
        Some(match letters {
            b"I4" => Self::Ipv4,
            b"I6" | b"I6c" => Self::Ipv6 { is_short: letters == b"I6c" },
            b"ISc" | b"ISpc" | b"IScp" => Self::Socket { has_port: letters.contains(&b'p') },
            b"M" => Self::Mac,
            b"U" | b"Ub" => Self::Uuid,
            b"h" => Self::Hex { separator: " " },
            b"hC" => Self::Hex { separator: ":" },
            b"hD" => Self::Hex { separator: "-" },
            b"hN" => Self::Hex { separator: "" },
            _ => return None,
        })
    }

    pub fn write(self, bytes: &[u8], width: usize, abi: Abi, out: &mut Vec<u8>) {
        match self {
            Self::Ipv4 => drop(write!(out, "{}", Ipv4Addr::from(part::<4>(bytes, 0)))),
            Self::Ipv6 { is_short: true } => {
                drop(write!(out, "{}", Ipv6Addr::from(part::<16>(bytes, 0))))
            }
            Self::Ipv6 { is_short: false } => write_groups(bytes, &[2; 8], b':', out),
            Self::Socket { has_port } => write_socket(bytes, has_port, abi, out),
            Self::Mac => write_hex(bytes, 6, ":", out),
            Self::Uuid => write_groups(bytes, &[4, 2, 2, 2, 6], b'-', out),
            Self::Hex { separator } => write_hex(bytes, width.min(64), separator, out),
        }
    }
}

fn part<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    bytes.get(at..).and_then(<[u8]>::first_chunk).copied().unwrap_or([0; N])
}

fn write_groups(mut bytes: &[u8], sizes: &[usize], separator: u8, out: &mut Vec<u8>) {
    for &size in sizes {
        write_hex(bytes.split_off(..size).unwrap_or_default(), size, "", out);
        out.push(separator);
    }
    out.pop();
}

fn write_socket(bytes: &[u8], has_port: bool, abi: Abi, out: &mut Vec<u8>) {
    const AF_INET: u64 = 2;
    const AF_INET6: u64 = 10;
    let port = u16::from_be_bytes(part(bytes, 2));
    let (v4, v6) = (Ipv4Addr::from(part::<4>(bytes, 4)), Ipv6Addr::from(part::<16>(bytes, 8)));
    let _ = match (abi.unsigned(&part::<2>(bytes, 0)), has_port) {
        (AF_INET, true) => write!(out, "{v4}:{port}"),
        (AF_INET, false) => write!(out, "{v4}"),
        (AF_INET6, true) => write!(out, "[{v6}]:{port}"),
        (AF_INET6, false) => write!(out, "{v6}"),
        _ => write!(out, "(einval)"),
    };
}
