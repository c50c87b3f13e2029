//! Captures that bring more than any board would.

use dovetrace::capture;
use dovetrace::stream::{Catalog, Consumer, Event, Flow, Item, MAX_TASKS};
use dovetrace_shared::wire::{List, Message};

use super::model::Model;

/// Counts the summaries, and keeps the end of the last.
#[derive(Default)]
struct Summaries(u64, u64);

impl Consumer for Summaries {
    fn event(&mut self, _: &Event<'_>, _: &Catalog) -> Flow {
        Flow::Continue(())
    }

    fn item(&mut self, item: Item<'_>, _: &Catalog) -> Flow {
        if let Item::Summary(summary) = item {
            *self = Self(self.0 + 1, summary.to_ns);
        }
        Flow::Continue(())
    }
}

fn read(mut model: Model) -> (Summaries, Catalog) {
    model.end();
    let mut summaries = Summaries::default();
    let catalog = capture::read(&mut &model.bytes[..], &mut summaries).unwrap();
    (summaries, catalog)
}

#[test]
fn metadata_is_left_out_past_its_limit_and_that_is_said() {
    let mut model = Model::new(1, 1);
    for address in 0..2200 {
        model.send(&Message::Symbol { address, size: 1, name: &[b'x'; 16_000], module: &[] });
    }
    for pid in 0..=MAX_TASKS as i32 {
        model.send(&Message::Task { pid, process: Some(1), name: "".into() });
    }
    let (_, catalog) = read(model);
    assert!((2000..2100).contains(&catalog.symbols.iter().count()));
    assert!(catalog.processes.len() <= MAX_TASKS && catalog.processes[&(MAX_TASKS as i32)] == 1);
    assert!(catalog.warnings[0].contains("the rest is left out"), "{:?}", catalog.warnings);
}

#[test]
fn huge_sums_are_handed_on_seldom_but_the_last_always() {
    let mut model = Model::new(1, 1);
    let mut counts = (0..100_000u32).map(|n| (n % 4, (n / 4) as u16, 1u64)).peekable();
    while counts.peek().is_some() {
        model.send(&Message::EventSums(List::take(&mut counts, &mut [0; 8000])));
    }
    for to_ns in 1..=125 {
        model.send(&Message::Summary { from_ns: 0, to_ns, dropped_windows: 0, untracked: 0 });
    }
    let (Summaries(count, last_ns), _) = read(model);
    assert_eq!((count, last_ns), (11, 125));
}

#[test]
fn warnings_past_a_hundred_are_summed_up() {
    let mut model = Model::new(1, 1);
    model.events(1, &mut fastrand::Rng::with_seed(1));
    (0..500).for_each(|n| model.send(&Message::Warning(&n.to_string())));
    let (_, catalog) = read(model);
    assert_eq!(catalog.warnings[99..], ["99", "the capture has further warnings"]);
}
