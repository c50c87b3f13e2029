//! The flags that say where the board's programs are on this machine.

use std::path::PathBuf;

use super::warn;
use crate::analysis::timing::{ProgramError, Programs};

#[derive(Clone, Debug, Default, clap::Args)]
#[group(skip)]
pub struct ProgramArgs {
    /// A program or library that ran on the board, to find user addresses in; repeat it for more
    #[arg(long, value_name = "FILE")]
    pub elf: Vec<PathBuf>,
    /// A folder with the board's programs, libraries and debug files, found by build id; can be repeated
    #[arg(long, value_name = "DIR")]
    sysroot: Vec<PathBuf>,
}

impl ProgramArgs {
    pub fn open(&self) -> Result<Programs, ProgramError> {
        Programs::with_sysroots(&self.elf, &self.sysroot)
    }
}

/// Warns of each file that was of another build than the recording's.
pub fn warn_of_refusals(programs: &Programs) {
    programs.refusals().iter().for_each(|refusal| warn(refusal));
}
