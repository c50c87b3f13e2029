//! Installs the agent as a service.

use std::fs;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use super::shell::Shell;
use crate::board::{Init, Profile};

const UNIT: &str = include_str!("../../boards/services/dovetrace-agent.service");
const UNIT_PATH: &str = "/etc/systemd/system/dovetrace-agent.service";
const SCRIPT: &str = include_str!("../../boards/services/S90dovetrace-agent");
const SCRIPT_PATH: &str = "/etc/init.d/S90dovetrace-agent";
const SETTINGS_PATH: &str = "/etc/default/dovetrace-agent";
const KEY_PATH: &str = "/etc/dovetrace.key";

/// A service that was installed and started.
#[derive(Clone, Debug)]
pub struct Service {
    /// The init system that runs it.
    pub init: Init,
    /// The agent's arguments.
    pub args: Vec<String>,
    /// Where its key is on this machine, if it has one from here.
    pub key_file: Option<PathBuf>,
}

/// Makes the agent at `agent` start at boot, and starts it now.
pub fn install(shell: &mut Shell, profile: &Profile, agent: &str) -> anyhow::Result<Service> {
    let mut args = arguments(profile);
    let writable =
        shell.ask("mkdir -p /etc/default && [ -w /etc/default ] && touch /etc/default")?;
    ensure!(
        writable.is_some(),
        "the board's /etc is read-only, so its service has to be part of the image; \
         `ssh:` and `console:` need no service"
    );
    let has = |flag: &str| args.iter().any(|arg| arg.split('=').next() == Some(flag));
    let key_file = (has("--listen") && !has("--key-file"))
        .then(|| profile.link.key_file.clone().unwrap_or_else(|| profile.spare_key_file()));
    if key_file.is_some() {
        args.extend(["--key-file".into(), KEY_PATH.into()]);
    }
    let settings = settings(agent, &args)?;
    if let Some(path) = &key_file {
        let key = read_or_make_key(path).with_context(|| format!("key file {}", path.display()))?;
        shell.install(KEY_PATH, "600", &key)?;
    }
    shell.install(SETTINGS_PATH, "644", settings.as_bytes())?;
    let init = match profile.agent.service {
        Some(init) => init,
        None if shell.ask("[ -d /run/systemd/system ]")?.is_some() => Init::Systemd,
        None => Init::Busybox,
    };
    start(shell, init).context("the service does not run")?;
    Ok(Service { init, args, key_file })
}

fn start(shell: &mut Shell, init: Init) -> anyhow::Result<String> {
    match init {
        Init::Systemd => {
            shell.install(UNIT_PATH, "644", UNIT.as_bytes())?;
            shell.run(
                "s=dovetrace-agent; systemctl daemon-reload && systemctl enable $s && \
                 systemctl restart $s && sleep 1 && systemctl is-active $s || \
                 { journalctl -n 5 -o cat -u $s; false; }",
            )
        }
        Init::Busybox => {
            shell.run("mkdir -p /etc/init.d")?;
            shell.install(SCRIPT_PATH, "755", SCRIPT.as_bytes())?;
            shell.run(&format!(
                "s={SCRIPT_PATH}; $s restart && sleep 1 && $s status || \
                 {{ cat /var/run/dovetrace-agent.log; false; }}"
            ))
        }
    }
}

/// The profile's arguments, then its tracing settings for an agent that starts without a host.
fn arguments(profile: &Profile) -> Vec<String> {
    let mut args = profile.agent.args.clone();
    if args.is_empty() {
        args = vec!["--listen".into(), "0.0.0.0:7420".into()];
    }
    let trace = &profile.trace;
    for (flag, value) in [
        ("--rt-cpus", (!trace.rt_cpus.is_empty()).then(|| trace.rt_cpu_list())),
        ("--buffer-kb", trace.buffer_kb.map(|kb| kb.to_string())),
        ("--ring-kb", trace.ring_kb.map(|kb| kb.to_string())),
    ] {
        if let Some(value) = value.filter(|_| !args.iter().any(|arg| arg.starts_with(flag))) {
            args.extend([flag.into(), value]);
        }
    }
    args
}

/// The file that both a shell and systemd read. They quote differently, so no word may need it.
fn settings(agent: &str, args: &[String]) -> anyhow::Result<String> {
    for word in args.iter().map(String::as_str).chain([agent]) {
        let special = |c: char| c.is_whitespace() || c.is_control() || "'\"\\".contains(c);
        ensure!(
            !word.is_empty() && !word.contains(special),
            "a service's argument cannot be empty or hold spaces, quotes or backslashes: `{word}`"
        );
    }
    Ok(format!("AGENT='{agent}'\nARGS='{}'\n", args.join(" ")))
}

fn read_or_make_key(path: &Path) -> anyhow::Result<Vec<u8>> {
    if !path.exists() {
        let mut random = [0; 32];
        getrandom::fill(&mut random)?;
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        let mut file = fs::File::options().write(true).create_new(true).mode(0o600).open(path)?;
        writeln!(file, "{}", random.map(|byte| format!("{byte:02x}")).concat())?;
    }
    Ok(fs::read(path)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_carry_the_profile_and_refuse_what_would_need_quoting() {
        let mut profile = Profile::of_source("ssh:root@rig");
        profile.trace.rt_cpus = vec![2, 3];
        profile.agent.args = ["--watch", "--events", "cobalt_*"].map(String::from).into();
        assert_eq!(
            settings("/opt/agent", &arguments(&profile)).unwrap(),
            "AGENT='/opt/agent'\nARGS='--watch --events cobalt_* --rt-cpus 2,3'\n"
        );
        assert!(settings("/opt/agent", &["'; reboot; '".into()]).is_err());
    }
}
