//! Decodes the agent's log. Its text is not on the board, but in a table in the unstripped agent.

use std::path::PathBuf;
use std::{env, fs, io};

use defmt_decoder::Table;
use memchr::memmem;

const AGENT: &str = "dovetrace-agent";
/// The start of a GNU build-id note in a little-endian ELF file, after its name's and id's sizes.
const NOTE: &[u8] = b"\x03\0\0\0GNU\0";

/// The table of one build of the agent.
pub struct LogTable(Table);

impl LogTable {
    /// Looks among the tables that were kept, and among the agents of this install.
    pub fn find(build_id: &str) -> Option<Self> {
        let kept = || serde_json::from_slice(&fs::read(kept_path(build_id)?).ok()?).ok();
        let installed = || {
            let mut agents = installed_agents().into_iter().filter_map(|path| fs::read(path).ok());
            agents.find_map(|elf| {
                (build_id_of(&elf)? == build_id).then(|| Table::parse(&elf).ok()?)?
            })
        };
        kept().or_else(installed).map(Self)
    }

    /// The lines in a `Log` message, or `None` if this table does not fit it.
    pub fn decode(&self, mut entries: &[u8]) -> Option<Vec<String>> {
        let mut lines = Vec::new();
        while !entries.is_empty() {
            let (entry, length) = self.0.decode(entries).ok()?;
            lines.push(entry.display_message().to_string());
            entries = entries.get(length..)?;
        }
        Some(lines)
    }
}

/// Keeps the log table of an unstripped agent, for when that agent or a stripped copy of it
/// answers. Tells whether there was one.
pub fn keep_log_table(elf: &[u8]) -> io::Result<bool> {
    let path = build_id_of(elf).and_then(|id| kept_path(&id));
    let (Some(path), Ok(Some(table))) = (path, Table::parse(elf)) else { return Ok(false) };
    fs::create_dir_all(path.parent().unwrap_or(&path))?;
    fs::write(path, serde_json::to_vec(&table)?)?;
    Ok(true)
}

fn kept_path(build_id: &str) -> Option<PathBuf> {
    // The id comes from the board, and becomes part of a path.
    let folder = dirs::data_dir().filter(|_| build_id.bytes().all(|b| b.is_ascii_hexdigit()))?;
    Some(folder.join(format!("dovetrace/log-tables/{build_id}.json")))
}

fn build_id_of(elf: &[u8]) -> Option<String> {
    let at = memmem::find(elf, NOTE)?;
    let size = u32::from_le_bytes(*elf[..at].last_chunk()?);
    let id = elf[at + NOTE.len()..].get(..size as usize)?;
    Some(id.iter().map(|byte| format!("{byte:02x}")).collect())
}

/// The agent for this machine: the one beside this program, else the first in the `PATH`.
pub fn local_agent() -> Option<PathBuf> {
    let beside = env::current_exe().ok().and_then(|program| Some(program.parent()?.into()));
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = beside.into_iter().chain(env::split_paths(&path));
    folders.map(|folder| folder.join(AGENT)).find(|agent| agent.is_file())
}

/// That agent, and those that a release archive has for other machines.
fn installed_agents() -> Vec<PathBuf> {
    let program = env::current_exe().unwrap_or_default();
    let targets = fs::read_dir(program.with_file_name("../lib/dovetrace"));
    let others = targets.into_iter().flatten().flatten().map(|target| target.path().join(AGENT));
    local_agent().into_iter().chain(others).collect()
}
