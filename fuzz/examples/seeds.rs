//! Fills `corpus` with small inputs for each target, cut from the host's test data.
//!
//! Its argument is the folder that holds `dovetrace` and `dovetrace-agent`.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use dovetrace::output::export::{Export, TraceDat};
use dovetrace::stream::{Feed, Symbols};
use dovetrace_fuzz::{Recording, event_piece, piece};
use dovetrace_shared::codec::{Encoder, Layout};
use dovetrace_shared::kernel::{Abi, Record};
use dovetrace_shared::wire::{
    Ack, IfWatching, Job, Piece, Request, Settings, Splitter, Start, Watch,
};

const RECORDINGS: [&str; 8] = [
    "preempt",
    "relax-syscalls",
    "mutex",
    "crosscpu",
    "attached",
    "stacks",
    "irqoff-stacks",
    "armv7-preempt",
];
/// Events in a seed: a few cycles.
const EXCERPT: usize = 90;

type Excerpt = [(u32, u64, Vec<u8>)];

fn main() -> Result<()> {
    let programs = PathBuf::from(std::env::args_os().nth(1).context("name the programs' folder")?);
    for name in RECORDINGS {
        let recording = Recording::read(name);
        let abi = recording.catalog.facts.pages.context("no page layout")?.abi;
        formats(&recording, abi)?;
        for (index, excerpt) in recording.events.chunks(EXCERPT).enumerate() {
            if index < 6 || index % 16 == 0 {
                events(excerpt, abi)?;
            }
            if index % 64 == 2 {
                let work = tempfile::tempdir()?;
                trace_dat(&recording, excerpt, abi, work.path())?;
                from_trace_dat(&programs.canonicalize()?, work.path())?;
            }
        }
    }
    requests()
}

fn save(target: &str, seed: &[u8]) -> Result<()> {
    let (folder, mut name) = (Path::new("corpus").join(target), DefaultHasher::new());
    seed.hash(&mut name);
    fs::create_dir_all(&folder)?;
    Ok(fs::write(folder.join(format!("seed-{:016x}", name.finish())), seed)?)
}

/// Every format, with one of its records if there is one.
fn formats(recording: &Recording, abi: Abi) -> Result<()> {
    let records =
        recording.events.iter().map(|(_, _, bytes)| (Record { bytes, abi }.id(), &bytes[..]));
    let records = BTreeMap::from_iter(records);
    for format in recording.catalog.formats.iter().filter(|format| format.text.len() < 4000) {
        let seed = [format.text.as_bytes(), &[0], records.get(&format.id).unwrap_or(&&[1; 96][..])]
            .concat();
        save("format", &seed)?;
        save("print_format", &seed)?;
    }
    Ok(())
}

fn events(excerpt: &Excerpt, abi: Abi) -> Result<()> {
    let (mut encoder, mut last_ns) = (Box::new(Encoder::new()), 0);
    let (mut plain, mut blocks) = (Vec::new(), Vec::new());
    for (cpu, at_ns, bytes) in excerpt {
        plain.extend(event_piece(*cpu, at_ns - std::mem::replace(&mut last_ns, *at_ns), bytes));
        encoder.push(*cpu, *at_ns, Record { bytes, abi }, &Layout::OPAQUE)?;
    }
    while let Some(block) = encoder.next_block(512) {
        blocks.extend(piece(0, block.bytes));
    }
    save("tracker", &plain)?;
    save("codec_round_trip", &plain)?;
    save("codec_decode", &blocks)
}

/// Writes `6.dat`, without the symbols that would make it large.
fn trace_dat(recording: &Recording, excerpt: &Excerpt, abi: Abi, work: &Path) -> Result<()> {
    let (mut export, mut feed) = (TraceDat::new()?, Feed::default());
    feed.catalog = recording.catalog.clone();
    feed.catalog.symbols =
        Symbols::from_kallsyms(b"c0000000 T a\nffffffff81000000 t b\t[c]\n".into());
    feed.catalog.strings.clear();
    for (cpu, at_ns, bytes) in excerpt {
        let _ = feed.event(*cpu, *at_ns, Record { bytes, abi }, &mut export);
    }
    let catalog = feed.finish();
    export.end(&catalog)?;
    export.write(&catalog, &mut File::create(work.join("6.dat"))?)?;
    Ok(dovetrace::import::dat::unpack(&mut File::open(work.join("6.dat"))?, &work.join("tracefs"))?)
}

/// What trace-cmd, the host and the agent make of that file.
fn from_trace_dat(programs: &Path, work: &Path) -> Result<()> {
    let output = |script: &str| {
        let mut shell = Command::new("sh");
        let output = shell.args(["-c", script]).env("P", programs).current_dir(work).output()?;
        ensure!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        Ok(output.stdout)
    };
    let convert = |how| {
        format!(
            "trace-cmd convert -i 6.dat -o 7.dat --file-version 7 --compression {how} >&2 && cat 7.dat"
        )
    };
    for (target, script) in [
        ("trace_dat", "cat 6.dat"),
        ("trace_dat", &convert("none")),
        ("trace_dat", &convert("zstd")),
        ("page", "cat tracefs/per_cpu/*/trace_pipe_raw | head -c 4096"),
        ("page", "cat tracefs/events/header_page"),
        ("text", "\"$P/dovetrace\" print 6.dat | head -n 40"),
        ("text", "trace-cmd report -l 6.dat | head -n 40"),
        ("text", "trace-cmd report -t 6.dat | tail -n 40 | fold -s | sed 's/^/> /'"),
    ] {
        save(target, &output(script)?)?;
    }
    for mode in ["", "--watch --threshold 1us"] {
        let source = r#"'exec:"$P/dovetrace-agent" --stdio --replay tracefs'"#;
        capture(&output(&format!(
            "\"$P/dovetrace\" record {source} --events all {mode} -o c.dvt >&2 && cat c.dvt"
        ))?)?;
    }
    Ok(())
}

fn capture(mut bytes: &[u8]) -> Result<()> {
    let (mut splitter, mut seed) = (Box::<Splitter>::default(), Vec::new());
    while let Some(found) = splitter.next(&mut bytes) {
        if let Piece::Frame(frame) = found {
            seed.extend(piece(frame.header.class as u8, frame.body));
            save("frames", &piece(0, frame.body))?;
            save("tagged", frame.body)?;
        }
    }
    save("capture", &seed)
}

fn requests() -> Result<()> {
    let settings = Settings {
        events: "default,cobalt*",
        watch: Some(Watch::default()),
        ..Settings::default()
    };
    let mut seed = Vec::new();
    for request in [
        Request::Hail,
        Request::Start(Start { proof: None, job: Job::Record(settings, IfWatching::Restart) }),
        Request::Ack(Ack { next: 2, beyond: 6, heard: 7, lost: 1 }),
        Request::Window(1),
        Request::Finish { keep_watching: true },
    ] {
        seed.extend(piece(0x42, &postcard::to_stdvec(&request)?));
    }
    save("agent_link", &seed)
}
