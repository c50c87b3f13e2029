//! Puts an agent on a board, and checks that it answers.

mod age;
mod elf;
mod kernel;
mod probe;
mod program;
mod service;
mod shell;

use std::path::PathBuf;

use anyhow::{Context, ensure};

use crate::board::Profile;
use crate::link::{self, SPARE_FOLDERS, Target, USUAL_FOLDER, agent_command, quote};
use crate::stream::Facts;
pub(crate) use probe::deploy_probe;
use service::Service;
use shell::Shell;

const NO_LOGIN: &str = "installing needs an `ssh:` or `console:` login: \
    give --login, or `login` under [link] in the board's profile";

/// What to deploy. The default copies an agent only to a board that has none, or an older one.
#[derive(Clone, Debug, Default)]
pub struct DeployOptions {
    /// This agent, and not the one that `deploy` would pick or find on the board.
    pub agent: Option<PathBuf>,
    /// Replace an agent that is already there.
    pub force: bool,
    /// Install and start the service.
    pub service: bool,
}

/// What a deployment found and did.
#[derive(Clone, Debug, Default)]
pub struct Deployed {
    /// The agent's path on the board; unknown where there is no login.
    pub path: Option<String>,
    /// How many bytes the agent has, if it was copied.
    pub copied_bytes: Option<usize>,
    /// The service, if one was installed.
    pub service: Option<Service>,
    /// What the agent says of the board.
    pub facts: Facts,
}

/// What a board says of itself.
struct Survey {
    machine: String,
    /// The path of an agent that runs.
    agent: Option<String>,
}

/// Makes sure that the board has an agent that answers, and replaces one that is older than this
/// program. `progress` hears of each step.
pub fn deploy(
    profile: &Profile,
    options: &DeployOptions,
    progress: &mut dyn FnMut(&str),
) -> anyhow::Result<Deployed> {
    let is_chosen = options.force || options.agent.is_some();
    let mut deployed = install(profile, options, is_chosen, progress)?;
    let Some(lack) = age::shortfall(&deployed.facts) else { return Ok(deployed) };
    progress(&format!("the agent that answers {lack}"));
    if deployed.path.is_none() {
        progress(&format!("it stays, as {NO_LOGIN}"));
        return Ok(deployed);
    }
    if !is_chosen && deployed.copied_bytes.is_none() {
        deployed = install(profile, options, true, progress)?;
    }
    if age::shortfall(&deployed.facts).is_some() && options.agent.is_none() {
        progress("the older agent answers until it is restarted, which --service does");
    }
    Ok(deployed)
}

/// Copies an agent if the board has none or if `replaces` is set, and asks the agent for its facts.
fn install(
    profile: &Profile,
    options: &DeployOptions,
    replaces: bool,
    progress: &mut dyn FnMut(&str),
) -> anyhow::Result<Deployed> {
    let Some(login) = profile.link.login() else {
        ensure!(!options.force && !options.service && options.agent.is_none(), NO_LOGIN);
        let facts =
            identify(profile).with_context(|| format!("no agent answers, and {NO_LOGIN}"))?;
        return Ok(Deployed { facts, ..Deployed::default() });
    };

    let mut shell = Shell::open(login)?;
    let survey = survey(&mut shell, profile)?;
    let (path, copied_bytes) = match survey.agent {
        Some(path) if !replaces => (path, None),
        _ => provide(&mut shell, profile, options, &survey, progress)?,
    };
    if options.service {
        save_watch(profile, login, progress)?;
    }
    let service =
        options.service.then(|| service::install(&mut shell, profile, &path)).transpose()?;
    // A console serves one user at a time.
    drop(shell);

    let source = profile.link.source.as_deref().unwrap_or(login);
    let mut reached = profile.clone();
    reached.link.source = Some(source.into());
    reached.link.key_file =
        service.as_ref().and_then(|it| it.key_file.clone()).or(reached.link.key_file);
    let hint = if source == login || options.service { "" } else { " (--service starts it)" };
    let facts = identify(&reached).with_context(|| {
        format!("the agent is at {path}, but does not answer at {source}{hint}")
    })?;
    Ok(Deployed { path: Some(path), copied_bytes, service, facts })
}

/// A service that is restarted forgets its watch.
fn save_watch(
    profile: &Profile,
    login: &str,
    progress: &mut dyn FnMut(&str),
) -> anyhow::Result<()> {
    let is_apart = |_: &Target| profile.link.source.as_deref() != Some(login);
    let Some(target) = Target::of(profile).ok().filter(is_apart) else { return Ok(()) };
    Ok(link::save_watch(&target, &mut |update| {
        if let link::Update::Notice(text) = update {
            progress(&text);
        }
    })?)
}

fn identify(profile: &Profile) -> anyhow::Result<Facts> {
    Ok(link::identify(&Target::of(profile)?)?.facts)
}

fn survey(shell: &mut Shell, profile: &Profile) -> anyhow::Result<Survey> {
    // Marked lines, because a login may print a banner and a console the kernel's messages.
    let agent = agent_command(profile.agent.path.as_deref());
    let text = shell.run(&format!(
        "echo \"machine=$(uname -m)\"; a={agent}; \
         \"$a\" --version > /dev/null 2>&1 && echo \"agent=$a\"; true"
    ))?;
    let value = |key| text.lines().find_map(|line| Some(line.trim().strip_prefix(key)?.to_owned()));
    let machine = value("machine=").with_context(|| format!("the board says: {text}"))?;
    Ok(Survey { machine, agent: value("agent=") })
}

/// Gives the agent's path on the board, and its size if it had to be copied.
fn provide(
    shell: &mut Shell,
    profile: &Profile,
    options: &DeployOptions,
    survey: &Survey,
    progress: &mut dyn FnMut(&str),
) -> anyhow::Result<(String, Option<usize>)> {
    let file = match &options.agent {
        Some(file) => file.clone(),
        None => {
            program::find(program::target(&survey.machine, profile.target.as_deref())?, progress)?
        }
    };
    let context = || format!("agent {}", file.display());
    let whole = std::fs::read(&file).with_context(context)?;
    let stripped = elf::stripped(&whole).with_context(context)?;
    if !link::keep_log_table(&whole).unwrap_or(false) {
        progress(
            "this agent's log table cannot be kept, so its log will not be decoded; was it stripped?",
        );
    }
    if let Some(path) = &survey.agent
        && !options.force
        && (shell.holds(path, &stripped)? || shell.holds(path, &whole)?)
    {
        return Ok((path.clone(), None));
    }

    let path = choose_path(shell, profile)?;
    let new = format!("{path}.new");
    let mut told = 0;
    progress(&format!("copying the agent to {path}"));
    shell.upload(&new, &stripped, &mut |percent| {
        if percent >= told + 20 && percent < 100 {
            told = percent;
            progress(&format!("copied {percent}%"));
        }
    })?;
    activate(shell, &new, &path).with_context(|| {
        let family = elf::family(&whole);
        format!("{} (for {family}) does not run on this {} board", file.display(), survey.machine)
    })?;
    if profile.agent.path.is_none() {
        remove_other_copies(shell, &path)?;
    }
    Ok((path, Some(stripped.len())))
}

/// The first place where a program can be both written and run.
fn choose_path(shell: &mut Shell, profile: &Profile) -> anyhow::Result<String> {
    let paths = match &profile.agent.path {
        Some(path) => vec![path.clone()],
        None => [USUAL_FOLDER]
            .iter()
            .chain(&SPARE_FOLDERS)
            .map(|f| format!("{f}/dovetrace-agent"))
            .collect(),
    };
    first_usable(shell, &paths, "chmod 700 \"$p\" && \"$p\"")?.with_context(|| {
        format!(
            "the board lets no program be written and run at {}: set `path` under [agent] in its \
             profile",
            paths.join(" or ")
        )
    })
}

/// The first path where a script can be written that then passes `test`, which knows it as `$p`.
fn first_usable(shell: &mut Shell, paths: &[String], test: &str) -> anyhow::Result<Option<String>> {
    for path in paths {
        // A folder in /tmp that someone else made first must not hold code that root runs.
        let trusted =
            if path.starts_with("/tmp/") { "[ -O \"$d\" -a ! -L \"$d\" ]" } else { "true" };
        let trial = format!(
            "p={}.new; d=$(dirname \"$p\"); (umask 022; mkdir -p \"$d\") && {trusted} && \
             echo '#!/bin/sh' > \"$p\" && {{ {test}; s=$?; rm \"$p\"; [ $s = 0 ]; }}",
            quote(path)
        );
        if shell.ask(&trial)?.is_some() {
            return Ok(Some(path.clone()));
        }
    }
    Ok(None)
}

/// Only an agent that runs replaces the old one.
fn activate(shell: &mut Shell, new: &str, path: &str) -> anyhow::Result<String> {
    shell.run(&format!(
        "n={}; chmod 755 \"$n\" && \"$n\" --version | grep dovetrace-agent && mv -f \"$n\" {} && sync || \
         {{ rm -f \"$n\"; false; }}",
        quote(new),
        quote(path)
    ))
}

/// A copy from a time when the root was read-only would be found before the new one.
fn remove_other_copies(shell: &mut Shell, path: &str) -> anyhow::Result<()> {
    let copies = SPARE_FOLDERS.map(|folder| format!("{folder}/dovetrace-agent"));
    let others: Vec<_> = copies.into_iter().filter(|copy| copy != path).collect();
    shell.ask(&format!("rm -f {}", others.join(" ")))?;
    Ok(())
}
