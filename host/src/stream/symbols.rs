//! The kernel's symbols.

use std::collections::BTreeMap;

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
pub struct Symbols(BTreeMap<u64, (u64, String, Option<String>)>);

impl Symbols {
    /// Adds one.
    pub fn insert(&mut self, symbol: Symbol<'_>) {
        let entry = (symbol.size, symbol.name.into(), symbol.module.map(Into::into));
        self.0.insert(symbol.address, entry);
    }

    /// The symbol that `address` lies in.
    pub fn find(&self, address: u64) -> Option<Symbol<'_>> {
        let (&start, (size, name, module)) = self.0.range(..=address).next_back()?;
        let symbol = Symbol { name, module: module.as_deref(), address: start, size: *size };
        (address - start < *size).then_some(symbol)
    }
}
