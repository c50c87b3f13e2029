//! A recording as the user follows it on standard error, and steers it by signals.

use std::time::{Duration, Instant};

use dovetrace_shared::wire::{facts, tagged};
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGXFSZ};
use signal_hook::iterator::Signals;

use super::signals::hangup;
use super::{tell, warn};
use crate::capture::Keeping;
use crate::link::{Controls, Discard, Outcome, Progress, Session, Source, Update};
use crate::stream::{Catalog, Facts};
use crate::text::{counted, duration, grouped, loss};

/// How often progress is written where there is no terminal to redraw.
const PLAIN_PROGRESS: Duration = Duration::from_secs(10);
/// How long an agent can take before the user is told of the wait.
const NOTICEABLE: Duration = Duration::from_secs(2);
/// A signal within this time of the first is the same one: `timeout` sends it twice.
const ECHO: Duration = Duration::from_millis(100);

/// Runs a session, with its progress on standard error and under the control of signals.
pub fn record(
    session: &Session,
    keeping: Keeping,
    extras: tagged::Settings,
) -> anyhow::Result<Outcome> {
    let controls = controlled_by_signals()?;
    let bar = ProgressBar::new_spinner()
        .with_style(ProgressStyle::with_template("{spinner} {wide_msg}")?);
    let (mut plain_due, mut has_begun, mut was_connected) = (PLAIN_PROGRESS, false, true);
    // ssh may be asking for a password on the same terminal, and must not be drawn over.
    let may_prompt = matches!(session.target.source, Source::Ssh(_));
    let mut waiting_since = (!may_prompt).then(Instant::now);
    let outcome =
        session.run_with(keeping, extras, &controls, &mut Discard, &mut |update| match update {
            Update::Began(catalog) if !std::mem::replace(&mut has_begun, true) => {
                bar.suspend(|| introduce(catalog, session));
            }
            Update::Began(_) => {}
            Update::Progress(_) if !has_begun => {
                if waiting_since.take_if(|since| since.elapsed() > NOTICEABLE).is_some() {
                    tell("waiting", &format!("for the agent on {}", session.target.source));
                }
            }
            Update::Progress(progress) if !bar.is_hidden() => {
                let was_connected = std::mem::replace(&mut was_connected, progress.is_connected);
                if progress.is_connected || was_connected || !may_prompt {
                    bar.set_message(line(&progress, &controls));
                }
            }
            Update::Progress(progress) if progress.elapsed >= plain_due => {
                plain_due = progress.elapsed + PLAIN_PROGRESS.max(progress.elapsed / 10);
                tell("recording", &line(&progress, &controls));
            }
            Update::Progress(_) => {}
            Update::Notice(text) => bar.suspend(|| warn(&text)),
            Update::Log(text) => bar.suspend(|| tell("agent", &text)),
            Update::Console(text) => bar.suspend(|| tell("console", text)),
        });
    bar.finish_and_clear();
    Ok(outcome?)
}

/// Controls that a signal stops, and a second one abandons.
pub fn controlled_by_signals() -> anyhow::Result<Controls> {
    // With SIGXFSZ caught, a write past the file size limit fails as on a full disk.
    let mut signals =
        Signals::new([SIGINT, SIGTERM, SIGUSR1, SIGXFSZ].into_iter().chain(hangup()))?;
    let controls = Controls::default();
    let steered = controls.clone();
    std::thread::spawn(move || {
        let mut stopped: Option<Instant> = None;
        for signal in &mut signals {
            match signal {
                SIGXFSZ => {}
                SIGUSR1 => steered.request_window(),
                // A closing terminal and its shell each send one, so a second SIGHUP must not
                // abandon the capture.
                SIGHUP => steered.stop(),
                _ if stopped.get_or_insert_with(Instant::now).elapsed() > ECHO => steered.abandon(),
                _ => steered.stop(),
            }
        }
    });
    Ok(controls)
}

/// Says what is being recorded, and where that differs from what was asked.
fn introduce(catalog: &Catalog, session: &Session) {
    let known = &catalog.facts;
    let enabled = counted(known.events.len() as u64, "event");
    let probed = known.other.get(facts::PROBE_EVENTS).filter(|&count| count != "0");
    let probed =
        probed.map(|count| format!(", {count} of them from the probe")).unwrap_or_default();
    tell(
        if known.watch.is_some() { "watching" } else { "tracing" },
        &format!("{}, {enabled} enabled{probed}", board(known)),
    );
    state_memory(known);
    missing_events(known).inspect(|lack| warn(lack));
    if let Some(what) = joined(known) {
        tell("joined", what);
    } else if known.watch.is_some() && session.settings.watch.is_none() {
        warn("the agent is watching; --restart makes it stream");
    }
}

/// Such as `Linux 6.6.0, Xenomai 3.3.1, x86_64, 2 CPUs`.
pub fn board(known: &Facts) -> String {
    let kernel = known.kernel.as_deref().and_then(|kernel| kernel.split(" #").next());
    let parts = [
        known.replay.then(|| "a replay".into()),
        kernel.map(|kernel| format!("Linux {kernel}")),
        known.xenomai.as_ref().map(|version| format!("Xenomai {version}")),
        known.machine.clone(),
        Some(counted(known.cpus.into(), "CPU")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

/// What was joined, if anything.
pub fn joined(known: &Facts) -> Option<&'static str> {
    known
        .is_joined()
        .then_some("a watch that was running, with its own settings; --restart starts anew")
}

/// A sentence on the events that were asked for in vain, if any were.
pub fn missing_events(known: &Facts) -> Option<String> {
    let missing = &known.missing_events;
    (!missing.is_empty()).then(|| format!("the kernel lacks these events: {}", missing.join(", ")))
}

fn state_memory(known: &Facts) {
    let number = |key| known.other.get(key).and_then(|value| value.parse::<u64>().ok());
    let is_locked = known.other.get(facts::MEMORY_LOCKED).is_some_and(|locked| locked == "yes");
    let lock = if is_locked { "locked" } else { "not locked" };
    let granted = number(facts::BUFFER_KB);
    let parts = [
        number(facts::MEMORY_KB).map(|kb| format!("{} KiB in the agent, {lock}", grouped(kb))),
        number(facts::RING_KB).map(|kb| format!("{} KiB of that per CPU", grouped(kb))),
        granted.map(|kb| format!("{} KiB of kernel buffer per CPU", grouped(kb))),
    ];
    let parts: Vec<String> = parts.into_iter().flatten().collect();
    if !parts.is_empty() {
        tell("memory", &parts.join("; "));
    }
    if let Some((granted, asked)) = granted.zip(number(facts::BUFFER_ASKED_KB))
        && granted < asked
    {
        warn(&format!("the kernel gave a buffer of {granted} KiB per CPU, not {asked} KiB"));
    }
}

/// What has come so far.
pub fn figures(progress: &Progress) -> String {
    let windows = match (progress.windows, progress.dropped_windows) {
        (0, 0) => String::new(),
        (kept, 0) => format!(", {}", counted(kept, "window")),
        (kept, more) => format!(", {} ({} more dropped)", counted(kept, "window"), grouped(more)),
    };
    format!("{}{windows}, {}", counted(progress.events, "event"), HumanBytes(progress.bytes))
}

fn line(progress: &Progress, controls: &Controls) -> String {
    let state = match progress.is_connected {
        false => "; waiting for the agent",
        true if controls.is_stopped() => "; finishing, Ctrl-C again to give up",
        true => "",
    };
    let elapsed = duration(progress.elapsed.as_nanos() as u64);
    format!("{elapsed}: {}; lost: {}{state}", figures(progress), loss(progress.loss))
}
