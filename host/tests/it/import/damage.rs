//! Input that is of another kind, or changed at random.

use std::io::Cursor;

use dovetrace::import;
use dovetrace::output::events::print_format::PrintFormat;
use dovetrace::stream::{Catalog, EventFormat};
use dovetrace_shared::kernel::{Abi, Format, Page, PageLayout, Record};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::dat::three_cpus;
use super::limits::refusal;
use super::text::EXCERPT;
use super::writer::Dat;
use super::{Stream, recording};

#[test]
fn a_file_of_another_kind_is_named() {
    for (bytes, words) in [
        (&b""[..], "the file is empty"),
        (b"BZh91AY", "bzip2-compressed"),
        (b"PERFILE2", "perf script"),
        (b"\x7fELF", "a program"),
        (b"s\0h\0-\x001\0", "UTF-16"),
        (
            b"cycle,due_ns\n1,2\n",
            "none of its lines is a trace event; the first is line 1: cycle,due_ns",
        ),
        (b"\x17\x08\x44tracing8\0\0\x08\0\x10\0\0", "version \"8\" is not supported"),
    ] {
        assert!(refusal(bytes).contains(words), "{words}");
    }
}

/// Bytes to put in at some places, each in place of up to three others.
fn changes() -> impl Strategy<Value = Vec<(Index, usize, Vec<u8>)>> {
    let signs = select(&b"\0\xff\x80\n :-=[]()%*\"\\,.09{}?\xc3"[..]);
    vec((any::<Index>(), 0..4_usize, vec(prop_oneof![any::<u8>(), signs], 0..4)), 1..6)
}

fn changed(bytes: &[u8], changes: Vec<(Index, usize, Vec<u8>)>) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for (place, count, new) in changes {
        let at = place.index(bytes.len());
        bytes.splice(at..bytes.len().min(at + count), new);
    }
    bytes
}

fn is_safe(stream: &Stream) -> bool {
    stream.lines.iter().all(|line| !line.contains(|c: char| c.is_control() && !"\n\t".contains(c)))
}

static FORMATS: std::sync::LazyLock<Vec<EventFormat>> = std::sync::LazyLock::new(|| {
    Stream::of(recording("lost")).catalog.formats.iter().cloned().collect()
});

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 400,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_changed_trace_dat_gives_safe_lines_or_an_error(
        (version, compression) in select(&[(6, "none"), (7, "none"), (7, "zlib")][..]),
        changes in vec((any::<Index>(), any::<u8>()), 1..4),
    ) {
        let mut bytes = Dat { compression, page_size: 128, ..Dat::new(version, three_cpus()) }.bytes();
        changes.into_iter().for_each(|(place, byte)| *place.get_mut(&mut bytes) = byte);
        let mut stream = Stream::default();
        let result = import::dat::read(&mut Cursor::new(bytes), &mut stream);
        prop_assert!(is_safe(&stream) && !matches!(result, Err(import::Error::Io(_))));
    }

    #[test]
    fn a_change_to_text_loses_only_the_lines_that_it_touches(first in 0..130_usize, changes in changes()) {
        let lines: Vec<_> = EXCERPT.lines().skip(first).take(16).collect();
        let least = lines.len() - 2 * changes.len();
        let stream = Stream::of(changed(format!("#\n{}", lines.join("\n")).as_bytes(), changes));
        prop_assert!(is_safe(&stream) && stream.events.len() >= least);
    }

    #[test]
    fn a_changed_format_prints_any_record_within_bounds(
        format in any::<Index>(),
        changes in changes(),
        bytes in vec(any::<u8>(), 0..200),
    ) {
        let text = changed(format.get(&FORMATS).text.as_bytes(), changes);
        let (text, abi, mut out) = (String::from_utf8_lossy(&text), Abi::LITTLE_64, Vec::new());
        let compile = |format: Format<'_>| PrintFormat::compile(format.print_format(), &format, abi);
        if let Some(compiled) = Format::parse(&text, abi).ok().and_then(compile) {
            compiled.write(Record { bytes: &bytes, abi }, &Catalog::default(), &mut out);
        }
        prop_assert!(out.len() < 1 << 17);
    }

    #[test]
    fn a_page_of_anything_gives_only_its_own_bytes(big_endian: bool, body in vec(any::<u8>(), 0..400)) {
        let (length, abi) = (body.len() as u32, Abi { long_size: 4, big_endian });
        let commit = if big_endian { length.to_be_bytes() } else { length.to_le_bytes() };
        let bytes = [&[0; 8][..], &commit, &body].concat();
        let page = Page::parse(&bytes, PageLayout { abi, page_size: 4096 }).unwrap();
        prop_assert!(page.map(|(_, record)| 4 + record.bytes.len()).sum::<usize>() <= body.len());
    }
}
