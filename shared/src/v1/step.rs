//! One event's way through the tracker.

use super::account::{Leg, STALL_NS, Scene};
use super::clock::Clock;
use super::cpu::Cpu;
use super::threads::{Census, Life, State, Threads};
use super::timers::{self, Timer};
use super::{Class, Culprit, Finding, Name, Ns, Observer, Rules, Thread};

/// How often threads are looked over for what has stayed open too long.
const SWEEP_NS: Ns = 250_000_000;

/// A thread that has not run this long after its release is reported without waiting for it.
const STARVED_NS: Ns = 10_000_000_000;

/// Kinds of event that have turned out to be recorded.
#[derive(Clone, Copy, Debug, Default)]
pub struct Seen {
    pub core_irq: bool,
    pub irq_exit: bool,
    pub softirq_exit: bool,
    pub hrtimer_exit: bool,
    pub timer_start: bool,
    pub tick_shot: bool,
    pub sysexit: bool,
    pub waking: bool,
    /// A wake-up has gone by with no exit from a system call.
    pub wakeup_without_sysexit: bool,
}

/// What the tracker knows apart from its tables.
#[derive(Clone, Debug, Default)]
pub struct Shared {
    pub rules: Rules,
    pub ordinary_tasks: bool,
    pub gravity: Option<Ns>,
    pub clock: Clock,
    pub seen: Seen,
    pub census: Census,
    /// One more than the highest CPU heard of.
    pub cpus: usize,
    /// The latest event's stamp.
    pub now: Ns,
    pub next_sweep: Ns,
    /// The last long stretches with no event on any CPU, the latest first.
    pub silences: [(Ns, Ns); 3],
    /// The slots of threads that are released and have yet to run, as far as they fit.
    pub released: heapless::Vec<u32, 64>,
    /// The latest ordinary tasks that have a real-time priority only while they hold a lock.
    pub boosted: heapless::Vec<i32, 16>,
    pub untracked: u64,
}

impl Shared {
    /// Moves on to an event's stamp. Time never runs backwards.
    #[inline(always)]
    pub fn advance(&mut self, at: Ns) -> Ns {
        if at - self.now >= STALL_NS {
            self.silences = [(self.now, at), self.silences[0], self.silences[1]];
        }
        self.now = self.now.max(at);
        self.now
    }
}

/// The tracker, at one event.
pub struct Step<'a> {
    pub shared: &'a mut Shared,
    pub cpus: &'a mut [Cpu],
    pub threads: Threads<'a>,
    pub timers: &'a mut [Timer],
    pub observer: &'a mut dyn Observer,
    /// The event's CPU and stamp, and its task, where what is done with the event asks for that.
    pub index: usize,
    pub at: Ns,
    pub pid: i32,
}

impl Step<'_> {
    #[inline(always)]
    pub fn cpu(&mut self) -> &mut Cpu {
        &mut self.cpus[self.index]
    }

    #[inline(always)]
    pub fn life(&mut self, slot: usize) -> &mut Life {
        &mut self.threads.slots[slot]
    }

    /// Marks what the CPU does from this event on.
    #[inline(always)]
    pub fn mark(&mut self) {
        self.mark_from(self.at);
    }

    /// Marks what the CPU has done since `from`.
    #[inline(never)]
    pub fn mark_from(&mut self, from: Ns) {
        self.mark_inline(from);
    }

    /// The same for the commonest events, where most of the CPU's state is known as it compiles.
    #[inline(always)]
    pub fn mark_inline(&mut self, from: Ns) {
        let cpu = &mut self.cpus[self.index];
        cpu.mark(from, self.observer);
        if cpu.history.turned_over() && !self.shared.released.is_empty() {
            self.settle();
        }
    }

    /// Brings the wake-ups that wait for this CPU up to date, before it forgets what it did.
    #[inline(never)]
    pub fn settle(&mut self) {
        let scene = Scene::new(self.cpus, self.index, self.shared);
        self.shared.released.retain(|&slot| {
            let life = &mut self.threads.slots[slot as usize];
            let waits = life.thread.pid != 0 && matches!(life.state, State::Released { .. });
            // The latest marks are left: the switch that ends them decides whose they are.
            let recent = scene.cpus[scene.index].history.recent();
            if let Some(account) =
                life.account.as_mut().filter(|_| waits && life.cpu == Some(scene.index))
            {
                account.charge(scene, recent, Leg::Released);
            }
            waits
        });
    }

    /// The thread with this pid, added if it is new. It starts a new life when its class rises,
    /// so that what it did as an ordinary task is not counted with its real-time work.
    #[inline]
    pub fn thread(&mut self, pid: i32, class: Class) -> Option<usize> {
        match self.threads.find(pid) {
            Some(slot) if self.life(slot).thread.class >= class => Some(slot),
            None if pid <= 0 || (class == Class::Linux && !self.shared.ordinary_tasks) => None,
            known => self.begin_life(pid, class, known),
        }
    }

    #[cold]
    fn begin_life(&mut self, pid: i32, class: Class, known: Option<usize>) -> Option<usize> {
        let name = known.map(|slot| self.life(slot).thread.name).unwrap_or_default();
        if let Some(slot) = known {
            self.retire(slot);
        }
        // Ordinary tasks leave a quarter of the table to the others.
        let room =
            class != Class::Linux || self.shared.census.living < self.threads.slots.len() / 4 * 3;
        let thread = Thread { pid, name, class, ..Thread::default() };
        let slot =
            room.then(|| self.threads.insert(&mut self.shared.census, thread, self.at)).flatten();
        self.shared.untracked += u64::from(slot.is_none());
        slot
    }

    pub fn retire(&mut self, slot: usize) {
        self.close(slot, true);
        let thread = Thread { exited: true, ..self.threads.slots[slot].thread_at(self.at) };
        self.observer.retired(&thread);
        self.threads.remove(&mut self.shared.census, slot);
    }

    /// Reports what a thread has open and is known already, and drops the rest.
    pub fn close(&mut self, slot: usize, exited: bool) {
        self.end_at_switch(slot);
        self.drop_wakeup(slot);
        self.abandon_cycle(slot, exited);
        self.flush_stays(slot, exited);
        let life = self.life(slot);
        (life.intent, life.lock) = (None, None);
    }

    /// The slots of all living threads.
    pub fn each_thread(&mut self, mut visit: impl FnMut(&mut Self, usize)) {
        for slot in 0..self.shared.census.high_water {
            if self.life(slot).thread.pid != 0 {
                visit(self, slot);
            }
        }
    }

    #[cold]
    pub fn sweep(&mut self) {
        self.shared.next_sweep = self.at + SWEEP_NS;
        self.each_thread(|step, slot| {
            if step.threads.slots[slot].switched_at.is_some_and(|at| step.at - at > SWEEP_NS) {
                step.end_at_switch(slot);
            }
            if step.at - step.threads.slots[slot].since > STARVED_NS {
                step.report_starved(slot);
            }
            step.sweep_stays(slot);
        });
    }

    /// Gives a culprit the name that the tables have for it.
    #[inline(always)]
    pub fn name(&self, culprit: &mut Culprit) {
        if matches!(culprit, Culprit::Task { .. } | Culprit::Timer { .. }) {
            *culprit = self.named(*culprit);
        }
    }

    /// The same for a copy.
    pub fn named(&self, culprit: Culprit) -> Culprit {
        let name_of = |pid| self.threads.find(pid).map(|slot| &self.threads.slots[slot].thread);
        match culprit {
            Culprit::Task { pid, name } => {
                let better = name_of(pid).filter(|t| {
                    !t.name.is_empty() && (name.is_empty() || t.class == Class::Cobalt)
                });
                Culprit::Task { pid, name: better.map_or(name, |thread| thread.name) }
            }
            Culprit::Timer { address, .. } => {
                let name =
                    timers::find(self.timers, address).map_or(Name::default(), |timer| timer.name);
                Culprit::Timer { address, name }
            }
            other => other,
        }
    }

    pub fn report(&mut self, slot: usize, finding: &Finding) {
        let life = &self.threads.slots[slot];
        let warm_up_ns = self.shared.rules.warm_up_ns;
        if warm_up_ns == 0
            || finding.extent_ns().0.saturating_sub(life.first_seen as u64) >= warm_up_ns
        {
            self.observer.finding(&life.thread, finding);
        }
    }
}
