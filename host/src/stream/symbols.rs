//! The kernel's symbols.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use super::user_code::UserCode;

/// The most symbols read from `kallsyms`. An address in any further one prints as a number.
const MAX_SYMBOLS: usize = 2 << 20;
/// The size given to the last symbol, and the most to one before a hole in the address space.
const MAX_SYMBOL_SIZE: u64 = 1 << 24;

/// A kernel function or object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Symbol<'a> {
    /// Its name.
    pub name: &'a str,
    /// Its module, unless it is built in.
    pub module: Option<&'a str>,
    /// Its first address.
    pub address: u64,
    /// The bytes up to the next symbol.
    pub size: u64,
}

/// The symbols that a recording holds.
#[derive(Clone, Debug, Default)]
pub struct Symbols {
    added: BTreeMap<u64, (u64, String, Option<String>)>,
    kallsyms: Arc<Kallsyms>,
    /// What it takes to find the symbols in the user's code.
    pub(crate) user: UserCode,
}

impl Symbols {
    /// The symbols in the text of `/proc/kallsyms`, which is read only once one is asked for.
    pub fn from_kallsyms(text: Vec<u8>) -> Self {
        Self { kallsyms: Arc::new(Kallsyms { text, index: OnceLock::new() }), ..Self::default() }
    }

    /// Adds one.
    pub fn insert(&mut self, symbol: Symbol<'_>) {
        let entry = (symbol.size, symbol.name.into(), symbol.module.map(Into::into));
        self.added.insert(symbol.address, entry);
    }

    /// The symbol that `address` lies in.
    pub fn find(&self, address: u64) -> Option<Symbol<'_>> {
        let holds = |symbol: &Symbol<'_>| address - symbol.address < symbol.size;
        let added = self.added.range(..=address).next_back().map(added_symbol).filter(holds);
        added.or_else(|| {
            let after = self.kallsyms.index().partition_point(|&(start, _)| start <= address);
            self.kallsyms.symbol(after.checked_sub(1)?).filter(holds)
        })
    }

    /// All of them.
    pub fn iter(&self) -> impl Iterator<Item = Symbol<'_>> {
        let listed = (0..self.kallsyms.index().len()).filter_map(|at| self.kallsyms.symbol(at));
        self.added.iter().map(added_symbol).chain(listed)
    }
}

fn added_symbol<'a>(
    (&address, (size, name, module)): (&u64, &'a (u64, String, Option<String>)),
) -> Symbol<'a> {
    Symbol { name, module: module.as_deref(), address, size: *size }
}

#[derive(Debug, Default)]
struct Kallsyms {
    text: Vec<u8>,
    /// Each address, in order, and where its name starts in the text.
    index: OnceLock<Vec<(u64, usize)>>,
}

impl Kallsyms {
    fn index(&self) -> &[(u64, usize)] {
        self.index.get_or_init(|| {
            let starts =
                [0].into_iter().chain(memchr::memchr_iter(b'\n', &self.text).map(|n| n + 1));
            let mut index: Vec<_> =
                starts.filter_map(|start| self.entry(start)).take(MAX_SYMBOLS).collect();
            // Of several names for one address, the kernel prints the first.
            index.sort_by_key(|&(address, _)| address);
            index.dedup_by_key(|&mut (address, _)| address);
            index
        })
    }

    /// Passes over hidden addresses, absolute values, and the assembler's labels such as `$a` and `.L1`.
    fn entry(&self, start: usize) -> Option<(u64, usize)> {
        let line = &self.text[start..];
        let digits = line.iter().take(17).position(|&byte| byte == b' ')?;
        let address = u64::from_str_radix(str::from_utf8(&line[..digits]).ok()?, 16).ok()?;
        let &[_, kind, b' ', initial] = line[digits..].first_chunk()? else { return None };
        let is_label = initial == b'$' || line[digits + 3..].starts_with(b".L");
        let is_place = address != 0 && !kind.eq_ignore_ascii_case(&b'a') && !is_label;
        is_place.then_some((address, start + digits + 3))
    }

    fn symbol(&self, at: usize) -> Option<Symbol<'_>> {
        let (address, start) = self.index()[at];
        let size = self.index().get(at + 1).map_or(u64::MAX, |(next, _)| next - address);
        let rest = &self.text[start..];
        let line =
            str::from_utf8(&rest[..memchr::memchr(b'\n', rest).unwrap_or(rest.len())]).ok()?;
        let (name, module) = match line.split_once('\t') {
            Some((name, module)) => (name, Some(module.trim_matches(['[', ']']))),
            None => (line, None),
        };
        Some(Symbol { name, module, address, size: size.min(MAX_SYMBOL_SIZE) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kallsyms_gives_the_first_name_with_its_size_and_module() {
        let text = "00001000 A cpu_store\nbf000000 t poll\t[adc]\nc0008000 T stext\n\
                    c0008000 T _text\nc0008010 t $d\nc0008040 T next\n";
        let symbols = Symbols::from_kallsyms(text.into());
        let found = |address| symbols.find(address).map(|s| (s.name, s.module));
        assert_eq!(found(0x1004), None);
        assert_eq!(found(0xbf00_0004), Some(("poll", Some("adc"))));
        assert_eq!(found(0xc000_8020), Some(("stext", None)));
        assert_eq!(symbols.find(0xc000_8000).unwrap().size, 0x40);
        assert_eq!(found(0xf000_0000), None);
    }
}
