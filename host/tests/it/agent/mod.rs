//! The program on the board, on replays and on the virtual board.

mod live;
mod peers;
mod replay;
pub mod script;
mod soak;

use std::path::PathBuf;

use crate::link::rig::Rig;
use crate::program::data;

/// The names of all the recordings among the test data.
pub fn recordings() -> Vec<String> {
    let entries = std::fs::read_dir(data("")).unwrap();
    let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let names: Vec<_> = names.filter(|name| name.ends_with(".dat")).collect();
    assert!(names.len() >= 20);
    names
}

/// Has the agent replay a rig's recording into a file of this name, with no host.
pub fn output(rig: &Rig, name: &str, flags: &[&str]) -> PathBuf {
    rig.agent(&[&["--output", &rig.path(name)], flags].concat()).ends_with(0);
    rig.file(name)
}

/// Records a rig's replay over a pipe into its capture, and gives what the host said.
pub fn record(rig: &Rig, agent_flags: &str, host_flags: &[&str]) -> String {
    rig.record(&format!("exec:{} {agent_flags}", rig.agent_script()), host_flags).ends_with(0)
}
