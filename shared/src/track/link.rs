//! One hop of a chain: a producer thread, and the consumer that it wakes. It holds the stages that
//! the latest input has passed, and estimates whether more inputs are queued behind that one.
//!
//! Posting to a busy consumer wakes no one and leaves no event. So a link learns in which of its
//! cycles the producer posts, and how far into them, and assumes an input at those instants.

use super::Ns;
use super::chains::{ChainCycle, Stage};
use super::findings::{Cause, Cycle, Release, Thread};
use super::usual::Usual;

/// A producer that has not woken its consumer for this many expected inputs no longer feeds it.
const STALE_TURNS: u32 = 16;

/// The stages that an input has been through.
#[derive(Clone, Debug, Default)]
pub struct Route {
    pub cycle: ChainCycle,
    /// From this stage on, each output is known to belong to this input. Before it, inputs were
    /// queued.
    pub clear_from: usize,
    /// Whether earlier stages were dropped, because there were too many or a thread occurred twice.
    pub is_cut: bool,
}

impl Route {
    /// Adds the next stage.
    pub fn push(&mut self, stage: Stage) {
        let stages = &self.cycle.stages;
        let circle = stages.iter().position(|it| it.pid == stage.pid);
        if let Some(last) = circle.or(stages.is_full().then_some(0)) {
            self.start_at(last + 1);
        }
        let _ = self.cycle.stages.push(stage);
    }

    /// Drops the stages before this one.
    pub fn start_at(&mut self, first: usize) {
        for _ in 0..first {
            let dropped = self.cycle.stages.remove(0);
            self.cycle.due_ns = self.cycle.due_ns.saturating_add_signed(dropped.ns);
            (self.cycle.estimated, self.cycle.release) = (false, Release::Thread);
            (self.clear_from, self.is_cut) = (self.clear_from.saturating_sub(1), true);
        }
    }
}

/// A thread's stage, which took `ns`. `cycle` is the thread's cycle up to the stage's end.
pub fn stage(thread: &Thread, cycle: &Cycle, ns: Ns) -> Stage {
    let usual_ns = cycle.parts.iter().map(|part| part.usual_ns.max(0)).sum();
    let (Thread { pid, name, .. }, part) = (*thread, cycle.most_excess());
    Stage { pid, name, cpu: cycle.cpu, ns, usual_ns: (usual_ns > 0).then_some(usual_ns), part }
}

/// Inputs that were probably posted while the consumer was busy.
#[derive(Clone, Copy, Debug)]
pub struct Backlog {
    /// The earliest that the first and the last of them can have come.
    pub first: Ns,
    last: Ns,
    pub inputs: u32,
}

#[derive(Clone, Debug, Default)]
pub struct Link {
    /// The two threads' slots.
    pub producer: usize,
    pub consumer: usize,
    /// The latest input's way up to the consumer.
    pub route: Route,
    /// When it woke the consumer, whose cycle is due at that instant.
    pub woke_at: Option<Ns>,
    /// Whether the consumer may still be working on that input after the wait that seems to end its
    /// cycle.
    pub may_go_on: bool,
    /// The producer's cycles since that wake-up, and how many it usually runs for each input.
    rounds: u32,
    stride: Usual,
    /// The shortest time from the producer's due instant to the wake-up.
    soonest: Option<Ns>,
    /// What each of [`Cause::PARTS`] usually takes of that time.
    parts: [Usual; Cause::PARTS.len()],
    /// The consumer's own time for one input.
    one_input: Usual,
    expected: Option<Backlog>,
}

impl Link {
    /// Whether it has carried enough inputs for its stride to be known.
    pub fn is_settled(&self) -> bool {
        self.stride.settled().is_some()
    }

    /// Whether its producer can be expected to go on feeding the consumer.
    pub fn is_live(&self) -> bool {
        self.is_settled() && self.rounds / self.stride() <= STALE_TURNS
    }

    /// Whether the producer is still in the cycle in which it last woke the consumer.
    pub fn is_in_same_round(&self) -> bool {
        self.rounds == 0
    }

    /// How many of the producer's cycles make one input.
    pub fn stride(&self) -> u32 {
        self.stride.get().map_or(1, |rounds| rounds as u32)
    }

    /// The producer begins a cycle.
    pub fn produces(&mut self, due: Ns) {
        self.rounds = self.rounds.saturating_add(1);
        if self.rounds.is_multiple_of(self.stride()) {
            self.expect(due + self.soonest.unwrap_or(0), 1);
        }
    }

    /// The producer is next due at `due`. If it is still busy then, no event shows that release.
    pub fn may_produce(&mut self, due: Ns) {
        if self.stride() == 1 {
            self.expect(due.saturating_add(self.soonest.unwrap_or(0)), 0);
        }
    }

    /// More inputs can come from `at` on.
    pub fn expect(&mut self, at: Ns, inputs: u32) {
        let backlog = self.expected.get_or_insert(Backlog { first: at, last: at, inputs: 0 });
        (backlog.last, backlog.inputs) = (at, backlog.inputs.saturating_add(inputs));
    }

    /// The producer wakes the consumer. Sets the `usual_ns` of the parts of its `cycle` to what
    /// they usually take up to this point.
    pub fn wakes(&mut self, at: Ns, cycle: &mut Cycle) {
        if self.rounds > 0 {
            self.stride.add(self.rounds.into());
        }
        let ns = at - cycle.due_ns as Ns;
        self.soonest = Some(self.soonest.map_or(ns, |soonest| soonest.min(ns)));
        (self.woke_at, self.may_go_on, self.rounds, self.expected) = (Some(at), false, 0, None);
        for (cause, usual) in Cause::PARTS.iter().zip(&mut self.parts) {
            let ns = cycle.parts.iter_mut().find(|part| part.cause == *cause).map_or(0, |part| {
                part.usual_ns = usual.settled().unwrap_or(0).min(part.ns);
                part.ns
            });
            usual.add(ns);
        }
    }

    /// The inputs that should have come by `at`.
    pub fn backlog(&self, at: Ns) -> Option<Backlog> {
        let all = self.expected.filter(|backlog| backlog.first <= at)?;
        Some(Backlog { inputs: all.inputs.saturating_sub((all.last > at).into()), ..all })
    }

    /// The consumer's cycle has ended at `at`, so it has handled all inputs up to then.
    pub fn drain(&mut self, at: Ns) {
        if let Some(Backlog { last, .. }) = self.backlog(at) {
            self.expected = (last > at).then_some(Backlog { first: last, last, inputs: 1 });
        }
    }

    /// Whether a cycle of the consumer handled only one input. If more may have been queued, it did
    /// if `own_ns` is at most 1.5 times the usual for one.
    pub fn had_one_input(&mut self, own_ns: Ns, may_have_more: bool) -> bool {
        if !may_have_more {
            self.one_input.add(own_ns);
        }
        !may_have_more || self.one_input.get().is_some_and(|usual| own_ns - usual <= usual / 2)
    }
}
