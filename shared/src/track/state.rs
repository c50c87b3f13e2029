//! A thread's state in its scheduler, and the wait that it is about to begin.

use super::Ns;
use super::signal::{Blocked, Channel, Timeout};
use super::who::Who;

/// A mutex that a thread asks or waits for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Lock {
    pub cpu: u32,
    pub at: Ns,
    /// Its address, or 0.
    pub address: u64,
    pub holder: Who,
    pub boosted_to: Option<i16>,
}

/// A wait, or the intent to.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wait {
    /// When it began: at its system call, where that is recorded.
    pub from: Ns,
    pub blocked: Blocked,
    pub channel: Channel,
    pub timeout: Timeout,
}

/// An in-band timer that a thread has armed.
#[derive(Clone, Copy, Debug)]
pub struct Armed {
    pub address: u64,
    pub at: Ns,
    /// Its date on the trace's clock, if that is known.
    pub due: Option<Ns>,
    /// Whether the thread has yielded its budget until then. No event shows that wake-up.
    pub yielded: bool,
}

#[derive(Clone, Copy, Debug, Default)]
#[repr(u64)]
pub enum State {
    #[default]
    Unknown,
    Running,
    /// It is released or preempted.
    Runnable,
    Waiting(Wait),
    /// Its core does not have it: it is in-band, or has not started.
    InBand {
        asleep: bool,
    },
}

#[derive(Clone, Debug, Default)]
pub struct Scheduling {
    state: State,
    since: Ns,
    /// Its CPU, and whether it was seen to run there. If not, that is where it was woken.
    cpu: Option<(usize, bool)>,
    running_ns: u64,
    waiting_ns: u64,
    /// When its latest call of the core began, until that blocks.
    called_at: Option<Ns>,
    /// The wait that it is about to begin, and when it said so.
    intent: Option<(Wait, Ns)>,
    lock: Option<Lock>,
    /// The mutex that it asked for last, and the one that it gave up last.
    asked: u64,
    unlocked: u64,
    /// The last timer that it has armed since its wake-up. `pacing` is the one that begins its
    /// cycles.
    armed: Option<Armed>,
    pacing: Option<Armed>,
    /// Whether it was woken before it had left its CPU.
    woken_early: bool,
}

impl Scheduling {
    pub fn state(&self) -> &State {
        &self.state
    }

    pub fn since(&self) -> Ns {
        self.since
    }

    pub fn cpu(&self) -> Option<usize> {
        self.cpu.map(|(cpu, _)| cpu)
    }

    /// The CPU that it has been seen to run on.
    pub fn own_cpu(&self) -> Option<usize> {
        self.cpu.filter(|&(_, is_sure)| is_sure).map(|(cpu, _)| cpu)
    }

    pub fn lock(&self) -> Option<&Lock> {
        self.lock.as_ref()
    }

    /// The timer that is most likely to end its wait.
    pub fn armed(&self) -> Option<&Armed> {
        self.armed.as_ref().or(self.pacing.as_ref())
    }

    /// Its time running and its time blocked, up to `at`.
    pub fn times(&self, at: Ns) -> (u64, u64) {
        let (running, waiting, ns) = (self.running_ns, self.waiting_ns, (at - self.since).max(0));
        match self.state {
            State::Running => (running + ns as u64, waiting),
            State::Waiting(_) | State::InBand { asleep: true } => (running, waiting + ns as u64),
            _ => (running, waiting),
        }
    }

    pub fn enter(&mut self, state: State, at: Ns) {
        (self.running_ns, self.waiting_ns) = self.times(at);
        (self.state, self.since) = (state, at);
    }

    pub fn runs_on(&mut self, cpu: usize) {
        self.cpu = Some((cpu, true));
    }

    /// It is woken on this CPU, which cancels its wait's timeout.
    pub fn woken_on(&mut self, cpu: usize) {
        self.armed = None;
        self.cpu.get_or_insert((cpu, false));
    }

    /// Nothing is known of it any more.
    pub fn lose(&mut self, at: Ns) {
        self.enter(State::Unknown, at);
        (self.called_at, self.intent, self.lock, self.armed, self.pacing) = Default::default();
    }

    pub fn calls_core(&mut self, at: Ns) {
        self.called_at = Some(at);
    }

    /// It is about to block. The wait counts from its call of the core, if that was within
    /// `promptly`.
    pub fn intend(&mut self, mut wait: Wait, promptly: Ns) {
        let at = wait.from;
        // A waiter that loses the mutex before it runs sleeps again without asking again.
        if wait.channel == Channel::Mutex && self.asked != 0 {
            wait.channel = Channel::At(self.asked);
        }
        wait.from = self.called_at.take().filter(|then| at - then <= promptly).unwrap_or(at);
        self.intent = Some((wait, at));
    }

    /// When it said that it would block.
    pub fn intends_since(&self) -> Option<Ns> {
        self.intent.map(|(_, at)| at)
    }

    /// It is seen to run its own code again. Returns the wait that it was about to begin, which did
    /// not block.
    pub fn goes_on(&mut self) -> Option<Wait> {
        self.intent.take().map(|(wait, _)| wait)
    }

    pub fn asks_for(&mut self, lock: Lock) {
        (self.asked, self.lock) = (lock.address, Some(lock));
    }

    /// It boosts another thread. The first one that it boosts holds the mutex, and any later ones
    /// are further along the inheritance chain.
    pub fn boosts(&mut self, holder: Who, to: i16) {
        if let Some(lock) = self.lock.as_mut().filter(|lock| lock.boosted_to.is_none()) {
            (lock.holder, lock.boosted_to) = (holder, Some(to));
        }
    }

    pub fn take_lock(&mut self) -> Option<Lock> {
        self.lock.take()
    }

    pub fn unlocks(&mut self, address: u64) {
        self.unlocked = address;
    }

    /// Whether the object at `channel` is a mutex that it has given up.
    pub fn has_unlocked(&self, channel: u64) -> bool {
        channel != 0 && channel == self.unlocked
    }

    /// It arms an in-band timer, which `is_pace` if it began the current cycle.
    pub fn arms(&mut self, armed: Armed, is_pace: bool) {
        if is_pace {
            let yielded = self.pacing.is_some_and(|it| it.yielded && it.address == armed.address);
            self.pacing = Some(Armed { yielded, ..armed });
        }
        (self.armed, self.woken_early) = (Some(armed), false);
    }

    /// It leaves its CPU while runnable. Returns whether it has yielded its budget, which shows as
    /// a timer armed in the CPU's previous signal, at `last_signal`. An interrupt can come between
    /// the two, so a timer that it has yielded on before counts whenever it was armed.
    pub fn yields(&mut self, last_signal: Ns) -> bool {
        let known = self.pacing.filter(|it| it.yielded).map(|it| it.address);
        let is_for_it =
            |it: &&mut Armed| it.at == last_signal || (known == Some(it.address) && !it.yielded);
        let Some(armed) = self.armed.as_mut().filter(is_for_it) else {
            return false;
        };
        armed.yielded = true;
        self.pacing = self.armed;
        true
    }

    /// It is woken while it still runs: it has spun for a lock, or is about to sleep.
    pub fn wake_early(&mut self) {
        self.woken_early = true;
    }

    pub fn take_early_wake(&mut self) -> bool {
        core::mem::take(&mut self.woken_early)
    }

    /// It leaves its CPU to wait.
    pub fn block(&mut self, blocked: Blocked, at: Ns) -> Wait {
        let intent = self.goes_on().unwrap_or(Wait { from: at, ..Wait::default() });
        let wait = Wait { blocked, ..intent };
        // A mutex that it asked for and got at once is not what it waits for.
        let is_other =
            |lock: &mut Lock| ![Channel::None, Channel::At(lock.address)].contains(&wait.channel);
        self.lock.take_if(|lock| !blocked.resource || is_other(lock));
        self.enter(State::Waiting(wait), at);
        wait
    }

    /// Another thread suspends it while it waits.
    pub fn hold(&mut self) {
        if let State::Waiting(wait) = &mut self.state {
            wait.blocked.held = true;
        }
    }

    /// What is `lifted` no longer blocks it. Says whether its wait is over.
    pub fn lift(&mut self, lifted: Blocked) -> bool {
        let State::Waiting(Wait { blocked, .. }) = &mut self.state else { return false };
        // A timeout ends the wait for an object, and the other way round.
        if lifted.delay || lifted.resource {
            (blocked.delay, blocked.resource) = (false, false);
        }
        blocked.period &= !lifted.period;
        blocked.held &= !lifted.held;
        !blocked.is_waiting()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PENDS: Blocked = Blocked {
        resource: true,
        uninterruptible: false,
        delay: false,
        period: false,
        held: false,
        in_band: false,
        dead: false,
    };

    #[test]
    fn a_wait_is_for_a_mutex_only_if_their_addresses_match() {
        let (own, other) = (Channel::At(0x10), Channel::At(0x20));
        for (channel, is_lock) in
            [(own, true), (Channel::Mutex, true), (other, false), (Channel::Unnamed, false)]
        {
            let mut thread = Scheduling::default();
            thread.asks_for(Lock { address: 0x10, ..Lock::default() });
            thread.intend(Wait { from: 1_000_000, channel, ..Wait::default() }, 5);
            thread.block(PENDS, 1_000_001);
            assert_eq!(thread.lock().is_some(), is_lock);
        }
    }

    #[test]
    fn a_suspended_thread_stays_blocked_when_its_wait_ends_and_its_times_add_up() {
        let mut thread = Scheduling::default();
        thread.enter(State::Running, 10);
        thread.calls_core(28);
        thread.intend(Wait { from: 30, ..Wait::default() }, 5);
        assert_eq!(thread.block(PENDS, 32).from, 28);
        thread.hold();
        assert!(!thread.lift(PENDS));
        assert!(thread.lift(Blocked { held: true, ..Blocked::default() }));
        assert_eq!(thread.times(100), (22, 68));
    }
}
