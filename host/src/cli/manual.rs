//! `dovetrace manual`.

use std::fs;
use std::path::PathBuf;

use anyhow::Context;
use clap::CommandFactory;
use clap_complete::Shell;

use super::{Command, Status};

/// Write man pages and shell completions, for packagers
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The `share` folder of an installation, such as /usr/local/share
    share: PathBuf,
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    let folder = |name| {
        let path = args.share.join(name);
        fs::create_dir_all(&path).with_context(|| format!("cannot make {}", path.display()))?;
        anyhow::Ok(path)
    };
    clap_mangen::generate_to(Command::command(), folder("man/man1")?)?;
    for (shell, place) in [
        (Shell::Bash, "bash-completion/completions"),
        (Shell::Fish, "fish/vendor_completions.d"),
        (Shell::Zsh, "zsh/site-functions"),
    ] {
        clap_complete::generate_to(shell, &mut Command::command(), "dovetrace", folder(place)?)?;
    }
    Ok(Status::Success)
}
