//! All of a trace.dat that comes before its pages.

use std::collections::BTreeMap;

use dovetrace_shared::kernel::{Abi, PageLayout};

use super::formats::UsedFormats;
use crate::stream::Catalog;
use crate::text::inert;

const CPUSTAT: u64 = 2;
const TRACECLOCK: u64 = 4;
const UNAME: u64 = 5;

/// Readers skip this part, and know the entries' layout by themselves.
const HEADER_EVENT: &str = "\ttype_len : 5 bits\n\ttime_delta : 27 bits\n\tarray : 32 bits\n";

/// Bytes, with numbers in a kernel's byte order.
pub struct Bytes(pub Vec<u8>, Abi);

impl Bytes {
    pub fn new(abi: Abi) -> Self {
        Self(Vec::new(), abi)
    }

    pub fn number(&mut self, size: usize, number: u64) {
        match self.1.big_endian {
            true => self.0.extend(&number.to_be_bytes()[8 - size..]),
            false => self.0.extend(&number.to_le_bytes()[..size]),
        }
    }

    fn word(&mut self, word: &str) {
        self.0.extend(word.bytes().chain([0]));
    }

    /// Text after its length, which takes `size` bytes.
    fn text(&mut self, size: usize, text: &str) {
        self.number(size, text.len() as u64);
        self.0.extend(text.as_bytes());
    }

    fn formats(&mut self, texts: &[&str]) {
        self.number(4, texts.len() as u64);
        texts.iter().for_each(|text| self.text(8, text));
    }

    fn option(&mut self, id: u64, text: &str) {
        self.number(2, id);
        self.text(4, &format!("{text}\0"));
    }
}

/// The header, for CPUs whose pages have these `sizes`, padded to where the first page starts.
pub fn header(
    layout: PageLayout,
    formats: &UsedFormats,
    clock: Option<&str>,
    sizes: &[u64],
    catalog: &Catalog,
) -> Vec<u8> {
    let mut out = Bytes::new(layout.abi);
    out.word("\x17\x08Dtracing6");
    out.0.extend([layout.abi.big_endian.into(), layout.abi.long_size]);
    out.number(4, layout.page_size.into());
    for (name, text) in [("header_page", &*header_page(layout)), ("header_event", HEADER_EVENT)] {
        out.word(name);
        out.text(8, text);
    }
    write_formats(&mut out, formats);
    out.text(4, &kallsyms(catalog));
    out.text(4, &printk_formats(catalog));
    out.text(8, &saved_cmdlines(catalog));
    out.number(4, sizes.len() as u64);
    // A name with a remark, such as `mono (shifted)`, is no clock of the kernel's.
    let clock = format!("[{}]", clock.filter(|name| !name.contains(' ')).unwrap_or("local"));
    write_options(&mut out, &clock, catalog);
    out.word("flyrecord");
    let start = (out.0.len() + 16 * sizes.len() + 8 + clock.len())
        .next_multiple_of(layout.page_size as usize);
    sizes.iter().fold(start as u64, |offset, &size| {
        out.number(8, offset);
        out.number(8, size);
        offset + size
    });
    out.text(8, &clock);
    out.0.resize(start, 0);
    out.0
}

fn write_formats(out: &mut Bytes, formats: &UsedFormats) {
    let mut systems = formats.systems();
    out.formats(&systems.remove("ftrace").unwrap_or_default());
    out.number(4, systems.len() as u64);
    for (system, texts) in systems {
        out.word(&inert(system));
        out.formats(&texts);
    }
}

fn write_options(out: &mut Bytes, clock: &str, catalog: &Catalog) {
    out.word("options  ");
    out.option(TRACECLOCK, clock);
    if let Some((kernel, machine)) =
        catalog.facts.kernel.as_ref().zip(catalog.facts.machine.as_ref())
    {
        let release = kernel.split(' ').next().unwrap_or_default();
        out.option(UNAME, &inert(&format!("Linux (none) {release} {machine}")));
    }
    for (cpu, lost) in catalog.loss.iter().filter_map(|(cpu, loss)| Some((cpu, loss.total()?))) {
        out.option(CPUSTAT, &format!("CPU: {cpu}\noverrun: {lost}\n"));
    }
    out.number(2, 0);
}

fn header_page(layout: PageLayout) -> String {
    let (long_size, start) = (usize::from(layout.abi.long_size), layout.header_size());
    let fields = [
        ("u64 timestamp", 0, 8),
        ("local_t commit", 8, long_size),
        ("int overwrite", 8, 1),
        ("char data", start, layout.page_size as usize - start),
    ];
    fields
        .map(|(field, offset, size)| {
            format!("\tfield: {field};\toffset:{offset};\tsize:{size};\tsigned:0;\n")
        })
        .concat()
}

/// A symbol reaches to the next line, and a capture has only those that it needs: so each one's
/// end gets a line too.
fn kallsyms(catalog: &Catalog) -> String {
    let mut lines = BTreeMap::new();
    for symbol in catalog.symbols.iter() {
        let module = symbol.module.map_or(String::new(), |module| format!("\t[{}]", inert(module)));
        lines.insert(symbol.address, inert(symbol.name).into_owned() + &module);
        lines
            .entry(symbol.address.saturating_add(symbol.size))
            .or_insert_with(|| "(unknown)".into());
    }
    lines.iter().map(|(address, name)| format!("{address:016x} t {name}\n")).collect()
}

fn printk_formats(catalog: &Catalog) -> String {
    let escaped = |text: &str| text.replace('\n', "\\n").replace('\t', "\\t").replace('"', "\\\"");
    catalog
        .strings
        .iter()
        .map(|(address, text)| format!("{address:#x} : \"{}\"\n", escaped(text)))
        .collect()
}

fn saved_cmdlines(catalog: &Catalog) -> String {
    let names =
        catalog.names.tasks().filter_map(|(pid, _)| Some((pid, catalog.names.saved_task(pid)?)));
    // trace-cmd stops at the first line that has no name.
    let names = names.filter(|(_, name)| !name.trim().is_empty());
    BTreeMap::from_iter(names)
        .iter()
        .map(|(pid, name)| format!("{pid} {}\n", inert(name)))
        .collect()
}
