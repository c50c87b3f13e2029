//! A board's profile: built in, or the user's own TOML file.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use serde::Deserialize;

use crate::config::{self, Checked, brief, path_from, user_file};

/// How long a chain of `extends` may be; a longer one is surely a circle.
const MAX_EXTENDS: usize = 8;

macro_rules! built_in {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../boards/", $name, "/board.toml")))),*]
    };
}

const BUILT_IN: [(&str, &str); 6] = built_in![
    "beaglebone-black",
    "pc-x86_64",
    "raspberry-pi-4",
    "virtual-aarch64",
    "virtual-armv7",
    "virtual-x86_64"
];

/// What dovetrace knows about one board. Whatever is absent takes the program's default.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Profile {
    /// The built-in name, or the file's name without `.toml`.
    #[serde(skip)]
    pub name: String,
    /// The files that it was read from.
    #[serde(skip)]
    sources: Vec<PathBuf>,
    #[serde(rename = "schema")]
    _schema: i64,
    #[serde(rename = "extends")]
    _extends: Option<String>,
    /// What the board is.
    pub description: Option<String>,
    /// How far this profile has been tried.
    pub tested: Option<String>,
    /// The Rust target of its agent.
    pub target: Option<String>,
    /// How to reach it.
    pub link: Link,
    /// How its agent is installed.
    pub agent: Agent,
    /// How it is traced.
    pub trace: Trace,
    /// What counts as late or as failed on it.
    pub limits: Limits,
}

/// The ways to a board.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Link {
    /// The SOURCE at which its agent answers.
    pub source: Option<String>,
    /// The SOURCE that gives a shell on it, where that is another.
    pub login: Option<String>,
    /// The agent's key, on this machine.
    pub key_file: Option<PathBuf>,
}

/// The agent on a board.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Agent {
    /// Where it lies, if not in one of the usual places.
    pub path: Option<String>,
    /// The init system that runs it as a service.
    pub service: Option<Init>,
    /// The service's arguments.
    pub args: Vec<String>,
}

/// An init system.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Init {
    /// A systemd unit
    Systemd,
    /// A script in /etc/init.d
    Busybox,
}

/// Tracing settings.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Trace {
    /// The CPUs that run real-time threads, which the agent keeps off.
    pub rt_cpus: Vec<u16>,
    /// The kernel's buffer for each CPU.
    pub buffer_kb: Option<u32>,
    /// The agent's ring for each CPU.
    pub ring_kb: Option<u32>,
}

/// Limits for every thread of a board.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// A wake-up with more latency is late.
    #[serde(deserialize_with = "brief")]
    pub threshold: Option<Duration>,
    /// A cycle with a longer response misses its deadline.
    #[serde(deserialize_with = "brief")]
    pub deadline: Option<Duration>,
    /// A wake-up with more latency fails a nightly run.
    #[serde(deserialize_with = "brief")]
    pub max: Option<Duration>,
}

impl Trace {
    /// The real-time CPUs, as in `1,3`.
    pub(crate) fn rt_cpu_list(&self) -> String {
        self.rt_cpus.iter().map(u16::to_string).collect::<Vec<_>>().join(",")
    }
}

impl Link {
    /// The `ssh:` or `console:` SOURCE that gives a shell on the board.
    pub fn login(&self) -> Option<&str> {
        let has_shell =
            |source: &&str| source.starts_with("ssh:") || source.starts_with("console:");
        self.login.as_deref().or(self.source.as_deref().filter(has_shell))
    }

    /// Changes the login, and the source with it where the two were one.
    pub(crate) fn move_login(&mut self, login: String) {
        if self.source.as_deref() == self.login() {
            self.source = Some(login.clone());
        }
        self.login = Some(login);
    }
}

impl Profile {
    /// The profile that `board` names: a `.toml` file, one in the user's folder, or a built-in one.
    pub fn find(board: &str) -> anyhow::Result<Self> {
        Self::find_from(board, Path::new(""))
    }

    /// Like [`Self::find`], with a file's path taken from `folder`.
    pub fn find_from(board: &str, folder: &Path) -> anyhow::Result<Self> {
        let mut sources = Vec::new();
        let mut profile: Self = merged(board, folder, &mut sources)?.try_into()?;
        profile.sources = sources;
        let file = Path::new(board).file_name().and_then(|name| name.to_str()).unwrap_or(board);
        profile.name = file.trim_end_matches(".toml").into();
        let spare = Some(profile.spare_key_file()).filter(|key| key.is_file());
        profile.link.key_file = profile.link.key_file.or(spare);
        Ok(profile)
    }

    /// A profile that says nothing but how to reach the board.
    pub fn of_source(source: &str) -> Self {
        let link = Link { source: Some(source.into()), ..Link::default() };
        Self { name: source.into(), link, ..Self::default() }
    }

    /// The files that it was read from, and its key.
    pub(crate) fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.sources.iter().chain(&self.link.key_file)
    }

    /// Where `deploy --service` keeps the key of a board whose profile names none.
    pub(crate) fn spare_key_file(&self) -> PathBuf {
        user_file(&format!("keys/{}.key", self.name.replace(['/', ':'], "-")))
    }
}

/// The settings of `board` over those of the profiles it extends. `seen` holds the files on the
/// way here, so that a user's `raspberry-pi-4.toml` can extend the built-in one of that name.
fn merged(board: &str, folder: &Path, seen: &mut Vec<PathBuf>) -> anyhow::Result<toml::Table> {
    ensure!(
        seen.len() <= MAX_EXTENDS,
        "profiles extend each other in a circle, or over {MAX_EXTENDS} deep, at {board}"
    );
    let is_file = board.ends_with(".toml") || board.contains('/');
    let path = if is_file { path_from(folder, board) } else { user_profile(board) };
    if !is_file && (!path.exists() || seen.contains(&path)) {
        return Ok(built_in(board)?.parse()?);
    }
    let folder = path.parent().unwrap_or(folder);
    let mut table = config::read(&path, parse)?;
    anchor_key_file(&mut table, folder);
    seen.push(path.clone());
    let Some(toml::Value::String(base)) = table.get("extends") else { return Ok(table) };
    let mut base = merged(base, folder, seen)?;
    overlay(&mut base, table);
    Ok(base)
}

fn user_profile(name: &str) -> PathBuf {
    user_file(&format!("boards/{name}.toml"))
}

fn built_in(board: &str) -> anyhow::Result<&'static str> {
    BUILT_IN.iter().find(|(name, _)| *name == board).map(|(_, text)| *text).with_context(|| {
        format!(
            "no board is called `{board}`. Built in: {}. Your own go in {}",
            BUILT_IN.map(|(name, _)| name).join(", "),
            user_profile("NAME").display()
        )
    })
}

fn parse(text: &str) -> Checked<toml::Table> {
    // Checked one file at a time, while an error can still point at its line.
    toml::from_str::<Profile>(text)?;
    Ok(text.parse()?)
}

/// A key file's path counts from the profile that names it.
fn anchor_key_file(table: &mut toml::Table, folder: &Path) {
    let key_file = table.get_mut("link").and_then(|link| link.get_mut("key_file"));
    if let Some(toml::Value::String(path)) = key_file {
        *path = path_from(folder, &*path).to_string_lossy().into();
    }
}

fn overlay(base: &mut toml::Table, over: toml::Table) {
    for (key, value) in over {
        match (base.get_mut(&key), value) {
            (Some(toml::Value::Table(base)), toml::Value::Table(over)) => overlay(base, over),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(text: impl AsRef<[u8]>) -> anyhow::Result<Profile> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("rig.toml"), text).unwrap();
        Profile::find_from("rig.toml", folder.path())
    }

    #[test]
    fn every_built_in_profile_is_complete() {
        for (name, text) in BUILT_IN {
            let profile: Profile = toml::from_str(text).unwrap();
            assert!(profile.target.is_some() && profile.tested.is_some(), "{name}");
            assert!(profile.link.source.is_some() && !profile.trace.rt_cpus.is_empty(), "{name}");
            assert!(profile.limits.threshold < profile.limits.max, "{name}");
        }
    }

    #[test]
    fn a_profile_changes_only_what_it_names_even_as_saved_on_windows() {
        let text = "\u{feff}schema = 1\r\nextends = 'raspberry-pi-4'\r\n[link]\r\n\
            source = 'tcp:rig:7420'\r\nlogin = 'ssh:root@rig'\r\nkey_file = 'rig.key'\r\n\
            [limits]\r\nmax = '70us'\r\n";
        let profile = load(text).unwrap();
        assert_eq!((&*profile.name, profile.link.login()), ("rig", Some("ssh:root@rig")));
        assert_eq!(profile.trace.rt_cpus, [3]);
        assert_eq!(profile.limits.threshold, Some(Duration::from_micros(50)));
        assert_eq!(profile.limits.max, Some(Duration::from_micros(70)));
        assert!(profile.link.key_file.unwrap().is_absolute());

        let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(load(utf16).unwrap().limits.max, profile.limits.max);
    }

    #[test]
    fn each_mistake_is_named() {
        for (text, expected) in [
            ("target = 'x'", "schema = 1"),
            ("schema = 2\nfuture = true", "newer dovetrace"),
            ("schema = 1\n[trace]\nrt_cpu = [1]", "line 3"),
            ("schema = 1\n[limits]\nmax = '70'", "line 3"),
            ("schema = 1\n[limits]\nmax = '70m'", "a minute or more"),
            ("schema = 1\ntarget =\u{a0}'x'", "U+00A0"),
            ("schema = 1\nextends = '/dev/zero'", "the limit is 256 KiB"),
            ("schema = 1\nextends = 'rig.toml'", "circle"),
            ("schema = 1\nextends = 'pi'", "raspberry-pi-4"),
        ] {
            let error = format!("{:#}", load(text).unwrap_err());
            assert!(error.contains(expected), "{text}: {error}");
        }
    }
}
