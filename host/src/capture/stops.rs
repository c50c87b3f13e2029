//! What a user who follows a watch is told when a loop stops.

use dovetrace_shared::track::Name;
use dovetrace_shared::track::findings::{Cause, Culprit, Killer, Stop, StopKind, Thread};

use crate::stream::Catalog;
use crate::text::instant;

pub fn sentence(thread: &Thread, stop: &Stop, catalog: &Catalog) -> String {
    let task = |pid, name: Name| match catalog.names.task(pid) {
        _ if !name.is_empty() => {
            format!("{} (pid {pid})", String::from_utf8_lossy(name.as_bytes()))
        }
        Some(name) => format!("{name} (pid {pid})"),
        None => format!("pid {pid}"),
    };
    let how = match (stop.kind, stop.cause, stop.culprit) {
        (StopKind::Runaway, ..) => "it runs, and does not return to its wait".into(),
        (StopKind::Demoted, ..) => "it has lost its real-time priority".into(),
        (StopKind::Killed, ..) => match stop.killed {
            Some((_, Killer::Watchdog)) => "the watchdog killed it".into(),
            Some((_, Killer::Signal(number))) => format!("signal {number} killed it"),
            None => "it was killed".into(),
        },
        (_, Cause::Lock, Culprit::Task { pid, name }) => {
            let deadlock = if stop.is_deadlock { ", in a deadlock" } else { "" };
            format!("it waits for a mutex that {} holds{deadlock}", task(pid, name))
        }
        (_, Cause::Lock, _) => "it waits for a mutex".into(),
        (_, Cause::Preempted, Culprit::Task { pid, name }) => {
            format!("{} has its CPU", task(pid, name))
        }
        (_, Cause::Preempted | Cause::Throttled, _) => "it is kept from its CPU".into(),
        _ => "it is blocked".into(),
    };
    format!(
        "the loop of {} stopped at {}: {how}",
        task(thread.pid, thread.name),
        instant(stop.at_ns)
    )
}
