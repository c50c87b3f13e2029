//! What the switches alone tell: who ran, who preempted whom, and where switches are missing.

use dovetrace_shared::track::Name;
use dovetrace_shared::track::findings::{Cause, Culprit};
use dovetrace_shared::track::signal::{Origin, Peer, Signal, Stage, Switch};
use dovetrace_shared::track::sums::Blames;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::explain::Context;
use super::{Preemptor, thread_name};
use crate::stream::Event;

/// The most tasks that are counted.
const MAX_TASKS: usize = 4096;

/// A task's time on the CPUs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Ran {
    pub name: String,
    pub pid: i32,
    /// From each switch to it until the next one, of the same scheduler.
    pub ns: u64,
    /// Who got its CPU while it was runnable, and how long it then waited; the costliest first.
    pub preemptions: Vec<Preemptor>,
}

#[derive(Debug, Default)]
struct Task {
    name: Name,
    ns: u64,
    preemptions: Blames,
    /// Since when it waits for a CPU, and who took that.
    preempted: Option<(u64, Culprit)>,
}

#[derive(Debug, Default)]
pub struct Turns {
    /// For each CPU and stage, whom the latest switch was to, and when.
    current: Vec<[Option<(i32, u64)>; 2]>,
    tasks: FxHashMap<i32, Task>,
}

impl Turns {
    /// Takes a switch, and `counts` it or not. Says whether switches are missing before it, as they
    /// are from a trace that was filtered.
    #[inline(never)]
    pub fn switch(&mut self, event: &Event<'_>, counts: bool) -> bool {
        let Some(binding) = &event.format.binding else { return false };
        let Signal::Switch(switch) = binding.read(event.record) else { return false };
        let core = binding.core();
        let (cpu, stage) = (event.cpu as usize, Origin { core, ..Origin::default() }.stage());
        if self.current.len() <= cpu {
            self.current.resize(cpu + 1, [None; 2]);
        }
        let before = self.current[cpu][stage as usize].replace((switch.next.pid, event.at_ns));
        let is_broken = before.is_some_and(|(pid, _)| match stage {
            // A core gives a thread that has exited no pid.
            Stage::OutOfBand if switch.prev.pid <= 0 => pid > 0 && pid == switch.next.pid,
            // The tracker follows a deadline task's yields by its timer.
            _ => pid != switch.prev.pid && !switch.may_yield_budget,
        });
        if is_broken {
            self.forget_preemptions();
        }
        if counts {
            let since_ns = before.filter(|_| !is_broken).map_or(event.at_ns, |(_, at_ns)| at_ns);
            self.count(&switch, since_ns, event.at_ns);
        }
        is_broken
    }

    /// Events are missing after the latest ones.
    pub fn lose(&mut self) {
        self.current.clear();
        self.forget_preemptions();
    }

    fn forget_preemptions(&mut self) {
        self.tasks.values_mut().for_each(|task| task.preempted = None);
    }

    fn count(
        &mut self,
        Switch { prev, next, blocked, .. }: &Switch<'_>,
        since_ns: u64,
        at_ns: u64,
    ) {
        if let Some(task) = self.task(prev) {
            task.ns = task.ns.saturating_add(at_ns.saturating_sub(since_ns));
            let is_preempted = !blocked.is_waiting() && !blocked.in_band && next.pid > 0;
            let by = Culprit::Task { pid: next.pid, name: Name::new(next.name) };
            task.preempted = is_preempted.then_some((at_ns, by));
        }
        if let Some(task) = self.task(next)
            && let Some((from_ns, by)) = task.preempted.take()
        {
            task.preemptions.add(Cause::Preempted, by, at_ns.saturating_sub(from_ns) as i64);
        }
    }

    fn task(&mut self, peer: &Peer<'_>) -> Option<&mut Task> {
        let has_room = self.tasks.len() < MAX_TASKS || self.tasks.contains_key(&peer.pid);
        let task = (peer.pid > 0 && has_room).then(|| self.tasks.entry(peer.pid).or_default())?;
        task.name = Name::new(peer.name);
        Some(task)
    }

    /// The tasks, the one that ran longest first.
    pub fn ran(&self, context: &Context<'_>) -> Vec<Ran> {
        let ran = |(&pid, task): (&i32, &Task)| Ran {
            name: thread_name(pid, &task.name, context.catalog),
            pid,
            ns: task.ns,
            preemptions: context.preemptors(&task.preemptions),
        };
        let mut all: Vec<_> = self.tasks.iter().map(ran).collect();
        all.retain(|it| it.ns > 0 || !it.preemptions.is_empty());
        all.sort_by_key(|it| (std::cmp::Reverse(it.ns), it.pid));
        all
    }
}
