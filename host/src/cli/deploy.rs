//! `dovetrace deploy`.

use std::path::PathBuf;

use super::{Status, progress, show, tell};
use crate::board::{Init, Profile};
use crate::deploy::{DeployOptions, Deployed, deploy, deploy_probe};
use crate::link::Source;
use crate::text::{counted, inert};

/// Put the agent on a board, over ssh or its serial console, and check that it answers
#[derive(Debug, clap::Args)]
pub struct Args {
    /// A board's name, its profile (FILE.toml), `ssh:USER@HOST` or `console:DEVICE[@BAUD]`
    board: String,
    /// Reach the board here, and not where its profile says
    #[arg(long, value_name = "ssh:…|console:…")]
    login: Option<String>,
    /// Copy this agent, and not the one that suits the board
    #[arg(long, value_name = "FILE")]
    agent: Option<PathBuf>,
    /// Replace an agent that is already on the board
    #[arg(long)]
    force: bool,
    /// Install and start a service, so that the agent runs from boot
    #[arg(long)]
    service: bool,
    /// Also build the probe against this build folder of the board's kernel, and load it
    #[arg(long, value_name = "FOLDER")]
    kernel: Option<PathBuf>,
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    let is_source = Source::is_link(&args.board);
    let mut profile =
        if is_source { Profile::of_source(&args.board) } else { Profile::find(&args.board)? };
    if let Some(login) = args.login {
        profile.link.move_login(login);
    }
    let options = DeployOptions { agent: args.agent, force: args.force, service: args.service };
    let progress = &mut |step: &str| tell("deploy", step);
    // First, so that a service that watches from its start finds it.
    if let Some(kernel) = &args.kernel {
        let path = deploy_probe(&profile, kernel, progress)?;
        show(format!("The probe is loaded from {path}, until the next boot.\n"))?;
    }
    let deployed = deploy(&profile, &options, progress)?;
    show(describe(&deployed).iter().map(|line| inert(line) + "\n").collect::<String>())?;
    Ok(Status::Success)
}

fn describe(deployed: &Deployed) -> Vec<String> {
    let mut lines = Vec::new();
    match (&deployed.path, deployed.copied_bytes) {
        (Some(path), Some(bytes)) => {
            lines.push(format!("Copied and verified {path} ({}).", counted(bytes as u64, "byte")));
            if path.starts_with("/run/") || path.starts_with("/tmp/") {
                lines.push("The root is read-only, so deploy again after a reboot.".into());
            }
        }
        (Some(path), None) => lines.push(format!("{path} is already there; --force replaces it.")),
        (None, _) => {}
    }
    if let Some(service) = &deployed.service {
        let init = if service.init == Init::Systemd { "systemd" } else { "busybox" };
        lines.push(format!("A {init} service runs it with {}.", service.args.join(" ")));
        lines.extend(service.key_file.iter().map(|key| format!("Its key: {}", key.display())));
    }
    lines.push(format!("The agent answers: {}.", progress::board(&deployed.facts)));
    lines
}
