//! trace.dat: its variants, its clocks and its loss.

use std::process::Command;

use dovetrace::import;
use dovetrace::stream::{Gap, Loss, Mapping};

use super::writer::{Dat, MISSED, MISSED_STORED, Page, page};
use super::{Stream, recording, trace_cmd_report};
use crate::program::{data, succeed};

/// CPU 1 is silent.
pub fn three_cpus() -> Vec<Vec<Page>> {
    let first = vec![page(&[(1000, -1), (1300, 4)]), page(&[(1400, 5)])];
    vec![first, vec![], vec![page(&[(1100, 2), (1200, 3), (1500, 6)])]]
}

fn ticks(stream: &Stream) -> Vec<(u64, u64, i64)> {
    let values = stream.events.iter().map(|event| event["fields"]["n"].as_i64().unwrap());
    stream.outline().into_iter().zip(values).map(|((cpu, at, _), n)| (cpu, at, n)).collect()
}

const TICKS: [(u64, u64, i64); 6] =
    [(0, 1000, -1), (2, 1100, 2), (2, 1200, 3), (0, 1300, 4), (0, 1400, 5), (2, 1500, 6)];

fn stats(cpu: u32, overrun: u64, dropped: u64) -> (u64, Vec<u8>) {
    let read = u32::from(cpu != 1);
    let text = format!(
        "CPU: {cpu}\nentries: 0\noverrun: {overrun}\ncommit overrun: 0\nnow ts: 0.000002\n\
         dropped events: {dropped}\nread events: {read}\n\0"
    );
    (2, text.into())
}

#[test]
fn recordings_have_trace_cmds_events_and_stamps() {
    let line = regex::Regex::new(r"\[(\d+)\] +(\d+)\.(\d+): (\w+):").unwrap();
    for name in ["lost", "stacks", "armv7-preempt"] {
        let bytes = recording(name);
        let report = trace_cmd_report(&bytes, &["-t"]);
        let expected: Vec<_> = line
            .captures_iter(&report)
            .map(|found| found.extract().1)
            .map(|[cpu, s, ns, event]| {
                (cpu.parse().unwrap(), format!("{s}{ns}").parse().unwrap(), event)
            })
            .collect();
        assert!(expected.len() > 2000 && Stream::of(bytes).outline() == expected, "{name}");
    }
}

#[test]
fn a_recording_tells_of_its_board_tasks_and_loss() {
    let Stream { catalog, gaps, .. } = Stream::of(recording("lost"));
    let facts = &catalog.facts;
    let texts = [&facts.kernel, &facts.machine, &facts.clock].map(|text| text.as_deref().unwrap());
    assert_eq!((texts, facts.cpus), (["6.6.0-rc4", "x86_64", "mono"], 2));
    assert_eq!(catalog.names.task(271), Some("servo"));
    assert_eq!(catalog.names.irq(4355), Some("Out-of-band LAPIC timer interrupt"));
    let loss = Loss::in_kernel(12_234);
    assert_eq!(gaps, [(0, Gap { cpu: 1, from_ns: None, to_ns: 2_431_946_116_843, loss })]);
    assert_eq!((catalog.total_loss(), catalog.warnings), (loss, vec![]));
    let threads = Stream::of(recording("relax-syscalls")).catalog.processes;
    assert_eq!([threads[&73], threads[&75]], [73, 73]);
}

#[test]
fn trace_cmds_conversions_give_the_same_lines() {
    let (folder, expected) = (tempfile::tempdir().unwrap(), Stream::of(recording("lost")));
    for version in ["6", "7"] {
        let path = folder.path().join(version);
        let mut convert = Command::new("trace-cmd");
        convert.args(["convert", "--compression", "none", "--file-version", version]);
        succeed(convert.arg("-i").arg(data("lost.dat")).arg("-o").arg(&path));
        let found = Stream::of(std::fs::read(path).unwrap());
        assert!(found.lines == expected.lines && found.gaps == expected.gaps, "version {version}");
    }
}

#[test]
fn every_version_compression_byte_order_and_size_gives_the_same_events() {
    for (version, compression) in [(6, "none"), (7, "none"), (7, "zstd"), (7, "zlib")] {
        for (big_endian, long_size, page_size) in
            [(false, 8, 65536), (false, 4, 4096), (true, 8, 16384), (true, 4, 4096)]
        {
            let dat = Dat {
                compression,
                big_endian,
                long_size,
                page_size,
                ..Dat::new(version, three_cpus())
            };
            let stream = Stream::of(dat.bytes());
            assert_eq!(ticks(&stream), TICKS, "{version} {compression} {big_endian} {long_size}");
            assert_eq!(
                stream.lines[0],
                "           servo-300     [000] .....     0.000001: tick: n=-1"
            );
            assert_eq!((stream.catalog.facts.cpus, stream.warnings().as_str()), (3, ""));
        }
    }
}

#[test]
fn instances_are_merged_and_an_unused_top_one_is_no_matter() {
    for version in [6, 7] {
        let mut dat = Dat::new(version, vec![vec![]; 3]);
        dat.instances.push(("rt", three_cpus()));
        dat.options = vec![stats(2, 0, 0), (2, b"\nBuffer: rt\n\n\0".into()), stats(2, 9, 0)];
        let alone = Stream::of(dat.bytes());
        assert_eq!((ticks(&alone), alone.warnings()), (TICKS.into(), String::new()));
        assert_eq!(alone.catalog.total_loss().total(), Some(9));
        dat.instances[0].1[1] = vec![page(&[(1250, 9)])];
        let both = Stream::of(dat.bytes());
        assert_eq!((both.events.len(), ticks(&both)[3]), (7, (1, 1250, 9)));
        assert!(both.warnings().contains(r#"instances "", "rt" are merged"#));
    }
}

#[test]
fn options_change_the_stamps_as_in_trace_cmd() {
    let plain = Dat::new(6, vec![vec![page(&[(500, 0), (1500, 0), (2500, 0), (9000, 0)])]]);
    let cycles = (14, [plain.numbers(4, &[735_439_000, 31]), plain.numbers(8, &[77])].concat());
    let guest = |flags| {
        let samples = [1000, 2000, 3000, 70, 170, 120, 1, 1, 1, 0, 0, 0];
        (
            12,
            [plain.numbers(8, &[1]), plain.numbers(4, &[flags, 1, 3]), plain.numbers(8, &samples)]
                .concat(),
        )
    };
    for (options, third) in [
        (vec![(7, b"-400\0".into())], 2100),
        (vec![(1, b"0x10\0".into()), (7, b"5\0".into())], 18_505),
        (vec![cycles.clone()], 856),
        (vec![guest(0)], 2670),
        (vec![guest(1)], 2646),
        (vec![guest(1), cycles, (7, b"1000000\0".into())], 1_000_906),
    ] {
        let bytes = Dat { options, ..plain.clone() }.bytes();
        let (ours, theirs) = (Stream::of(&bytes), Stream::of(trace_cmd_report(&bytes, &["-t"])));
        assert_eq!((ours.outline(), ours.outline()[2].1), (theirs.outline(), third));
    }
    let dated =
        Stream::of(Dat { options: vec![(1, b"0x10\0".into())], ..plain }.bytes()).catalog.facts;
    assert_eq!(
        (dated.clock.as_deref(), dated.wall_clock_offset_ns),
        (Some("mono (shifted)"), Some(0))
    );
}

fn with_option(id: u64, text: &str) -> Stream {
    Stream::of(Dat { options: vec![(id, text.into())], ..Dat::new(7, three_cpus()) }.bytes())
}

#[test]
fn a_processs_mappings_count_from_each_files_first() {
    let maps = "12c 2 servo\n1000 2000 /bin/my servo\n3000 4000 /bin/my servo\n\0";
    let code = Mapping { start: 0x3000, end: 0x4000, offset: 0x2000, path: "/bin/my servo".into() };
    assert_eq!(with_option(10, maps).catalog.mappings[&300][1], code);
}

#[test]
fn symbols_are_not_used_for_the_events_of_an_earlier_boot() {
    let (current, earlier) = ("boot:# Current\n\0", "boot:ffffffff9e000000\t[kernel]\n\0");
    for (info, is_named) in [(current, true), (earlier, false)] {
        let stream = with_option(24, info);
        assert_eq!(stream.catalog.symbols.find(0xc000_8000).is_some(), is_named);
        assert_eq!(stream.warnings().contains("earlier boot"), !is_named);
    }
}

#[test]
fn loss_is_placed_and_counted_from_pages_and_statistics() {
    let loss = |flags: [u64; 2], stats: Option<(u64, Vec<u8>)>| {
        let mut dat = Dat { options: stats.into_iter().collect(), ..Dat::new(7, three_cpus()) };
        for (page, flags) in dat.instances[0].1[0].iter_mut().zip(flags) {
            (page.flags, page.missed) = (flags, 30);
        }
        let stream = Stream::of(dat.bytes());
        let gaps = stream
            .gaps
            .iter()
            .map(|(after, gap)| (*after, gap.from_ns, gap.to_ns, gap.loss.total()));
        (gaps.collect::<Vec<_>>(), stream.catalog.total_loss().total())
    };
    let (start, middle) = (|lost| (0, None, 1000, lost), |lost| (4, Some(1300), 1400, lost));
    assert_eq!(loss([0, MISSED_STORED], None), (vec![middle(Some(30))], Some(30)));
    assert_eq!(loss([0, MISSED], None), (vec![middle(None)], None));
    assert_eq!(loss([0, MISSED], Some(stats(0, 50, 0))), (vec![middle(Some(50))], Some(50)));
    assert_eq!(loss([0, 0], Some(stats(0, 50, 0))), (vec![start(Some(50))], Some(50)));
    assert_eq!(loss([0, 0], Some(stats(0, 0, 7))), (vec![(5, Some(1400), 2000, Some(7))], Some(7)));
    let both = |flags| loss([MISSED, flags], Some(stats(0, 50, 0)));
    assert_eq!(both(MISSED_STORED), (vec![start(Some(20)), middle(Some(30))], Some(50)));
    assert_eq!(both(MISSED), (vec![start(Some(0)), middle(Some(0))], Some(50)));
}

#[test]
fn a_file_cut_anywhere_gives_what_is_whole_and_says_so() {
    for (version, compression) in [(6, "none"), (7, "none"), (7, "zstd")] {
        let options = (0..3).map(|cpu| stats(cpu, 0, 0)).collect();
        let bytes =
            Dat { compression, options, page_size: 128, ..Dat::new(version, three_cpus()) }.bytes();
        let mut most = 0;
        for length in 3..bytes.len() {
            let stream = match Stream::try_of(&bytes[..length]) {
                Err(import::Error::CutShort) if most == 0 => continue,
                result => result.unwrap(),
            };
            let found = ticks(&stream);
            assert!(
                found.len() >= most && found.iter().all(|tick| TICKS.contains(tick)),
                "{length}"
            );
            assert!(stream.warnings().contains("cut short"), "{version} {compression} {length}");
            assert!(found.len() == 6 || stream.catalog.total_loss().uncounted, "{length}");
            most = found.len();
        }
        assert_eq!(most, 6);
    }
}

#[test]
fn a_real_file_without_its_list_of_cpus_loses_nothing() {
    let bytes = recording("lost");
    let (whole, cut) = (Stream::of(&bytes), Stream::of(&bytes[..513_320]));
    assert!(cut.lines == whole.lines && cut.warnings().contains("cut short"));
    assert!(Stream::of(&bytes[..bytes.len() - 1]).warnings().contains("cut short"));
}

#[test]
fn a_damaged_chunk_is_a_gap_and_the_rest_is_read() {
    let mut bytes = Dat { compression: "zlib", ..Dat::new(7, three_cpus()) }.bytes();
    bytes[4096 + 20] ^= 0xff;
    let stream = Stream::of(bytes);
    assert_eq!(ticks(&stream), [TICKS[1], TICKS[2], TICKS[4], TICKS[5]]);
    assert_eq!(stream.warnings(), "the file is damaged: events are missing on CPU 0");
    assert_eq!(stream.catalog.loss[&0].total(), None);
}

#[test]
fn another_recorders_option_with_a_known_id_is_passed_over() {
    let options = vec![(8, b"71 70\n72 70\n\0".to_vec())];
    let dat = Dat { options, ..Dat::new(6, vec![vec![page(&[(5, 1)])]]) };
    assert_eq!(Stream::of(dat.bytes()).outline(), [(0, 5, "tick")]);
}

#[test]
fn an_empty_recording_says_so() {
    for version in [6, 7] {
        let stream = Stream::of(Dat::new(version, vec![vec![]; 2]).bytes());
        assert_eq!(stream.warnings(), "the recording is empty: it holds no events");
    }
}

#[test]
fn a_recording_is_laid_out_as_tracefs() {
    let folder = tempfile::tempdir().unwrap();
    import::dat::unpack(&mut std::io::Cursor::new(recording("lost")), folder.path()).unwrap();
    let file = |name| std::fs::read(folder.path().join(name)).unwrap();
    assert!(file("events/sched/sched_switch/format").starts_with(b"name: sched_switch\n"));
    assert!(String::from_utf8(file("per_cpu/cpu1/stats")).unwrap().contains("overrun: 12234"));
    let layout = Stream::of(recording("lost")).catalog.facts.pages.unwrap();
    let records = |page| dovetrace_shared::kernel::Page::parse(page, layout).unwrap().count();
    let pages = file("per_cpu/cpu1/trace_pipe_raw");
    assert_eq!(pages.chunks(4096).map(records).sum::<usize>(), 2197);
}

#[test]
fn a_page_that_was_zeroed_whole_or_in_part_is_a_loss() {
    let ticks = |from: u64| (from..from + 100).map(|at| (1000 * at, at as i64)).collect::<Vec<_>>();
    for version in [6, 7] {
        let pages = [1, 101, 201].map(|from| page(&ticks(from)));
        let whole = Dat::new(version, vec![pages.into()]).bytes();
        let second = whole.chunks(4096).position(|it| it.starts_with(&101_000u64.to_le_bytes()));
        for zeroed in [0..4096, 0..512, 512..1024] {
            let mut bytes = whole.clone();
            bytes[second.unwrap() * 4096..][zeroed].fill(0);
            let stream = Stream::of(bytes);
            assert_eq!(stream.catalog.total_loss().total(), None);
            assert!(stream.warnings().contains("damaged: events are missing on CPU 0"));
            assert_eq!(stream.outline().last().unwrap().1, 300_000);
        }
    }
}
