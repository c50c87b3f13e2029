//! Any events of a real kernel's formats. An empty record stands for a loss.

#![no_main]

use std::sync::LazyLock;

use dovetrace::stream::{Catalog, Feed, Gap, Item, Loss};
use dovetrace_fuzz::{Recording, analyse, events};
use dovetrace_shared::kernel::{Abi, Record};

static CATALOG: LazyLock<Catalog> = LazyLock::new(|| {
    let (all, mut catalog) = (Recording::read("relax-syscalls").catalog, Catalog::default());
    let tracked = all
        .formats
        .iter()
        .filter(|format| format.binding.is_some() && !format.name.starts_with("sys_enter_"));
    tracked.for_each(|format| catalog.formats.insert(format.clone()));
    Catalog { facts: all.facts, ..catalog }
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| analyse(|consumer| {
    let mut feed = Feed::default();
    feed.catalog = CATALOG.clone();
    if input.len().is_multiple_of(4) {
        feed.catalog.facts.clock = Some("local".into());
    }
    for (cpu, at_ns, bytes) in events(input) {
        let loss = Loss { kernel: 1, ..Loss::default() };
        let _ = match bytes {
            [] => feed.item(Item::Gap(&Gap { cpu, from_ns: None, to_ns: at_ns, loss }), consumer),
            _ => feed.event(cpu, at_ns, Record { bytes, abi: Abi::LITTLE_64 }, consumer),
        };
    }
    Some(feed.finish())
}));
