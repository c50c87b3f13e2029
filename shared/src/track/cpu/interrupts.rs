//! A CPU enters and leaves interrupts.

use super::{Cpu, Handling, Irq, Seen};
use crate::track::Ns;
use crate::track::history::Work;
use crate::track::irqs::Expected;
use crate::track::signal::{Level, Stage};
use crate::track::usual::Speed;
use crate::track::who::Who;

impl Cpu {
    /// An interrupt is entered on top of `pid`. Gives when it was due, if it has a steady beat.
    pub fn enter_irq(
        &mut self,
        (level, number): (Level, i32),
        (at, pid): (Ns, i32),
        seen: &mut Seen,
        speed: &Speed,
    ) -> Option<Expected> {
        match (level, &mut self.out_of_band.irq) {
            (Level::Pipeline, Some(outer))
                if outer.level == Some(level) && outer.number != number =>
            {
                (outer.number, outer.nested) = (number, outer.nested.saturating_add(1));
                outer.expected = None;
                self.begin_stint(at);
                return None;
            }
            // A handler's entry inside a pipeline interrupt is the same interrupt. In trace text
            // without flags it looks like an in-band one.
            (Level::OutOfBandHandler | Level::InBandHandler, Some(outer))
                if outer.level.is_some() =>
            {
                self.irqs.note_device(number, false);
                return None;
            }
            (Level::InBandHandler, _) => self.loose |= !seen.handler_exit,
            _ => self.leave_pipeline(at),
        }
        self.found(pid);
        // With a pipeline, an in-band handler is replayed later, so its entry is not the
        // interrupt's arrival.
        let has_arrived = level != Level::InBandHandler || !seen.pipeline;
        let expected = (has_arrived && !self.is_tick(number))
            .then(|| self.expect(level, number, at, speed))
            .flatten();
        let (entry, level) = (Some(at), Some(level));
        let irq = Irq { number, entry, expected, level, nested: 0 };
        if level == Some(Level::InBandHandler) {
            self.in_band = Handling { irq: Some(irq), firing: None };
        } else {
            (self.out_of_band.irq, seen.pipeline) = (Some(irq), true);
        }
        self.begin_stint(at);
        expected
    }

    fn expect(&mut self, level: Level, number: i32, at: Ns, speed: &Speed) -> Option<Expected> {
        if level != Level::Pipeline {
            self.irqs.note_device(number, false);
        }
        let expected = self.irqs.arrive(number, at, speed.noise())?;
        // If the CPU went back to a task, or switched, well after that, interrupts were on and the
        // device itself was late.
        let mut since = self.history.between(expected.due, at);
        let was_open = since.any(|piece| {
            let is_task = piece.stint.work.is_task();
            is_task && piece.from > expected.due && piece.ns() > speed.stall()
        });
        (!was_open).then_some(expected)
    }

    pub fn exit_irq(&mut self, level: Level, at: Ns, seen: &mut Seen) {
        seen.handler_exit |= level != Level::Pipeline;
        let handling = match &mut self.out_of_band.irq {
            Some(irq) if irq.level.is_some_and(|outer| outer != level) => return,
            Some(irq) if irq.nested > 0 => return irq.nested -= 1,
            None if level == Level::InBandHandler => {
                self.returned = self.in_band.irq.map(|irq| (irq, at));
                &mut self.in_band
            }
            _ => &mut self.out_of_band,
        };
        handling.firing = None;
        let Some(irq) = handling.irq.take() else { return };
        if let (Some(entry), Some(level)) = (irq.entry, irq.level) {
            self.irqs.count(irq.number, level, at - entry);
        }
        self.begin_stint(at);
    }

    /// This soft interrupt runs from now on.
    pub fn softirq(&mut self, vector: Option<u8>, at: Ns, seen: &mut Seen) {
        seen.softirq_exit |= vector.is_none();
        self.softirq = vector;
        self.loose |= !seen.softirq_exit;
        self.begin_stint(at);
    }

    /// Finds interrupts whose entry is not recorded. If two signals in a row come from interrupt
    /// context with `need_resched` set, the task cannot have run between them, or it would have
    /// been preempted. That does not hold after a long pause, or if the second `begins` an
    /// interrupt: the task is then likelier to have disabled preemption.
    pub fn reschedule_pending(&mut self, at: Ns, begins: bool, speed: &Speed) {
        let since = core::mem::replace(&mut self.resched_in_irq, at);
        let is_unbroken = since == self.last_signal() && at - since <= 8 * speed.stall();
        if is_unbroken && !begins && self.history.current().work.is_task() {
            self.begin_stint_at_last_signal(at);
            self.history.current_mut().work = Work::Unnamed;
            self.begin_stint(at);
        }
    }

    /// After a long silence, ends the handlers whose exit is not recorded at their last signal.
    pub fn lapse(&mut self, at: Ns, seen: &Seen) {
        let before = self.work();
        if self.out_of_band.irq.is_some_and(|irq| irq.level.is_none()) {
            self.out_of_band = Handling::default();
        }
        self.in_band.firing.take_if(|_| !seen.hrtimer_exit);
        self.deferred.take_if(|_| !seen.hrtimer_exit);
        let has_exit = |irq: &Irq| irq.level.map_or(seen.hrtimer_exit, |_| seen.handler_exit);
        self.in_band.irq.take_if(|irq| !has_exit(irq));
        self.softirq.take_if(|_| !seen.softirq_exit);
        self.loose = false;
        if self.work() != before {
            self.begin_stint_at_last_signal(at);
        }
    }

    /// The CPU is evidently outside the pipeline: any exit that is missing came after the last signal.
    pub fn leave_pipeline(&mut self, at: Ns) {
        if self.out_of_band.irq.is_some() {
            self.end_pipeline(at);
        }
    }

    #[inline(never)]
    fn end_pipeline(&mut self, at: Ns) {
        self.out_of_band = Handling::default();
        self.begin_stint_at_last_signal(at);
    }

    /// The interrupt context in which a thread of `stage` is being woken, and the waker. `timeout`
    /// says that it is the thread's own timer, and `in_hardirq` is from the event's flags.
    #[inline(never)]
    pub fn waker(&mut self, stage: Stage, timeout: bool, in_hardirq: bool) -> (Handling, Who) {
        if let (true, Work::Timer { trivial, .. }) = (timeout, &mut self.history.current_mut().work)
        {
            *trivial = true;
        }
        let mut who = self.history.current().who();
        // An in-band handler can wake an out-of-band thread too, unless one has preempted it.
        let handling = match self.returned {
            _ if self.out_of_band.irq.is_some() => self.out_of_band,
            _ if self.thread.is_some() => Handling::default(),
            _ if stage == Stage::OutOfBand => Handling { firing: None, ..self.in_band },
            // An interrupt's thread is woken just after its primary handler has returned.
            Some((irq, at)) if in_hardirq && at == self.last_signal() && self.busy.is_none() => {
                who = Who::Irq(irq.number);
                Handling { irq: Some(irq), firing: None }
            }
            // The task that an interrupt has landed on is not the waker.
            _ if in_hardirq && self.busy.is_none() => {
                who = Who::Nobody;
                Handling::default()
            }
            _ => Handling { firing: self.firing(Stage::InBand).copied(), ..self.in_band },
        };
        if let Handling { irq: Some(irq), firing: None } = handling {
            self.irqs.note_device(irq.number, true);
        }
        (handling, who)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::track::cpu::Interruption;

    fn works(cpu: &Cpu, to: Ns) -> Vec<(Ns, Work)> {
        cpu.history().between(10, to).map(|piece| (piece.from, piece.stint.work)).collect()
    }

    fn enter(cpu: &mut Cpu, level: Level, number: i32, at: Ns, seen: &mut Seen) {
        cpu.signal(at);
        cpu.enter_irq((level, number), (at, 7), seen, &Speed::new(80));
    }

    #[test]
    fn a_handler_inside_the_pipeline_is_one_interrupt_and_interrupts_its_task() {
        let (mut cpu, mut seen) = (Cpu::new(0, false), Seen::default());
        enter(&mut cpu, Level::Pipeline, 8, 10, &mut seen);
        enter(&mut cpu, Level::OutOfBandHandler, 8, 11, &mut seen);
        cpu.exit_irq(Level::OutOfBandHandler, 40, &mut seen);
        cpu.exit_irq(Level::Pipeline, 41, &mut seen);
        assert_eq!(works(&cpu, 50), [(10, Work::Irq(8)), (41, Work::Task)]);
        let interruption @ Interruption { pid, from, to, .. } = cpu.take_interruption().unwrap();
        let by = interruption.by();
        assert_eq!((pid, from, to, by), (7, 10, 41, Who::Irq(8)));
        assert_eq!(cpu.irqs().map(|irq| irq.handler.sum_ns).collect::<Vec<_>>(), [31]);
    }

    #[test]
    fn a_handler_whose_exit_is_not_recorded_ends_at_its_last_signal() {
        let (mut cpu, mut seen) = (Cpu::new(0, false), Seen::default());
        enter(&mut cpu, Level::InBandHandler, 24, 10, &mut seen);
        [12, 500].into_iter().for_each(|at| cpu.signal(at));
        assert!(cpu.is_loose());
        cpu.lapse(500, &seen);
        assert_eq!(works(&cpu, 500), [(10, Work::InBandIrq(24)), (12, Work::Task)]);
    }

    #[test]
    fn an_interrupts_thread_is_woken_by_the_interrupt_whose_handler_has_just_returned() {
        let (mut cpu, mut seen) = (Cpu::new(0, false), Seen::default());
        enter(&mut cpu, Level::InBandHandler, 45, 10, &mut seen);
        cpu.signal(20);
        cpu.exit_irq(Level::InBandHandler, 20, &mut seen);
        cpu.signal(21);
        let (handling, who) = cpu.waker(Stage::InBand, false, true);
        assert_eq!((handling.irq.unwrap().entry, who), (Some(10), Who::Irq(45)));
        assert_eq!(cpu.waker(Stage::InBand, false, false).1.thread(), Some(7));
    }
}
