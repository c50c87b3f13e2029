//! Lays a trace.dat out as tracefs, for the agent's `--replay`.

use std::fs::File;
use std::path::PathBuf;

fn main() -> anyhow::Result<()> {
    let arguments: Vec<PathBuf> = std::env::args_os().skip(1).map(Into::into).collect();
    let [recording, folder] = &arguments[..] else {
        anyhow::bail!("usage: unpack TRACE.dat FOLDER")
    };
    Ok(dovetrace::import::dat::unpack(&mut File::open(recording)?, folder)?)
}
