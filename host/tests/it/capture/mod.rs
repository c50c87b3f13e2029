//! Captures that are damaged, cut short, or span reboots.

mod honesty;
mod limits;
pub mod model;
mod replay;
mod stored;
mod tagged;
pub mod watched;

use dovetrace::capture::{self, Error};
use dovetrace::stream::{Catalog, Consumer, Event, Flow};
use dovetrace_shared::wire::{MAGIC, Message};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::link::rig::Damage;
use model::{CPUS, Checker, Model};

fn read(bytes: &[u8], is_strict: bool) -> (Checker, Catalog) {
    let mut checker = Checker::default();
    checker.is_strict = is_strict;
    let catalog = capture::read(&mut &*[MAGIC, bytes].concat(), &mut checker).unwrap();
    (checker, catalog)
}

fn total(checker: &Checker) -> u64 {
    checker.delivered.values().sum()
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(5),
        cases: 40,
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn every_event_is_delivered_right_or_counted_as_lost(
        seed: u64,
        one_in in 500..50_000u32,
        on_link in prop::option::of(1u64 << 32..1 << 40),
        in_kernel in prop::option::of(1u64 << 32..1 << 40),
    ) {
        let (mut model, mut rng) = (Model::new(1, 1), fastrand::Rng::with_seed(seed));
        let begun = model.bytes.len() / 2;
        model.events(3000, &mut rng);
        on_link.inspect(|&count| model.lose_on_link(1, count));
        model.events(3000, &mut rng);
        in_kernel.inspect(|&count| model.lose_in_kernel(2, count));
        model.events(3000, &mut rng);
        let body = Damage::new(seed, one_in).apply(&model.bytes.split_off(begun));
        model.bytes.extend(body);
        model.end();

        // Loss in the kernel is counted in any case, but placed only if word of it arrives.
        let (checker, catalog) = read(&model.bytes, in_kernel.is_none());
        for tally in model.tallies {
            let loss = catalog.loss.get(&tally.cpu).copied().unwrap_or_default();
            let delivered = checker.delivered.get(&tally.cpu).unwrap_or(&0);
            prop_assert_eq!(delivered + loss.link, tally.sent);
            prop_assert_eq!((loss.kernel, loss.uncounted), (tally.kernel_lost, false));
        }
    }
}

#[test]
fn one_damaged_byte_costs_the_events_up_to_the_next_sync_point() {
    let mut model = Model::new(1, 1);
    model.events(60_000, &mut fastrand::Rng::with_seed(1));
    model.end();
    let per_sync = 60_000 * (66 << 10) / model.bytes.len() as u64;
    // The first frame says how to read all the others.
    for (at, most) in [(5, 0), (model.bytes.len() / 3, per_sync)] {
        let mut bytes = model.bytes.clone();
        bytes[at] ^= 0x10;
        let (checker, catalog) = read(&bytes, true);
        let lost = catalog.total_loss().link;
        assert!(lost <= most && per_sync < 30_000, "{lost} of {per_sync}");
        assert_eq!(total(&checker) + lost, 60_000);
        assert!(catalog.warnings[0].contains("damaged in 1 place"), "{:?}", catalog.warnings);
    }
}

#[test]
fn any_start_of_a_capture_opens_with_a_warning() {
    let mut model = Model::new(1, 1);
    model.events(2000, &mut fastrand::Rng::with_seed(2));
    model.end();
    let mut before = 0;
    for length in (0..model.bytes.len()).step_by(211) {
        let (checker, catalog) = read(&model.bytes[..length], true);
        assert!(catalog.warnings.iter().any(|warning| warning.contains("cut short")));
        assert!(total(&checker) >= before);
        before = total(&checker);
    }
    assert!(before > 1500);
    assert_eq!(read(&model.bytes, true).1.warnings, [""; 0]);
}

#[test]
fn a_reboot_starts_the_stream_anew_and_its_loss_has_no_number() {
    let mut bytes = Vec::new();
    for boot in [1, 2] {
        let mut model = Model::new(boot, boot.into());
        model.events(500, &mut fastrand::Rng::with_seed(3));
        model.send_unknown();
        model.events(500, &mut fastrand::Rng::with_seed(4));
        if boot == 2 {
            model.end();
        }
        bytes.extend(model.bytes);
    }
    let (checker, catalog) = read(&bytes, true);
    assert_eq!((total(&checker), checker.restarts), (2000, 1));
    assert!((0..CPUS).all(|cpu| catalog.loss[&cpu].total().is_none()));
    assert_eq!(catalog.warnings[0], "the board rebooted during the recording");
    assert!(catalog.warnings[1].starts_with("2 messages could not be decoded"));
}

#[test]
fn a_name_that_trails_its_events_is_known_at_the_first() {
    struct FirstName(Option<String>);
    impl Consumer for FirstName {
        fn event(&mut self, event: &Event<'_>, catalog: &Catalog) -> Flow {
            self.0 = catalog.names.task(event.record.pid()).map(Into::into);
            Flow::Break(())
        }
    }
    let mut model = Model::new(1, 1);
    model.events(5000, &mut fastrand::Rng::with_seed(5));
    model.send(&Message::Task { pid: 100, process: None, name: "servo".into() });
    let mut first = FirstName(None);
    capture::read(&mut &model.bytes[..], &mut first).unwrap();
    assert_eq!(first.0.as_deref(), Some("servo"));
}

#[test]
fn what_cannot_be_read_is_said() {
    let read = |bytes: &[u8]| capture::read(&mut &*bytes, &mut Checker::default());
    assert!(matches!(read(b"\x89dovetrace capture 2\n\0"), Err(Error::Newer)));
    let mut model = Model::new(1, 1);
    model.events(2000, &mut fastrand::Rng::with_seed(6));
    assert!(matches!(read(&model.bytes[1000..]), Err(Error::Headless)));
}
