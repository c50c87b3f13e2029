//! The lab's file, checked whole before anything runs.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::time::Duration;

use dovetrace_shared::track::chains::{ChainRules, MAX_NAMED_CHAINS};
use dovetrace_shared::track::{MAX_NAMED_LIMITS, Name};

use super::file::{BoardTable, LabFile, Labels, LimitTable, Text, WorkloadTable, in_order};
use super::labgrid::{self, Place};
use super::limits::Limits;
use crate::analysis::regression::DEFAULT_TOLERANCE_NS;
use crate::board::Profile;
use crate::config::{self, Checked, Mistake, nanos, parse_chain, path_from, require};
use crate::link::Source;

/// The longest name of a board or a workload.
const MAX_NAME_LEN: usize = 64;
/// The most boards, and the most workloads.
const MAX_TABLES: usize = 100;
const COMMAND_LIMIT: Duration = Duration::from_secs(30 * 60);
const BOOT_LIMIT: Duration = Duration::from_secs(2 * 60);
const SILENCE_LIMIT: Duration = Duration::from_secs(60);

/// What to run, and where.
#[derive(Clone, Debug)]
pub struct Lab {
    /// The folder for results.
    pub results: PathBuf,
    /// The folder for history.
    pub history: PathBuf,
    /// The boards, in the order of the file.
    pub boards: Vec<Board>,
}

/// A board, and what it runs.
#[derive(Clone, Debug)]
pub struct Board {
    /// Its name, which is safe in a path and in a URL.
    pub name: String,
    /// Its workloads, in the order of the file.
    pub workloads: Vec<Workload>,
    /// The lab's labels, with its own over them.
    pub labels: BTreeMap<String, String>,
    /// Tells what this lab starts on the board from what any other does.
    pub(super) mark: u32,
    pub(super) profile: Profile,
    pub(super) place: Option<Place>,
    /// Whether the place's power is switched.
    pub(super) power: bool,
    pub(super) deploy: bool,
    pub(super) agent: Option<PathBuf>,
    pub(super) prepare: Option<String>,
    pub(super) power_cycle: Option<String>,
    pub(super) clean_up: Option<String>,
    pub(super) command_limit: Duration,
    pub(super) boot_limit: Duration,
    pub(super) silence_limit: Duration,
}

/// What runs on a board while it is watched.
#[derive(Clone, Debug)]
pub struct Workload {
    /// Its name, which is safe in a path and in a URL.
    pub name: String,
    /// How long it is watched.
    pub duration: Duration,
    /// Its own labels, which go over the board's.
    pub labels: BTreeMap<String, String>,
    pub(super) command: Option<String>,
    pub(super) loads: Vec<String>,
    pub(super) events: Option<String>,
    pub(super) threads: Vec<String>,
    pub(super) elf: Vec<PathBuf>,
    pub(super) sysroot: Vec<PathBuf>,
    pub(super) user_stacks: bool,
    pub(super) tolerance_ns: u64,
    pub(super) limits: Limits,
    pub(super) chains: ChainRules,
}

impl Lab {
    /// Reads a lab's file. The paths in it count from its folder.
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let whole_path = std::path::absolute(path)?;
        config::read(path, |text| Self::parse(text, whole_path.parent().unwrap_or(&whole_path)))
    }

    fn parse(text: &str, folder: &Path) -> Checked<Self> {
        let file: LabFile = toml::from_str(text)?;
        check_count(&file.board, "board")?;
        check_count(&file.workload, "workload")?;
        let workloads = in_order(file.workload);
        for named in workloads.iter().flat_map(|(_, it)| &it.boards).flat_map(|it| it.get_ref()) {
            let known = file.board.contains_key(named.get_ref().as_str());
            require(known, named.span(), format!("there is no [board.{named}]"))?;
        }
        let mut boards: Vec<Board> = Vec::new();
        for (name, table) in in_order(file.board) {
            let mut board = board(&name, table, &file.labels, folder)?;
            for (workload_name, table) in workloads.iter().filter(|(_, it)| runs_on(it, &name)) {
                board.workloads.push(workload(workload_name, table, &board, folder)?);
            }
            require(!board.workloads.is_empty(), name.span(), "no workload runs on this board")?;
            if let Some(twin) = boards.iter().find(|other| shares_link(&board, other)) {
                let message =
                    format!("[board.{}] has the same link or place, and runs meanwhile", twin.name);
                return Err(Mistake(name.span(), message));
            }
            boards.push(board);
        }
        for boards in workloads.iter().flat_map(|(_, it)| &it.boards) {
            require(!boards.get_ref().is_empty(), boards.span(), "this names no board")?;
        }
        Ok(Self {
            results: path_from(folder, file.results.unwrap_or("results".into())),
            history: path_from(folder, file.history.unwrap_or("history".into())),
            boards,
        })
    }
}

fn check_count<T>(tables: &BTreeMap<Text, T>, kind: &str) -> Checked<()> {
    let last = tables.keys().map(Text::span).max_by_key(|place| place.start);
    let last = last.ok_or_else(|| Mistake(0..0, format!("there is no [{kind}.NAME]")))?;
    require(
        tables.len() <= MAX_TABLES,
        last,
        format!("too many {kind}s: the limit is {MAX_TABLES}"),
    )
}

fn runs_on(workload: &WorkloadTable, board: &Text) -> bool {
    workload.boards.as_ref().is_none_or(|boards| boards.get_ref().contains(board))
}

/// One command can lead to a new board each time. Any other link leads to one.
fn shares_link(a: &Board, b: &Board) -> bool {
    if a.place.is_some() && a.place == b.place {
        return true;
    }
    let [a, b] = [a, b].map(|board| {
        let is_own = |source: &&str| board.place.is_none() || !labgrid::is_of_place(source);
        board.profile.link.source.as_deref().filter(is_own)?.parse().ok()
    });
    a == b && !matches!(a, None | Some(Source::Exec(_)))
}

fn checked_name(name: &Text) -> Checked<String> {
    let text = name.get_ref();
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
    let good = text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(plain)
        && text.len() <= MAX_NAME_LEN;
    let rule = format!("a name is up to {MAX_NAME_LEN} letters, digits, `-` and `_`");
    require(good, name.span(), rule + ", and starts with a letter or a digit")?;
    Ok(text.clone())
}

fn board(name: &Text, table: BoardTable, labels: &Labels, folder: &Path) -> Checked<Board> {
    let profile = profile(name, &table, folder)?;
    let login = profile.link.login();
    let deploy = table.deploy.unwrap_or(login.is_some_and(|login| !login.starts_with("exec:")));
    let agent = table.agent.as_ref().map(|it| file(it, &table, folder)).transpose()?;
    let (place, wanted) = (name.span(), deploy || agent.is_some());
    require(login.is_some() || !wanted, place.clone(), "deploying needs a `login`")?;
    require(deploy || !wanted, place, "`agent` needs `deploy = true`")?;
    let labgrid = labgrid_place(&table)?;
    Ok(Board {
        name: checked_name(name)?,
        workloads: Vec::new(),
        labels: labels.clone().into_iter().chain(table.labels).collect(),
        mark: BuildHasherDefault::<DefaultHasher>::new().hash_one((folder, name.get_ref())) as u32,
        profile,
        place: labgrid,
        power: table.power.is_none_or(|power| power.into_inner()),
        deploy,
        agent,
        prepare: table.prepare,
        power_cycle: table.power_cycle,
        clean_up: table.clean_up,
        command_limit: table.command_limit.map_or(COMMAND_LIMIT, |time| time.0),
        boot_limit: table.boot_limit.map_or(BOOT_LIMIT, |time| time.0),
        silence_limit: table.silence_limit.map_or(SILENCE_LIMIT, |time| time.0),
    })
}

fn labgrid_place(table: &BoardTable) -> Checked<Option<Place>> {
    let Some(name) = &table.place else {
        let coordinator = table.coordinator.as_ref().map(Text::span);
        let stray = coordinator.or(table.power.as_ref().map(|power| power.span()));
        return stray
            .map_or(Ok(None), |it| Err(Mistake(it, "this needs a labgrid `place`".into())));
    };
    // labgrid takes any part of a name for it, so an empty one would match every place.
    require(!name.get_ref().is_empty(), name.span(), "this names no place")?;
    let coordinator = table.coordinator.as_ref().map(|it| it.get_ref().clone());
    Ok(Some(Place { name: name.get_ref().clone(), coordinator }))
}

/// The board's profile, with the table's links or its place's over its own.
fn profile(name: &Text, table: &BoardTable, folder: &Path) -> Checked<Profile> {
    let mut profile = match &table.profile {
        Some(named) => Profile::find_from(named.get_ref(), folder)
            .map_err(|error| Mistake(named.span(), format!("{error:#}")))?,
        None => Profile::default(),
    };
    profile.name = name.get_ref().clone();
    let link = &mut profile.link;
    if table.place.is_some() && table.source.is_none() {
        (link.source, link.login) = (Some(labgrid::DEFAULT_SOURCE.into()), None);
    }
    for (given, slot) in [(&table.source, &mut link.source), (&table.login, &mut link.login)] {
        if let Some(given) = given {
            let parsed = given.get_ref().parse::<Source>();
            parsed.map_err(|error| Mistake(given.span(), error.to_string()))?;
            *slot = Some(given.get_ref().clone());
        }
    }
    if let Some(login) = &table.login {
        let has_shell =
            ["ssh:", "console:", "exec:"].iter().any(|it| login.get_ref().starts_with(it));
        require(has_shell, login.span(), "a login starts with `ssh:`, `console:` or `exec:`")?;
    }
    require(
        link.source.is_some(),
        name.span(),
        "this board needs a `source`, `profile` or `place`",
    )?;
    if let Some(path) = &table.key_file {
        link.key_file = Some(file(path, table, folder)?);
    }
    Ok(profile)
}

/// A file that must be there already, unless the board's `prepare` may make it.
fn file(given: &Text, table: &BoardTable, folder: &Path) -> Checked<PathBuf> {
    let path = path_from(folder, given.get_ref());
    let message = format!("there is no file {}", path.display());
    require(path.is_file() || table.prepare.is_some(), given.span(), message)?;
    Ok(path)
}

fn workload(name: &Text, table: &WorkloadTable, board: &Board, folder: &Path) -> Checked<Workload> {
    let duration = table.duration.get_ref().0;
    require(duration >= Duration::from_secs(1), table.duration.span(), "that is under a second")?;
    if let Some(warm_up) = &table.warm_up {
        let message = "the warm-up is part of the duration, so it must be shorter";
        require(warm_up.get_ref().0 < duration, warm_up.span(), message)?;
    }
    let starts = table.command.is_some() || !table.load.is_empty();
    let message = format!("to start this, [board.{}] needs a `login`", board.name);
    require(!starts || board.profile.link.login().is_some(), name.span(), message)?;
    let limits = in_order(table.limits.clone());
    for (index, (threads, limit)) in limits.iter().enumerate() {
        let at = |holds, message: &str| require(holds, threads.span(), message);
        at(index < MAX_NAMED_LIMITS, "too many threads have limits: use a pattern")?;
        at(threads.get_ref().len() <= Name::MAX_LEN, "no thread has so long a name")?;
        at(*limit != LimitTable::default(), "this sets no limit")?;
        let deadline = limit.deadline.is_some() || limit.deadline_misses.is_none();
        at(deadline, "`deadline_misses` needs a `deadline` beside it")?;
    }
    let mut chains = ChainRules::new();
    for text in &table.chains {
        let rule = parse_chain(text.get_ref()).map_err(|why| Mistake(text.span(), why))?;
        let message = format!("too many chains: the limit is {MAX_NAMED_CHAINS}");
        require(chains.push(rule).is_ok(), text.span(), message)?;
    }
    let paths = |given: &[String]| -> Checked<Vec<_>> {
        let paths: Vec<_> = given.iter().map(|path| path_from(folder, path)).collect();
        // The board's `prepare` may build them.
        for path in paths.iter().filter(|_| board.prepare.is_none()) {
            require(path.exists(), name.span(), format!("there is no {}", path.display()))?;
        }
        Ok(paths)
    };
    Ok(Workload {
        name: checked_name(name)?,
        duration,
        labels: table.labels.clone(),
        command: table.command.clone(),
        loads: table.load.clone(),
        events: table.events.as_ref().map(|events| events.get_ref().clone()),
        threads: table.threads.clone(),
        elf: paths(&table.elf)?,
        sysroot: paths(&table.sysroot)?,
        user_stacks: table.user_stacks.unwrap_or(true),
        tolerance_ns: table.tolerance.map_or(DEFAULT_TOLERANCE_NS, nanos),
        limits: Limits::new(table, limits, board.profile.limits),
        chains,
    })
}
