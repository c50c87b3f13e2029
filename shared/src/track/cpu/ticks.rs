//! Timers expire on a CPU.

use super::{Cpu, Firing, Irq, Seen};
use crate::track::Ns;
use crate::track::history::Choice;
use crate::track::namesakes::Shot;
use crate::track::signal::Stage;

impl Cpu {
    /// An out-of-band timer expires on top of `pid`. Returns the interrupt's number. For the first
    /// timer of a tick, it also returns the instant that the hardware was set for, or else the
    /// interrupt's entry.
    pub fn begin_tick(&mut self, at: Ns, pid: i32) -> (i32, Option<Ns>) {
        if self.out_of_band.irq.is_none() {
            self.found(pid);
            self.loose = true;
        }
        let irq = *self.out_of_band.irq.get_or_insert(Irq::implied(None));
        self.tick = Some(irq.number);
        let is_first = self.out_of_band.firing.is_none();
        let began = is_first.then(|| self.shot.take().filter(|&shot| shot <= at).or(irq.entry));
        (irq.number, began.flatten())
    }

    /// An in-band timer expires on top of `pid`. Its interrupt read the clock at `read_at`.
    /// `deferred` says whether it runs in a soft interrupt, if the event's flags tell.
    pub fn begin_hrtimer(
        &mut self,
        (at, pid): (Ns, i32),
        read_at: Ns,
        deferred: Option<bool>,
        seen: &Seen,
    ) {
        self.found(pid);
        self.loose |= !seen.hrtimer_exit;
        match self.in_band.irq {
            None if !deferred.unwrap_or(self.runs_timers || self.softirq.is_some()) => {
                // The clock is the first thing that the timer interrupt reads.
                self.in_band.irq = Some(Irq::implied(Some(read_at)));
                let began = read_at.max(self.last_signal());
                self.begin_stint(began);
                self.history.current_mut().silence = at - began;
            }
            Some(irq) if !seen.pipeline => self.tick = Some(irq.number),
            _ => {}
        }
    }

    /// A timer's handler begins. The scheduler of its stage has `kept` the current task, or not.
    pub fn fire(&mut self, stage: Stage, firing: Firing, kept: bool) {
        let place = match stage {
            Stage::OutOfBand => &mut self.out_of_band.firing,
            Stage::InBand if self.in_band.irq.is_some() => &mut self.in_band.firing,
            Stage::InBand => {
                self.deferred_by = self.in_band_task;
                &mut self.deferred
            }
        };
        *place = Some(firing);
        self.begin_stint(firing.at);
        self.history.current_mut().choice = kept.then_some(Choice::Kept(stage));
    }

    /// An in-band timer's handler ends.
    pub fn end_hrtimer(&mut self, at: Ns, seen: &mut Seen) {
        seen.hrtimer_exit = true;
        if self.in_band.firing.take().is_none() {
            self.deferred = None;
        }
        self.in_band.irq.take_if(|irq| irq.level.is_none());
        self.begin_stint(at);
    }

    /// The core sets the hardware timer: at the end of each tick, and whenever its earliest timer
    /// changes.
    pub fn next_tick(&mut self, at: Ns, delay: Ns, named: Option<Shot>) {
        (self.shot, self.named_shot) = (Some(at + delay), named);
        if self.out_of_band.firing.take().is_some() {
            self.out_of_band.irq.take_if(|irq| irq.level.is_none());
            self.begin_stint(at);
        }
    }

    /// What the hardware was set for, if a tick at `at` can be that one.
    pub fn named_shot(&mut self, at: Ns) -> Option<&mut Shot> {
        self.named_shot.as_mut().filter(|shot| shot.at <= at)
    }
}
