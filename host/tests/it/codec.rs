//! Real recordings through the real agent: what the codec keeps, and what it costs.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use dovetrace::import;
use dovetrace::stream::{Catalog, Consumer, Event, Flow};
use dovetrace_shared::kernel::Record;
use tempfile::TempDir;

use crate::program::{agent, data, succeed};

/// Each event's CPU, stamp, and the bytes of all its fields, the common ones first.
#[derive(Default)]
struct Fields(Vec<(u32, u64, Vec<u8>)>);

impl Consumer for Fields {
    fn event(&mut self, event: &Event<'_>, _: &Catalog) -> Flow {
        let mut bytes = event.record.bytes[..Record::COMMON_SIZE].to_vec();
        for named in &event.format.fields {
            bytes.extend_from_slice(event.record.field(named.field));
        }
        self.0.push((event.cpu, event.at_ns, bytes));
        Flow::Continue(())
    }
}

fn events(file: &Path) -> Vec<(u32, u64, Vec<u8>)> {
    let mut fields = Fields::default();
    import::read(file, &mut fields).unwrap();
    fields.0.sort_by_key(|&(cpu, ..)| cpu);
    fields.0
}

/// The capture that the agent writes when it replays a recording with these flags.
pub fn replay(recording: &Path, flags: &[&str], folder: &TempDir) -> PathBuf {
    let (tracefs, capture) = (folder.path().join("tracefs"), folder.path().join("out.dvt"));
    import::dat::unpack(&mut File::open(recording).unwrap(), &tracefs).unwrap();
    let mut agent = Command::new(agent());
    succeed(agent.args(flags).arg("--replay").arg(tracefs).arg("--output").arg(&capture));
    capture
}

/// Replays all of a recording, and checks every field of every event.
fn replay_whole(recording: &Path, folder: &TempDir) -> (PathBuf, usize) {
    let capture = replay(recording, &["--events", "all"], folder);
    let (sent, got) = (events(recording), events(&capture));
    assert_eq!(sent.iter().zip(&got).find(|(sent, got)| sent != got), None, "{recording:?}");
    assert!(sent.len() == got.len() && !sent.is_empty(), "{recording:?}");
    (capture, sent.len())
}

#[test]
fn every_field_arrives_from_each_architecture_and_with_stacks() {
    for name in ["armv7-preempt", "arm64-bus", "relax-syscalls", "stacks", "futex-stacks", "lost"] {
        replay_whole(&data(name).with_extension("dat"), &TempDir::new().unwrap());
    }
}

#[test]
fn a_night_under_load_takes_under_four_bytes_an_event() {
    let folder = TempDir::new().unwrap();
    let (capture, events) = replay_whole(&data("night-1.dat"), &folder);
    let bytes = fs::metadata(capture).unwrap().len();
    assert!(bytes <= 4 * events as u64, "{bytes} bytes for {events} events");
}
