//! Input at and past the limits in docs/limits.md, with 512 MiB of address space.

use std::process::Command;

use super::dat::three_cpus;
use super::writer::{Dat, page};
use crate::program::succeed;

fn capped<T>(command: &str, bytes: &[u8], run: fn(&mut Command) -> T) -> T {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"ulimit -v 524288 && exec "$@""#, "sh", env!("CARGO_BIN_EXE_dovetrace")]);
    run(shell.arg(command).arg(file.path()))
}

/// What `dovetrace print` says of a file that it refuses.
pub fn refusal(bytes: &[u8]) -> String {
    let output = capped("print", bytes, Command::output).unwrap();
    assert_eq!(output.status.code(), Some(2));
    String::from_utf8(output.stderr).unwrap()
}

/// What a command prints for a file that it reads.
fn result(command: &str, bytes: &[u8]) -> String {
    capped(command, bytes, succeed)
}

/// A compressed file whose CPUs each have chunks of so many pages, with one event on a page.
fn large(cpus: usize, page_size: usize, chunks: &[usize]) -> Dat {
    let pages = (0..chunks.iter().sum::<usize>() as u64).map(|n| page(&[(1000 + n, 7)])).collect();
    let dat = Dat::new(7, vec![pages; cpus]);
    Dat { compression: "zstd", page_size, chunks: chunks.into(), ..dat }
}

#[test]
fn what_is_past_a_limit_is_refused() {
    let with_all_ones = |dat: Dat, after: &[u8], skipped: usize| {
        let mut bytes = dat.bytes();
        let at = bytes.windows(after.len()).position(|found| found == after).unwrap() + after.len();
        bytes[at + skipped..][..4].fill(0xff);
        bytes
    };
    let (old, packed) =
        (Dat::new(6, three_cpus()), Dat { compression: "zstd", ..Dat::new(7, three_cpus()) });
    let lines =
        |count, line: fn(usize) -> String| (0..count).map(line).collect::<String>().into_bytes();
    let instances = |count, name| {
        let mut dat = Dat { page_size: 64, ..Dat::new(6, vec![vec![]]) };
        dat.instances.extend(vec![(name, vec![vec![]]); count]);
        dat.bytes()
    };
    for (bytes, what) in [
        (with_all_ones(old.clone(), b"header_page\0", 0), "bytes in a format or a list of names"),
        (with_all_ones(old.clone(), b"REC->n\n", 0), "bytes in a section"),
        (with_all_ones(old.clone(), b"test\0", 0), "event formats"),
        (with_all_ones(old.clone(), b"tracing6\0", 2), "bytes in a page"),
        (Dat { page_size: 16 << 20, ..Dat::new(6, vec![]) }.bytes(), "bytes in a page"),
        (with_all_ones(packed, b"zstd\x001\0", 28), "bytes in a decompressed block"),
        (with_all_ones(old.clone(), b"300 servo\n", 0), "CPUs"),
        (instances(4097, ""), "rings"),
        (instances(1, "x".repeat(4097).leak()), "bytes in a name"),
        (Dat { options: vec![(99, vec![0; 9 << 20]); 2], ..old }.bytes(), "bytes of options"),
        (large(33, 8 << 20, &[1]).bytes(), "bytes of pages at once"),
        (large(16, 1 << 20, &[17]).bytes(), "bytes in a decompressed block"),
        (b"sh-1 [4000000000] 1.0: a: x".into(), "CPUs"),
        (vec![b'x'; 2 << 20], "bytes in a line of text"),
        (lines(17_000, |n| format!("sh-1 [0] 1.0: e{n}: x\n")), "kinds of event"),
        (lines(132_000, |n| format!("sh-1 [0] 1.0: f{n} <-g\n")), "functions"),
    ] {
        let said = refusal(&bytes);
        assert!(said.contains(&format!("too many {what}: the limit is")), "{what}: {said}");
    }
}

#[test]
fn chunks_that_grow_to_their_share_of_the_memory_are_read() {
    let bytes = large(16, 256 << 10, &[63, 64]).bytes();
    assert_eq!(result("print", &bytes).matches("tick: n=7\n").count(), 16 * 127);
}

#[test]
fn a_print_format_past_a_limit_gives_names_and_values() {
    let printed = |print_format| {
        let dat = Dat { print_format, ..Dat::new(6, vec![vec![page(&[(1000, 7)])]]) };
        result("print", &dat.bytes()).split_once("tick: ").unwrap().1.trim_end().to_owned()
    };
    let sum = |count| format!("\"%ld\", REC->n{}", " + REC->n".repeat(count));
    let nested = |count| format!("\"%ld\", {}REC->n{}", "(".repeat(count), ")".repeat(count));
    assert_eq!([sum(64), sum(65)].map(printed), ["455", "n=7"]);
    assert_eq!([nested(63), nested(64)].map(printed), ["7", "n=7"]);
    let spaced = |size: usize| format!("\"%ld\",{}REC->n", " ".repeat(size - 12));
    assert_eq!([spaced(256 << 10), spaced((256 << 10) + 1)].map(printed), ["7", "n=7"]);
    let wide = format!("\"{}\"{}", "%4000ld".repeat(10_000), ", REC->n".repeat(10_000));
    assert!((64 << 10..70 << 10).contains(&printed(wide).len()));
}

#[test]
fn the_last_stamps_are_read_by_every_analysis() {
    let events = [1 << 61, 1 << 63, u64::MAX].map(|at_ns| page(&[(at_ns, 7)]));
    let bytes = Dat::new(6, vec![events.into()]).bytes();
    assert_eq!(result("print", &bytes).matches("tick: n=7\n").count(), 3);
    assert!(result("report", &bytes).contains("Total count of all events: 3\n"));
    assert!(result("latency", &bytes).contains("No wake-up could be measured"));
}
