//! What a host needs to name the culprits in findings and sums.

use dovetrace_shared::track::findings::{Culprit, Finding, Stop, Thread};
use dovetrace_shared::track::sums::Sums;

use crate::recording::Recording;

/// Something that a finding refers to.
#[derive(PartialEq, Eq)]
enum Referent {
    /// A thread.
    Task(i32),
    /// A kernel address.
    Symbol(u64),
    /// An address in a thread's process.
    UserCode(i32, u64),
    /// The copy of a stack.
    StackCopy(u64),
}

/// What has been referred to while events were merged, and has yet to be noted in the recording.
#[derive(Default)]
pub struct Referred(heapless::Vec<Referent, 128>);

impl Referred {
    fn add(&mut self, referent: Referent) {
        if !self.0.contains(&referent) {
            let _ = self.0.push(referent);
        }
    }

    /// A thread, for its process.
    pub fn task(&mut self, pid: i32) {
        self.add(Referent::Task(pid));
    }

    /// A culprit.
    pub fn culprit(&mut self, culprit: Culprit) {
        match culprit {
            Culprit::Task { pid, name } if name.is_empty() => self.task(pid),
            Culprit::Function { address } | Culprit::Timer { address, .. } => {
                self.add(Referent::Symbol(address));
            }
            _ => {}
        }
    }

    fn stop(&mut self, stop: &Stop) {
        self.culprit(stop.culprit);
        self.culprit(stop.root.culprit);
    }

    /// All that a finding refers to.
    pub fn finding(&mut self, thread: &Thread, finding: &Finding) {
        match finding {
            Finding::Wakeup(it) => it.segments.iter().for_each(|it| self.culprit(it.culprit)),
            Finding::Cycle(cycle) => cycle.parts.iter().for_each(|part| {
                self.culprit(part.culprit);
                self.culprit(part.root.culprit);
            }),
            Finding::LockWait(wait) => {
                self.culprit(wait.holder);
                self.culprit(wait.root.culprit);
            }
            Finding::ModeSwitch(it) => {
                self.add(Referent::UserCode(thread.pid, it.user_stack[0]));
                if !it.phase.is_harmless() {
                    self.add(Referent::StackCopy(it.stack_copy));
                }
            }
            Finding::Preemption(preemption) => self.culprit(preemption.culprit),
            Finding::Stop(stop) => self.stop(stop),
        }
    }

    /// All that a thread's sums refer to.
    pub fn sums(&mut self, sums: &Sums) {
        for blames in [&sums.blames, &sums.outliers, &sums.preemptions] {
            blames.0.iter().for_each(|blame| self.culprit(blame.culprit));
        }
        sums.sites.iter().for_each(|site| self.add(Referent::StackCopy(site.stack_copy)));
        sums.thread.stop.iter().for_each(|stop| self.stop(stop));
    }

    /// Has them all looked up for the host.
    pub fn note(&mut self, recording: &Recording<'_>) {
        let wanted = &mut recording.seen().wanted;
        while let Some(referent) = self.0.pop() {
            match referent {
                Referent::Task(pid) => wanted.note_task(pid),
                Referent::Symbol(address) => wanted.symbols.note(address),
                Referent::UserCode(pid, address) => wanted.note_user_code(pid, address),
                Referent::StackCopy(id) => recording.stack_copies.want(id),
            }
        }
    }
}
