use proptest::prelude::*;

use super::field::Key;
use super::*;
use crate::track::Spread;
use crate::track::chains::{ChainCycle, ChainRule, ChainSums, Stage, StageSums};
use crate::track::findings::*;
use crate::track::sums::{Blame, Blames, HandlerSums, Overall, Sums};
use crate::wire;

/// [`samples`] as the first release of this version wrote them, one to a line. It never changes.
const STORED: &str = include_str!("samples.hex");

/// A message of each kind, with every field set. One that is added later stays blank here.
#[allow(clippy::needless_update)]
fn samples() -> Vec<Message> {
    let task = Culprit::Task { pid: 7, name: "logger".into() };
    let timer = Culprit::Timer { address: 0xffff_8000_1234_5678, name: "tick".into() };
    let root = Root { cause: Cause::Preempted, culprit: task, inversion: true };
    let cost = Spread { count: 3, min_ns: -40, max_ns: 612_100, sum_ns: 700_000 };
    macro_rules! with {
        ($type:ident { $($field:ident: $value:expr),* $(,)? }) => {
            $type { $($field: $value,)* ..$type::default() }
        };
    }
    let stop = with!(Stop {
        kind: StopKind::Runaway,
        cpu: 1,
        at_ns: 2,
        for_ns: 3,
        cause: Cause::Lock,
        culprit: task,
        channel: 4,
        root: root,
        is_deadlock: true,
        killed: Some((5, Killer::Signal(11))),
    });
    let thread = with!(Thread {
        serial: 1,
        pid: 100,
        name: "servo".into(),
        class: Class::OutOfBand(crate::cores::cobalt::ID),
        priority: 90,
        is_kernel: true,
        is_weak: true,
        pace: Pace::Interrupt,
        first_ns: 2,
        last_ns: 3,
        exited: true,
        out_of_band_ns: 4,
        in_band_ns: 5,
        waiting_ns: 6,
        sync_waits: 7,
        unmeasured: 8,
        stop: Some(stop),
    });
    let segments = [
        (Cause::IrqLate, Culprit::Idle { state: None }),
        (Cause::IdleExit, Culprit::Idle { state: Some(0) }),
        (Cause::IrqHandler, Culprit::Irq { number: -1 }),
        (Cause::CoreLock, Culprit::Function { address: u64::MAX }),
        (Cause::CrossCpu, Culprit::Softirq { vector: 3 }),
        (Cause::Throttled, timer),
        (Cause::Core, Culprit::Nobody),
    ]
    .map(|(cause, culprit)| with!(Segment { cause: cause, culprit: culprit, ns: -1, usual_ns: 2 }));
    let parts = [Cause::Latency, Cause::OwnCode, Cause::Lock, Cause::Waiting, Cause::InBand]
        .map(|cause| with!(Part { cause: cause, culprit: task, ns: 1, usual_ns: 2, root: root }));
    let findings = [
        Finding::Wakeup(with!(Wakeup {
            cpu: 1,
            due_ns: 6_655_000_001,
            latency_ns: i64::MIN,
            estimated: true,
            late: true,
            stands_out: true,
            release: Release::Irq,
            measured_to: MeasuredTo::Starved,
            segments: segments.into_iter().collect(),
            stall: Stall { unexplained_ns: 2, all_silent_ns: 3 },
            interrupt_ns: Some(0),
        })),
        Finding::Cycle(with!(Cycle {
            cpu: 1,
            due_ns: 2,
            response_ns: 3,
            estimated: true,
            unfinished: true,
            broke: Broke { overrun: true, missed_deadline: true },
            amends: Some(Broke::default()),
            swallowed: 4,
            period_ns: Some(5),
            jitter_ns: Some(-6),
            parts: parts.into_iter().collect(),
        })),
        Finding::LockWait(with!(LockWait {
            cpu: 1,
            at_ns: 2,
            wait_ns: 3,
            lock: 4,
            holder: task,
            boosted_to: Some(5),
            root: root,
        })),
        Finding::ModeSwitch(with!(ModeSwitch {
            cpu: 1,
            at_ns: 2,
            reason: Reason::Fault,
            phase: Phase::Fatal,
            in_band_ns: Some(3),
            syscall: Some(0),
            is_compat: true,
            fault: Some((4, 14)),
            user_stack: [5, 0, 6, 7],
        })),
        Finding::Preemption(with!(Preemption {
            cpu: 1,
            at_ns: 2,
            ns: 3,
            cause: Cause::Throttled,
            culprit: timer,
            is_long: true,
        })),
        Finding::Stop(with!(Stop { kind: StopKind::Killed, killed: Some((0, Killer::Watchdog)) })),
    ];
    let blames = |cause| Blames([Blame { cause, culprit: task, cost }; 2].into_iter().collect());
    let spread = |count| Spread { count, ..cost };
    let mut all = vec![
        Message::Hello(Hello { capabilities: Capabilities::TAGGED }),
        Message::Sums(with!(Sums {
            thread: thread,
            latency: cost,
            last_latency_ns: 1,
            late: 2,
            estimated: 3,
            from_irq_entry: 4,
            blames: blames(Cause::IrqLate),
            outliers: blames(Cause::Core),
            response: spread(5),
            execution: spread(6),
            period: spread(7),
            jitter: spread(8),
            overruns: 9,
            deadline_misses: 10,
            inversions: 11,
            lock_waits: spread(12),
            preemptions: blames(Cause::Preempted),
            long_preemptions: 13,
            mode_switches: 14,
            benign_switches: 15,
        })),
        Message::Handler(with!(HandlerSums {
            cpu: 1,
            timer: timer,
            latency: cost,
            late: 2,
            overruns: 3,
            estimated: 4,
        })),
        Message::Overall(with!(Overall {
            usual_path_ns: Some(1),
            clock_steps: 2,
            ambiguous_expiries: 0,
            late_interrupts: 3,
            untracked: 4,
        })),
        Message::LateInterrupt(with!(LateInterrupt {
            cpu: 1,
            irq: 2,
            source: timer,
            due_ns: 3,
            late_ns: 4,
            estimated: true,
            task: task,
            has_thread: true,
        })),
        Message::Window(Window {
            from_ns: 1,
            to_ns: 3,
            at_ns: 2,
            wall_clock_ns: Some(-4),
            why: Why::Stop,
        }),
    ];
    all.extend(findings.map(|finding| Message::Finding((thread, finding))));
    let (name, part) = (thread.name, parts[2]);
    let stage = with!(Stage { pid: 1, name: name, cpu: 2, ns: -3, usual_ns: Some(4), part: part });
    all.extend([
        Message::Chain(with!(ChainSums {
            id: 1,
            rule: 2,
            deadline_ns: Some(3),
            release: Release::Irq,
            stages: [StageSums { name, time: cost }; 2].into_iter().collect(),
            end_to_end: cost,
            unmeasured: 4,
            deadline_misses: 5,
            last_ns: 6,
            longest_pause_ns: 7,
        })),
        Message::ChainBuckets(ChainBuckets {
            id: 1,
            counts: [(0, 2), (3, 4)].into_iter().collect(),
        }),
        Message::ChainCycle(with!(ChainCycle {
            rule: 1,
            due_ns: 2,
            estimated: true,
            release: Release::Thread,
            stages: [stage; 2].into_iter().collect(),
            unmeasured: 3,
            missed_deadline: true,
        })),
    ]);
    all
}

fn written(write: impl FnOnce(&mut [u8]) -> Result<usize, TooLong>) -> Vec<u8> {
    let mut bytes = vec![0; wire::MAX_MESSAGE];
    let length = write(&mut bytes).unwrap();
    bytes[..length].to_vec()
}

/// A tagged message with these fields.
fn message_of(fields: impl FnOnce(&mut Writer<'_>)) -> Vec<u8> {
    let fields = written(|bytes| {
        let mut out = Writer::new(bytes);
        fields(&mut out);
        out.finish()
    });
    [&HEAD[..], &fields].concat()
}

/// Copies fields, and adds a number and a section with `tag` to each section at any depth.
fn extend(fields: &[u8], tag: u64, out: &mut Writer<'_>) {
    out.number(Key::new(tag), 1 << 40);
    let copied = Raw::Bytes(fields).each(&mut |known, raw| {
        let key = Key::new(known).always();
        match raw {
            Raw::Number(number) => out.number(key, number),
            Raw::Bytes(name @ (b"servo" | b"logger" | b"tick")) => out.bytes(key, name),
            Raw::Bytes(section) => out.section(key, |out| extend(section, tag, out)),
        }
        Ok(())
    });
    assert_eq!(copied, Ok(()));
    out.bytes(Key::new(tag), &[0xff; 130]);
}

#[test]
fn stored_samples_read_as_they_were_written() {
    let hex = |bytes: Vec<u8>| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    let lines = samples().into_iter().map(|sample| {
        let bytes = written(|out| sample.write(out));
        let whole = Body { v1: None, tagged: Some(sample), is_tagged: true, is_lacking: false };
        assert_eq!(Message::read(&bytes), whole);
        hex(bytes) + "\n"
    });
    let lines: String = lines.collect();
    assert!(lines == STORED, "{lines}");
}

#[test]
fn unknown_fields_at_every_depth_cost_nothing_that_is_known() {
    for sample in samples() {
        let bytes = written(|out| sample.write(out));
        for (tag, is_lacking) in [(FIRST_CRITICAL_TAG - 1, false), (FIRST_CRITICAL_TAG + 999, true)]
        {
            let future = message_of(|out| extend(&bytes[HEAD.len()..], tag, out));
            let body = Message::read(&future);
            assert_eq!((body.tagged.as_ref(), body.is_lacking), (Some(&sample), is_lacking));
        }
    }
}

#[test]
fn unknown_causes_and_culprits_read_as_unknown_and_a_longer_list_keeps_its_total() {
    let blame = |out: &mut Writer<'_>| {
        out.number(Key::new(1), 60);
        out.section(Key::new(2), |out| out.bytes(Key::new(60), b"firmware"));
        out.section(Key::new(3), |out| out.number(Key::new(1), 2));
    };
    let future = message_of(|out| {
        out.section(Key::new(2), |out| {
            out.number(Key::new(4), 80);
            (0..40).for_each(|_| out.section(Key::new(7), blame));
        });
    });
    let Body { tagged: Some(Message::Sums(sums)), is_lacking: false, .. } = Message::read(&future)
    else {
        panic!("the sums were lost");
    };
    let blames = sums.blames.0;
    assert!(blames.iter().all(|it| (it.cause, it.culprit) == (Cause::Unknown, Culprit::Nobody)));
    assert_eq!((sums.late, blames.iter().map(|it| it.cost.count).sum::<u64>()), (80, 80));
}

#[test]
fn an_unknown_message_or_finding_is_lacking_unless_it_is_safe_to_skip() {
    for (tag, is_lacking) in [(FIRST_CRITICAL_TAG - 1, false), (FIRST_CRITICAL_TAG, true)] {
        let kind = |out: &mut Writer<'_>| out.bytes(Key::new(tag), b"new");
        let finding = |out: &mut Writer<'_>| out.section(Key::new(2), kind);
        for future in [message_of(kind), message_of(|out| out.section(Key::new(5), finding))] {
            let skipped = Body { v1: None, tagged: None, is_tagged: false, is_lacking };
            assert_eq!(Message::read(&future), skipped);
        }
    }
    assert!(Message::read(&[HEAD[0], HEAD[1] + 1]).is_lacking);
}

#[test]
fn a_message_that_is_cut_short_is_lacking_and_one_that_does_not_fit_is_refused() {
    for sample in samples() {
        let bytes = written(|out| sample.write(out));
        for length in (0..bytes.len()).filter(|&length| length != HEAD.len()) {
            assert!(Message::read(&bytes[..length]).is_lacking);
            assert_eq!(sample.write(&mut vec![0; length]), Err(TooLong));
        }
    }
}

#[test]
fn a_reader_of_version_1_finds_its_own_form_or_nothing() {
    for sample in samples() {
        let [old, tagged, both] = [Dialect::Version1, Dialect::Tagged, Dialect::Both]
            .map(|dialect| written(|out| dialect.write(&sample, out)));
        let read = |bytes| postcard::from_bytes::<wire::Message<'_>>(bytes).ok();
        assert_eq!((read(&tagged), read(&both)), (None, read(&old)));
        assert_eq!(Message::read(&both).tagged.as_ref(), Some(&sample));
        match (&sample, read(&old)) {
            (Message::Sums(sums), Some(wire::Message::ThreadSums(stats))) => {
                assert_eq!((stats.latency, stats.late), (sums.latency, sums.late));
            }
            (Message::Finding((_, Finding::Stop(_))), Some(wire::Message::Warning(words))) => {
                assert!(words.starts_with("servo (pid 100) was killed"), "{words}");
            }
            (Message::Finding((_, Finding::Preemption(_) | Finding::Cycle(_))), None) => {}
            (Message::Sums(_) | Message::Finding(_) | Message::Window(_), old) => {
                assert!(matches!(old, Some(wire::Message::Finding(..) | wire::Message::Window(_))));
            }
            (_, old) => assert_eq!(old, None),
        }
    }
}

#[test]
fn a_start_keeps_its_bytes_and_an_unknown_setting_counts_if_it_is_critical() {
    let start = Request::Start(Start { capabilities: Capabilities::TAGGED, ..Start::default() });
    assert_eq!(written(|out| start.write(out)), [0x7f, 2, 3, 2, 2, 1]);
    for (tag, is_lacking) in [(FIRST_CRITICAL_TAG - 1, false), (FIRST_CRITICAL_TAG + 999, true)] {
        let future = message_of(|out| {
            out.section(Key::new(1), |out| {
                out.number(Key::new(1), 1);
                out.section(Key::new(2), |out| out.number(Key::new(tag), 1));
            });
        });
        let body = Request::read(&future);
        assert_eq!((body.tagged.as_ref(), body.is_lacking), (Some(&start), is_lacking));
    }
}

#[test]
fn named_chains_keep_their_bytes() {
    let chains = ChainRule::new("a,b", Some(5)).into_iter().collect();
    let settings = Settings { chains, ..Settings::default() };
    let start = Request::Start(Start { settings, ..Start::default() });
    let bytes = b"\x7f\x02\x03\x0d\x05\x0b\x8f\x01\x08\x03\x01a\x03\x01b\x04\x05";
    assert_eq!(written(|out| start.write(out)), bytes);
    assert_eq!(Request::read(bytes).tagged, Some(start));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        ..ProptestConfig::default()
    })]

    #[test]
    fn what_is_read_of_a_damaged_message_can_be_written_and_read_again(
        sample in prop::sample::select(samples()),
        damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..4),
    ) {
        let mut bytes = written(|out| sample.write(out));
        damage.iter().for_each(|(index, byte)| *index.get_mut(&mut bytes) = *byte);
        if let Some(message) = Message::read(&bytes).tagged {
            prop_assert_eq!(Message::read(&written(|out| message.write(out))).tagged, Some(message));
        }
    }
}
