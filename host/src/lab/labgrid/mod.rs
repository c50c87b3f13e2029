//! A board that is a labgrid place: acquired, powered, located and released with `labgrid-client`.

mod resources;

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{RecvTimeoutError, channel};

use anyhow::{Context, bail};

use super::commands::{self, Commands};
use super::{INTERRUPTED, POLL};
use crate::board::Link;
use resources::Resources;
pub(super) use resources::{DEFAULT_SOURCE, is_of_place};

/// The name of its log among a board's.
pub(super) const LOG: &str = "labgrid";

const CLIENT: &str = "labgrid-client";
const HOLD: &str = include_str!("hold.sh");
/// What the client says of a place that has no power switch.
const NO_SWITCH: &str = "no compatible resource";
/// With these the client would acquire every place of an environment file, and change its state.
const UNSET: [&str; 4] = ["LG_ENV", "LG_STATE", "STATE", "LG_INITIAL_STATE"];

/// A place, as the lab's file names it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Place {
    /// Its name or alias, or `+` and a reservation's token.
    pub name: String,
    /// `HOST:PORT`, where `LG_COORDINATOR` is not to decide.
    pub coordinator: Option<String>,
}

impl Place {
    /// The variables that lead `labgrid-client` to it.
    pub fn variables(&self) -> impl Iterator<Item = (&str, &str)> {
        let coordinator = self.coordinator.as_deref().map(|it| ("LG_COORDINATOR", it));
        [("LG_PLACE", &*self.name)].into_iter().chain(coordinator)
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        UNSET.iter().for_each(|name| _ = command.env_remove(name));
        command.envs(self.variables());
        command
    }
}

/// A place for one night. A process of its own holds it, so that even a killed host releases it.
pub(super) struct Lease<'a> {
    place: &'a Place,
    log: PathBuf,
    /// Runs `hold.sh`.
    holder: Option<Child>,
    is_powered: bool,
}

impl<'a> Lease<'a> {
    /// Its log goes into the board's `folder`.
    pub fn new(place: &'a Place, folder: &Path) -> Self {
        Self { place, log: commands::log(folder, LOG), holder: None, is_powered: false }
    }

    /// Whether or not this succeeds, [`release`](Self::release) leaves the place as it was found.
    pub fn acquire(&mut self, interrupted: &dyn Fn() -> bool) -> anyhow::Result<()> {
        File::create(&self.log).with_context(|| self.log.display().to_string())?;
        let mut shell = self.place.command("sh");
        shell.args(["-c", HOLD]).stdin(Stdio::piped()).stdout(Stdio::piped());
        // A signal to our whole process group must not reach it.
        let holder = shell.stderr(self.open_log()?).process_group(0).spawn()?;
        let mut output = self.holder.insert(holder).stdout.take().context("no pipe")?;
        let (sender, answer) = channel();
        std::thread::spawn(move || sender.send(output.read(&mut [0; 16])));
        loop {
            match answer.recv_timeout(POLL) {
                Ok(Ok(1..)) => return Ok(()),
                Err(RecvTimeoutError::Timeout) if interrupted() => bail!(INTERRUPTED),
                Err(RecvTimeoutError::Timeout) => {}
                _ => return Err(self.failure("acquire")),
            }
        }
    }

    /// Switches the board on, and gives whether the place has a switch.
    pub fn power_on(
        &mut self,
        commands: &mut Commands<'_>,
        interrupted: &dyn Fn() -> bool,
    ) -> anyhow::Result<bool> {
        // Beforehand, as the switch may act even if the client fails.
        self.set_powered(true)?;
        match self.client(commands, &["power", "on"], interrupted) {
            Err(_) if self.last_words().contains(NO_SWITCH) => {
                self.set_powered(false).and(Ok(false))
            }
            result => result.and(Ok(true)),
        }
    }

    /// Whether we have switched the board on, and so may switch it off.
    pub fn is_powered(&self) -> bool {
        self.is_powered
    }

    pub fn power_cycle(
        &self,
        commands: &mut Commands<'_>,
        interrupted: &dyn Fn() -> bool,
    ) -> anyhow::Result<()> {
        self.client(commands, &["power", "cycle"], interrupted).map(drop)
    }

    /// `link` with the addresses that the place's resources have now. An exporter takes a new TCP
    /// port each time that it starts, or that a USB adapter appears.
    pub fn locate(
        &self,
        link: &Link,
        commands: &mut Commands<'_>,
        interrupted: &dyn Fn() -> bool,
    ) -> anyhow::Result<Link> {
        let mut link = link.clone();
        let mut ways: Vec<_> = link.source.iter_mut().chain(&mut link.login).collect();
        ways.retain(|way| is_of_place(way));
        if !ways.is_empty() {
            let described = self.client(commands, &["env"], interrupted);
            // The exporter or the coordinator may come back.
            let described = described.map_err(|it| crate::link::Error::Unreachable(it.to_string()));
            let resources = Resources::read(&described?)?;
            for way in ways {
                *way = resources.source(way)?;
            }
        }
        Ok(link)
    }

    /// Switches the board off if we switched it on, and gives the place back.
    pub fn release(&mut self) -> anyhow::Result<()> {
        // Waiting closes its input.
        match self.holder.take().map(|mut it| it.wait()).transpose()?.map(|it| it.code()) {
            None | Some(Some(0)) => Ok(()),
            Some(Some(2)) => Err(self.failure("switch off")),
            Some(_) => Err(self.failure("release")),
        }
    }

    fn set_powered(&mut self, is_powered: bool) -> anyhow::Result<()> {
        self.is_powered = is_powered;
        let input = self.holder.as_mut().and_then(|holder| holder.stdin.as_mut());
        let line = if is_powered { "powered" } else { "unpowered" };
        writeln!(input.context("no place is held")?, "{line}").context("the place's holder is gone")
    }

    /// Runs the client, and gives its output.
    fn client(
        &self,
        commands: &mut Commands<'_>,
        args: &[&str],
        interrupted: &dyn Fn() -> bool,
    ) -> anyhow::Result<String> {
        let output = tempfile::NamedTempFile::new()?;
        let mut client = self.place.command(CLIENT);
        client.args(args).stdout(output.reopen()?).stderr(self.open_log()?);
        if let Err(error) = commands.finish(&mut client, interrupted) {
            bail!("{CLIENT} {} {error:#}{}", args.join(" "), self.explanation());
        }
        Ok(std::fs::read_to_string(&output)?)
    }

    fn open_log(&self) -> anyhow::Result<File> {
        File::options().append(true).open(&self.log).with_context(|| self.log.display().to_string())
    }

    fn failure(&self, action: &str) -> anyhow::Error {
        anyhow::anyhow!(
            "cannot {action} the labgrid place {}{}",
            self.place.name,
            self.explanation()
        )
    }

    fn explanation(&self) -> String {
        match self.last_words() {
            words if words.is_empty() => String::new(),
            words => format!(": {words} (see {})", self.log.display()),
        }
    }

    fn last_words(&self) -> String {
        let log = std::fs::read(&self.log).unwrap_or_default();
        String::from_utf8_lossy(&log).trim_end().lines().next_back().unwrap_or_default().into()
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        let _ = self.release();
    }
}
