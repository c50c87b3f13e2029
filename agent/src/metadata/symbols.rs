//! Finds the symbols of a batch of addresses in one pass over `kallsyms`, a little at a time.

use core::ops::ControlFlow;

use dovetrace_shared::wire::Message;

use crate::fault::Result;
use crate::memory::{Arena, List};
use crate::recording::Set;
use crate::system::file::{Folder, Lines};
use crate::system::text::leading_number;
use crate::tracefs::Tracefs;

/// The most addresses in one pass.
const BATCH: usize = 1024;
/// The bytes read in one step.
const CHUNK: usize = 32 << 10;
/// An address further past a symbol lies in none, but in memory that was allocated.
const MAX_SYMBOL_SIZE: u64 = 1 << 20;

/// What is known of the symbols from the address before this one up to the address after it.
struct Candidate {
    address: u64,
    /// The last symbol that starts after the address before, and not after this one.
    start: u64,
    /// Its name, and after a tab its module in brackets.
    text: heapless::Vec<u8, 104>,
    /// The first symbol that starts after this address, and not after the next.
    end: u64,
}

/// A search.
pub struct Search<'a> {
    candidates: List<'a, Candidate>,
    lines: Option<Lines>,
    chunk: &'a mut [u8],
}

impl<'a> Search<'a> {
    /// The most that it takes of an arena.
    pub const BYTES: usize = BATCH * size_of::<Candidate>() + CHUNK;

    /// A search that is not running.
    pub fn new(arena: &mut Arena<'a>) -> Result<Self> {
        Ok(Self { candidates: arena.list(BATCH)?, lines: None, chunk: arena.bytes(CHUNK)? })
    }

    /// Whether a pass is under way.
    pub fn is_running(&self) -> bool {
        self.lines.is_some()
    }

    /// Gives the pass up.
    pub fn abandon(&mut self) {
        self.lines = None;
    }

    /// Starts a pass for the next of the wanted addresses, if there are any.
    pub fn begin(&mut self, tracefs: &Tracefs<'_>, wanted: &mut Set<'_>) {
        self.choose(core::iter::from_fn(|| wanted.pop()));
        let (folder, path) =
            if tracefs.live { (&Folder::CURRENT, "/proc/") } else { (&tracefs.root, "") };
        if !self.candidates.is_empty() {
            self.lines = Lines::open(folder, format_args!("{path}kallsyms")).ok();
        }
    }

    fn choose(&mut self, addresses: impl Iterator<Item = u64>) {
        let mut sorted = heapless::Vec::<u64, BATCH>::new();
        for address in addresses.take(BATCH) {
            let _ = sorted.insert(sorted.partition_point(|&before| before < address), address);
        }
        self.candidates.clear();
        for &address in &sorted {
            self.candidates.push(Candidate {
                address,
                start: 0,
                text: heapless::Vec::new(),
                end: u64::MAX,
            });
        }
    }

    /// Reads on, and breaks at the file's end.
    pub fn advance(&mut self) -> ControlFlow<()> {
        let Some(lines) = self.lines.as_mut().and_then(|lines| lines.next(self.chunk)) else {
            self.lines = None;
            return ControlFlow::Break(());
        };
        read_lines(&mut self.candidates, lines);
        ControlFlow::Continue(())
    }

    /// The symbols that a finished pass has found.
    pub fn found(&self) -> impl Iterator<Item = Message<'_>> {
        self.candidates.iter().enumerate().filter_map(|(index, candidate)| {
            let Candidate { address, start, ref text, .. } = *candidate;
            (start != 0 && address - start < MAX_SYMBOL_SIZE).then_some(())?;
            let mut ends = self.candidates[index..].iter().map(|later| later.end);
            let end = ends.find(|&end| end != u64::MAX).unwrap_or(address.saturating_add(1));
            let mut words = text.split(u8::is_ascii_whitespace);
            let (name, module) = (words.next()?, words.next().unwrap_or_default());
            let module = module.strip_prefix(b"[").unwrap_or(module);
            let module = module.strip_suffix(b"]").unwrap_or(module);
            Some(Message::Symbol {
                address: start,
                size: (end - start).min(MAX_SYMBOL_SIZE),
                name,
                module,
            })
        })
    }
}

/// The kernel's own symbols are in order, so most stretches hold none that matters. Those of modules
/// follow in no order.
fn read_lines(candidates: &mut [Candidate], text: &[u8]) {
    let is_newline = |byte: &u8| *byte == b'\n';
    let Some(middle) = text[text.len() / 2..].iter().position(is_newline) else {
        return text.split(is_newline).for_each(|line| read_line(candidates, line));
    };
    let last = text.rsplit(is_newline).next().unwrap_or_default();
    let (low, high) = (leading_number(text, 16).0, leading_number(last, 16).0);
    let next = candidates.get(candidates.partition_point(|candidate| candidate.address < low));
    if low <= high && !last.ends_with(b"]") && next.is_none_or(|next| next.address >= high) {
        read_line(candidates, text.split(is_newline).next().unwrap_or_default());
        read_line(candidates, last);
    } else {
        let (before, after) = text.split_at(text.len() / 2 + middle);
        read_lines(candidates, before);
        read_lines(candidates, &after[1..]);
    }
}

fn read_line(candidates: &mut [Candidate], line: &[u8]) {
    let (start @ 1.., [b' ', kind, b' ', text @ ..]) = leading_number(line, 16) else { return };
    // An absolute symbol is a number, not a place. A module also lists the assembler's own labels.
    if kind.eq_ignore_ascii_case(&b'a') || text.starts_with(b"$") || text.starts_with(b".L") {
        return;
    }
    let (before, after) =
        candidates.split_at_mut(candidates.partition_point(|c| c.address < start));
    if let Some(before) = before.last_mut() {
        before.end = before.end.min(start);
    }
    if let Some(after) = after.first_mut().filter(|after| after.start < start) {
        after.start = start;
        after.text.clear();
        let _ = after.text.extend_from_slice(&text[..text.len().min(after.text.capacity())]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbols_are_found_in_the_kernel_and_in_modules_in_any_order() {
        let mut search = Search::new(&mut Arena::map(Search::BYTES).unwrap()).unwrap();
        search.choose([0x9010, 0x1010, 0x1020, 0x50, 0x3000, 0x900_0000].into_iter());
        for text in [
            "0000 A zero\n0040 A absolute\n0800 T early\n1000 T first",
            "1000 t alias\n2000 T second\n3000 T third\n3100 B _end",
            "9100 t later\t[plant]\n9000 t $a\t[plant]\n9000 t write\t[plant]\n9008 t .L1\t[plant]",
        ] {
            read_lines(&mut search.candidates, text.as_bytes());
        }
        let symbol = |address, size, name, module| Message::Symbol { address, size, name, module };
        let expected = [
            symbol(0x1000, 0x1000, &b"first"[..], &b""[..]),
            symbol(0x3000, 0x100, b"third", b""),
            symbol(0x9000, 0x100, b"write", b"plant"),
        ];
        assert_eq!(search.found().collect::<Vec<_>>(), expected);
    }
}
