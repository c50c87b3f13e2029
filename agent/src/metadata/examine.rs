//! What `doctor` needs: the board's settings, and what one traced event costs on it.

use core::fmt::Write;

use dovetrace_shared::wire::tagged::Capabilities;
use dovetrace_shared::wire::{List, Message, facts as key};
use dovetrace_shared::{cores, glob};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::facts;
use super::files::{send_file, send_lines};
use crate::fault::Fault;
use crate::link::{Channel, Closed, Link, Meanwhile};
use crate::setup::Setup;
use crate::system::clock;
use crate::system::file::Folder;
use crate::system::text::valid_text;
use crate::tracefs::Tracefs;
use crate::tracefs::instance::Instance;

/// The cost of an event is the least of this many rounds, each of this many events.
const ROUNDS: usize = 25;
const EVENTS_PER_ROUND: u64 = 40;

/// Sends a part of what `doctor` needs.
pub type Survey<'a> = &'a mut dyn FnMut(&mut Channel<'_>) -> Result<(), Closed>;

/// Answers an order that records nothing: with the board's facts, and for `doctor` with a survey.
pub fn answer(
    link: &mut Link,
    meanwhile: Meanwhile<'_>,
    tracefs: Option<&Tracefs<'_>>,
    memory: facts::Memory,
    survey: Option<Survey<'_>>,
) -> Result<(), Closed> {
    let mut channel = Channel { link, meanwhile };
    facts::of_board(&mut channel, tracefs, memory)?;
    channel.fact(Capabilities::FACT, format_args!("{}", Capabilities::ours().0))?;
    if let Some(survey) = survey {
        for index in 0..channel.link.key_weaknesses.len() {
            if let Some(words) = channel.link.key_weaknesses[index].as_ref().map(Fault::words) {
                channel.fact(key::KEY_WARNING, format_args!("{words}"))?;
            }
        }
        survey(&mut channel)?;
        if tracefs.is_none_or(|tracefs| tracefs.live) {
            send_files(&mut channel)?;
        }
    }
    channel.end(List::default())
}

/// Sends what a recording has got of the kernel.
pub fn send_setup(
    channel: &mut Channel<'_>,
    setup: &Setup<'_>,
    given_kb: Option<u32>,
) -> Result<(), Closed> {
    channel.fact(key::TRACEFS, format_args!("{}", setup.tracefs.path))?;
    facts::of_setup(channel, setup, given_kb)
}

/// Sends what a recording would get, as tried in an instance, or why there can be none.
pub fn send_trial(
    channel: &mut Channel<'_>,
    setup: Result<Setup<'_>, Fault>,
) -> Result<(), Closed> {
    let tried = setup.and_then(|setup| {
        let instance = setup.tracefs.live.then(|| Instance::create(setup.tracefs, "-survey"));
        Ok((setup, instance.transpose()?))
    });
    match tried {
        Ok((setup, None)) => send_setup(channel, &setup, None),
        Ok((setup, Some(instance))) => {
            instance.resize(setup.buffer_kb);
            send_setup(channel, &setup, instance.buffer_kb())?;
            let cost_ns = event_cost_ns(&instance);
            cost_ns.map_or(Ok(()), |ns| channel.fact(key::EVENT_COST_NS, format_args!("{ns}")))
        }
        Err(fault) => channel.fact(key::TRACEFS_ERROR, format_args!("{fault}")),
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
fn send_files(channel: &mut Channel<'_>) -> Result<(), Closed> {
    key::EXAMINED_FILES
        .iter()
        .copied()
        .chain(cores::files().flat_map(|files| [files.cpus, files.gravity]))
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
