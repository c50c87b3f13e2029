//! What `doctor` needs: the board's settings, and what one traced event costs on it.

use core::fmt::Write;

use dovetrace_shared::glob;
use dovetrace_shared::wire::{Message, facts as key};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{facts, send_file, send_lines};
use crate::fault::Words;
use crate::link::{Channel, Closed};
use crate::recording::Setup;
use crate::system::clock;
use crate::system::file::Folder;
use crate::system::text::valid_text;
use crate::tracefs::instance::Instance;

/// The cost of an event is the least of this many rounds, each of this many events.
const ROUNDS: usize = 25;
const EVENTS_PER_ROUND: u64 = 40;

/// Sends what a recording gets, or why there can be none. With `measure`, the setup's instance is
/// free to be used for that.
pub fn send_survey(
    channel: &mut Channel<'_>,
    setup: Result<&Setup<'_>, &Words>,
    measure: bool,
) -> Result<(), Closed> {
    match setup {
        Ok(setup) => {
            channel.fact(key::TRACEFS, format_args!("{}", setup.tracefs.path))?;
            facts::of_setup(channel, setup)?;
            let cost_ns = setup.instance().filter(|_| measure).and_then(event_cost_ns);
            cost_ns.map_or(Ok(()), |ns| channel.fact(key::EVENT_COST_NS, format_args!("{ns}")))
        }
        Err(words) => channel.fact(key::TRACEFS_ERROR, format_args!("{words}")),
    }
}

/// Times a system call that passes one tracepoint, without it and with it. Sending a signal that
/// is ignored is such a call, and no real-time thread meets that tracepoint.
fn event_cost_ns(instance: &Instance<'_>) -> Option<u64> {
    let own = Pid::this();
    let round = |_| {
        let start_ns = clock::now_ns();
        (0..EVENTS_PER_ROUND).for_each(|_| _ = kill(own, Signal::SIGURG));
        clock::now_ns() - start_ns
    };
    let without_ns = (0..ROUNDS).map(round).min()?;
    instance.enable("signal", "signal_generate").ok()?;
    instance.switch(true).ok()?;
    let with_ns = (0..ROUNDS).map(round).min()?;
    Some(with_ns.checked_sub(without_ns)? / EVENTS_PER_ROUND)
}

/// Sends the running kernel's files that `doctor` reads.
pub fn send_files(channel: &mut Channel<'_>) -> Result<(), Closed> {
    key::EXAMINED_FILES
        .iter()
        .try_for_each(|pattern| send_matches(channel, "", pattern.strip_prefix('/')))?;
    let names = nix::sys::utsname::uname().ok();
    let Some(names) = names.filter(|_| !Folder::CURRENT.has(format_args!("/proc/config.gz")))
    else {
        return Ok(());
    };
    let release = valid_text(names.release().as_encoded_bytes());
    let mut part = heapless::Vec::<u8, { 2 * Channel::PART }>::new();
    let mut send = |bytes: &[u8]| channel.send(&Message::File { path: key::BOOT_CONFIG, bytes });
    send_lines(&Folder::CURRENT, format_args!("/boot/config-{release}"), &mut |line| {
        if line.ends_with(b"=y") && part.extend_from_slice(line).is_ok() {
            let _ = part.push(b'\n');
        }
        if part.len() < Channel::PART { Ok(()) } else { send(&core::mem::take(&mut part)) }
    })?;
    if part.is_empty() { Ok(()) } else { send(&part) }
}

/// Sends the files under `folder` that the rest of a pattern matches, or with no rest that file.
fn send_matches(channel: &mut Channel<'_>, folder: &str, rest: Option<&str>) -> Result<(), Closed> {
    let Some(pattern) = rest else {
        return send_file(&Folder::CURRENT, format_args!("{folder}"), &mut |bytes, _| {
            channel.send(&Message::File { path: folder, bytes })
        });
    };
    let (step, rest) =
        pattern.split_once('/').map_or((pattern, None), |(step, rest)| (step, Some(rest)));
    let mut outcome = Ok(());
    let mut descend = |name: &str| {
        let mut path = heapless::String::<256>::new();
        if outcome.is_ok() && write!(path.as_mut_view(), "{folder}/{name}").is_ok() {
            outcome = send_matches(channel, &path, rest);
        }
    };
    if step.contains('*') {
        let _ = Folder::CURRENT.list(format_args!("{folder}/"), &mut |name| {
            if glob::matches(step.as_bytes(), name.as_bytes()) {
                descend(name);
            }
        });
    } else {
        descend(step);
    }
    outcome
}
