//! The living threads, by pid.

use super::account::Account;
use super::cycles::Cycles;
use super::mode_switches::Stays;
use super::signal::Blocked;
use super::{Culprit, LockWait, Ns, Thread};

/// A wait, or the intent to.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wait {
    pub from: Ns,
    /// How long before that it made the system call, where that is recorded.
    pub lead: Ns,
    pub blocked: Blocked,
    /// The object waited on, or 0.
    pub channel: u64,
    /// Whether it ends at a date.
    pub absolute: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub enum State {
    #[default]
    Unknown,
    Running,
    Preempted {
        by: Culprit,
    },
    Waiting(Wait),
    /// Its wait is over, and it has yet to run.
    Released {
        by: Culprit,
    },
    /// Its own scheduler does not have it: it is relaxed, or has not started.
    Away,
}

/// All that the tracker knows of one thread.
#[derive(Clone, Debug, Default)]
pub struct Life {
    pub thread: Thread,
    pub first_seen: Ns,
    /// Where it last ran; else where it was woken, which is a guess.
    pub cpu: Option<usize>,
    pub cpu_is_sure: bool,
    pub state: State,
    /// Whether it is away and blocked in Linux.
    pub sleeps_in_band: bool,
    /// When that state began.
    pub since: Ns,
    /// Its CPU's time in interrupts when it last began to run.
    pub irq_ns_then: u64,
    /// When its latest Cobalt system call began, until that blocks.
    pub called_at: Option<Ns>,
    /// The wait that it is about to begin.
    pub intent: Option<Wait>,
    /// The mutex that it asks or waits for.
    pub lock: Option<LockWait>,
    /// Its wake-up, until it is reported.
    pub account: Option<Account>,
    /// The switch that ends that wake-up, unless the exit from a system call follows.
    pub switched_at: Option<Ns>,
    pub cycles: Cycles,
    pub stays: Stays,
    /// The next slot in its chain, plus one.
    next: u32,
}

/// How a [`Threads`] table stands.
#[derive(Clone, Copy, Debug, Default)]
pub struct Census {
    /// The first free slot below `high_water`, plus one.
    free: u32,
    /// Slots from here on have never been used.
    pub high_water: usize,
    pub living: usize,
    serial: u64,
}

/// A hash table whose entries keep their slots. A free slot has pid 0.
pub struct Threads<'a> {
    pub slots: &'a mut [Life],
    /// The first slot of each chain, plus one. Their number is a power of two.
    pub chains: &'a mut [u32],
}

impl Threads<'_> {
    #[inline(always)]
    fn chain(&self, pid: i32) -> usize {
        pid as usize & self.chains.len().wrapping_sub(1)
    }

    #[inline(never)]
    pub fn find(&self, pid: i32) -> Option<usize> {
        self.find_inline(pid)
    }

    /// The same for the commonest events.
    #[inline(always)]
    pub fn find_inline(&self, pid: i32) -> Option<usize> {
        let mut next = self.chains[self.chain(pid)];
        loop {
            let slot = (next as usize).wrapping_sub(1);
            let life = self.slots.get(slot)?;
            if life.thread.pid == pid {
                return Some(slot);
            }
            next = life.next;
        }
    }

    /// Adds a thread that is not there, if there is room.
    pub fn insert(&mut self, census: &mut Census, thread: Thread, at: Ns) -> Option<usize> {
        let slot = census.free.checked_sub(1).map_or(census.high_water, |slot| slot as usize);
        census.free = self.slots.get(slot)?.next;
        census.high_water = census.high_water.max(slot + 1);
        census.living += 1;
        census.serial += 1;
        let chain = self.chain(thread.pid);
        let next = core::mem::replace(&mut self.chains[chain], slot as u32 + 1);
        let thread = Thread { serial: census.serial, ..thread };
        self.slots[slot] = Life { thread, first_seen: at, since: at, next, ..Life::default() };
        Some(slot)
    }

    pub fn remove(&mut self, census: &mut Census, slot: usize) {
        let chain = self.chain(self.slots[slot].thread.pid);
        let after = core::mem::replace(&mut self.slots[slot].next, census.free);
        let mut link = &mut self.chains[chain];
        while *link as usize != slot + 1 {
            let next = *link as usize - 1;
            link = &mut self.slots[next].next;
        }
        *link = after;
        self.slots[slot].thread.pid = 0;
        census.free = slot as u32 + 1;
        census.living -= 1;
    }
}
