//! Follows an input from thread to thread, along the wake-ups that begin their cycles.

use super::dispatch::Dispatch;
use crate::least::least_by;
use crate::track::chains::{ChainCycle, ChainRule, Stage};
use crate::track::findings::{Cause, Class, Cycle, Pace, Release};
use crate::track::link::{self, Backlog, Link, Route};
use crate::track::signal::{self, Context};
use crate::track::state::State;
use crate::track::who::Who;
use crate::track::{Ns, blank};

impl Dispatch<'_> {
    fn links(&mut self) -> &mut [Link] {
        &mut self.links[..self.globals.links]
    }

    /// The link whose input began the thread's cycle that was due at `due`.
    fn input_of(&mut self, slot: usize, due: Option<Ns>) -> Option<usize> {
        let is_it = |link: &Link| link.consumer == slot && due.is_some() && link.woke_at == due;
        self.links().iter().position(is_it)
    }

    /// The real-time thread that is waking another, if one is.
    fn producer(&self, waker: Who) -> Option<usize> {
        // Where an in-band interrupt's entry is not recorded, only the event's flags show it.
        let is_in_interrupt =
            self.origin.stage() == signal::Stage::InBand && self.origin.context == Context::Hardirq;
        let slot = self.threads.find(self.origin.pid).filter(|_| !is_in_interrupt)?;
        let thread = &self.threads[slot].info;
        // An interrupt's thread runs the soft interrupts that it has raised.
        let is_its_softirq = thread.is_kernel && matches!(waker, Who::Softirq(_));
        let is_waker = waker.thread() == Some(thread.pid) || is_its_softirq;
        (is_waker && thread.class != Class::Ordinary).then_some(slot)
    }

    /// The thread begins a cycle after a wait that began at `waits_since`.
    pub fn begin_stage(&mut self, slot: usize, (by, waker): (Release, Who), waits_since: Ns) {
        let thread = &self.threads[slot];
        let is_real_time = thread.info.class != Class::Ordinary;
        if let Some(due) = thread.cycles.due().filter(|_| thread.is_linked) {
            let outputs = self.links().iter_mut().filter(|link| link.producer == slot);
            outputs.for_each(|link| link.produces(due));
        }
        if by == Release::Thread
            && is_real_time
            && let Some(producer) = self.producer(waker).filter(|&producer| producer != slot)
        {
            self.pass_on(producer, slot, waits_since);
        }
    }

    /// The producer wakes the consumer, which ends its own stage.
    #[inline(never)]
    fn pass_on(&mut self, producer: usize, consumer: usize, waits_since: Ns) {
        let (at, thread) = (self.at, &self.threads[producer]);
        let is_held = thread.runnable.as_ref().is_some_and(|it| it.held.is_some());
        if is_held || thread.has_sysexit != Some(true) {
            self.end_at_switch(producer);
        }
        let Some(mut cycle) = self.open_cycle(producer, at) else { return };
        // Until a thread's pace is settled, a wait inside its cycle may yet turn out to be that pace.
        if !self.threads[producer].pacing.is_settled() && cycle.part(Cause::Waiting).ns > 0 {
            return;
        }
        let Some(place) = self.link(producer, consumer) else { return };
        let due = cycle.due_ns as Ns;
        let input = self.input_of(producer, Some(due));
        let mut route = input.map(|input| self.links[input].route.clone()).unwrap_or_default();
        let backlog = self.backlog(producer, input, (due, at));
        let (thread, link) = (&self.threads[producer], &mut self.links[place]);
        if input.is_none() {
            (route.cycle.due_ns, route.cycle.estimated) = (cycle.due_ns, cycle.estimated);
            route.cycle.release = match thread.info.pace {
                Pace::Timer | Pace::Delay => Release::Timer,
                Pace::Interrupt => Release::Irq,
                Pace::Thread | Pace::Unknown => Release::Thread,
            };
        }
        // If the producer had several inputs queued, only its first output is known to belong to
        // the first of them, and only if it makes one output for each input.
        let has_more = backlog.is_some() || cycle.broke.overrun;
        let is_unclear = has_more && (waits_since > due || link.stride() > 1);
        link.wakes(at, &mut cycle);
        if has_more {
            link.expect(at, backlog.filter(|_| !is_unclear).map_or(0, |it| it.inputs));
        } else if let Some(period) = thread.pacing.period() {
            link.may_produce(due + period);
        }
        route.push(link::stage(&thread.info, &cycle, at - due));
        if is_unclear || thread.is_in_doubt {
            route.clear_from = route.cycle.stages.len();
        }
        link.route = route;
    }

    /// The link between two threads, added if it is new and there is room.
    fn link(&mut self, producer: usize, consumer: usize) -> Option<usize> {
        let is_it = |link: &Link| (link.producer, link.consumer) == (producer, consumer);
        if let Some(known) = self.links().iter().position(is_it) {
            return Some(known);
        }
        let place = if self.globals.links < self.links.len() {
            (self.globals.links, self.has_grown) = (self.globals.links + 1, true);
            self.globals.links - 1
        } else {
            let unsettled = self.links.iter().enumerate().filter(|(_, link)| !link.is_settled());
            let Some((oldest, _)) = least_by(unsettled, |(_, link)| link.woke_at) else {
                self.globals.overall.untracked += u64::from(!self.globals.chains.is_empty());
                return None;
            };
            oldest
        };
        let link = &mut self.links[place];
        *link = blank();
        (link.producer, link.consumer) = (producer, consumer);
        (self.threads[producer].is_linked, self.threads[consumer].is_linked) = (true, true);
        Some(place)
    }

    /// The inputs that a link may have queued between `due` and `at`. The consumer's cycle began at
    /// `due`, with an input from the link `input`.
    fn backlog_in(
        &self,
        place: usize,
        input: Option<usize>,
        (due, at): (Ns, Ns),
    ) -> Option<Backlog> {
        let link = &self.links[place];
        let producer = &self.threads[link.producer].scheduling;
        // What another producer posted before then would have woken the consumer.
        let has_slept = matches!(producer.state(), State::Waiting(_)) && producer.since() <= due;
        link.backlog(at).filter(|_| input == Some(place) || (link.is_live() && !has_slept))
    }

    /// The earliest such backlog in any of a thread's links.
    fn backlog(&self, slot: usize, input: Option<usize>, busy: (Ns, Ns)) -> Option<Backlog> {
        let inputs = (0..self.globals.links).filter(|&place| self.links[place].consumer == slot);
        least_by(inputs.filter_map(|place| self.backlog_in(place, input, busy)), |it| it.first)
    }

    /// The thread is woken, and only now is its last cycle known to have ended where it went to
    /// sleep. The waker shows whether it had finished with that cycle's input.
    pub fn weigh_waker(&mut self, slot: usize, waker: Who) {
        let Some(due) = self.threads[slot].cycles.due() else { return };
        let Some((input, waker)) = self.input_of(slot, Some(due)).zip(self.producer(waker)) else {
            return;
        };
        let (at, link) = (self.at, &mut self.links[input]);
        // Another producer may fill the same queue, or have the second input that the thread needs.
        link.may_go_on = waker != link.producer;
        // The same producer wakes it again for the same input, as when it signals a condition
        // variable and then unlocks the mutex.
        if waker == link.producer && link.is_in_same_round() && link.backlog(at).is_none() {
            link.woke_at = None;
        }
    }

    /// The thread's cycle has ended, and with it each chain that ends with this thread.
    pub fn end_stage(&mut self, slot: usize, cycle: &Cycle) {
        let due = cycle.due_ns as Ns;
        let busy @ (_, end) = (due, due + cycle.response_ns as Ns);
        let input = self.input_of(slot, Some(due));
        let backlog = self.backlog(slot, input, busy);
        let own_ns = cycle.part(Cause::OwnCode).ns;
        let had_one =
            input.is_none_or(|input| self.links[input].had_one_input(own_ns, backlog.is_some()));
        // With several inputs, the first was still in work when the second came, or the thread
        // would have slept in between. That bounds its time from below.
        let first_done = backlog.filter(|_| !had_one).map(|backlog| backlog.first);
        let ran = due + cycle.part(Cause::Latency).ns;
        let ns = first_done.map_or(end, |at| at.max(ran).min(end)) - due;
        let last = link::stage(&self.threads[slot].info, cycle, ns);
        for place in 0..self.globals.links {
            if self.links[place].consumer != slot {
                continue;
            }
            let swallowed = self.backlog_in(place, input, busy).filter(|_| !had_one);
            let swallowed = swallowed.map_or(0, |backlog| backlog.inputs);
            self.links[place].drain(end);
            if input == Some(place) {
                let is_bound = !had_one || self.links[place].may_go_on;
                self.report_chains(place, last, swallowed.saturating_add(is_bound.into()), true);
            } else if swallowed > 0 {
                self.report_chains(place, last, swallowed, false);
            }
        }
    }

    /// Reports a link's route with its `last` stage: once whole, and once for each rule that
    /// matches. `its_own` is false if another link's input began that stage.
    fn report_chains(&mut self, place: usize, last: Stage, unmeasured: u32, its_own: bool) {
        let link = &self.links[place];
        let age_ns =
            link.route.cycle.due_ns.saturating_sub(self.threads[link.consumer].info.first_ns);
        if age_ns < self.globals.rules.warm_up_ns {
            return;
        }
        let mut whole = link.route.clone();
        whole.push(last);
        let mut report = |Route { cycle, clear_from, .. }: &mut Route, rule, deadline_ns| {
            let is_clear = its_own && *clear_from == 0;
            let is_over = |ns: u64| i128::from(cycle.end_to_end_ns()) > ns.into();
            cycle.missed_deadline = is_clear && Option::is_some_and(deadline_ns, is_over);
            (cycle.rule, cycle.unmeasured) = (rule, unmeasured.max((!is_clear).into()));
            self.observer.chain_cycle(cycle);
        };
        if !whole.is_cut {
            report(&mut whole, 0, None);
        }
        for (number, rule) in (1..).zip(&self.globals.chains) {
            if let Some(first) = start_of(rule, &whole.cycle) {
                let mut part = whole.clone();
                part.start_at(first);
                report(&mut part, number, rule.deadline_ns);
            }
        }
    }

    /// The thread exits, and its slot will be another's.
    pub fn unlink(&mut self, slot: usize) {
        let has_it = |link: &Link| link.producer == slot || link.consumer == slot;
        while let Some(place) = self.links().iter().position(has_it) {
            self.globals.links -= 1;
            self.links.swap(place, self.globals.links);
        }
    }
}

fn start_of(rule: &ChainRule, cycle: &ChainCycle) -> Option<usize> {
    rule.start_in(cycle.stages.iter().map(|stage| &stage.name))
}
