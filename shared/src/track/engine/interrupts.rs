//! Interrupts, and the timers that expire in them.

use super::dispatch::Dispatch;
use crate::track::clock::{Due, Setting};
use crate::track::cpu::{Cpu, Firing};
use crate::track::findings::{Killer, LateInterrupt, Pace};
use crate::track::history::Work;
use crate::track::namesakes::Namesakes;
use crate::track::signal::{Context, Level, Role, Stage, TimerExpiry, TimerStart};
use crate::track::state::Armed;
use crate::track::sums::HandlerSums;
use crate::track::timers::{self, Tick, Timer};
use crate::track::who::Who;
use crate::track::{Name, Ns};

impl Dispatch<'_> {
    pub fn irq_entry(&mut self, level: Level, number: i32) {
        let (cpu, globals) = (&mut self.cpus[self.index], &mut *self.globals);
        let entry = (self.at, self.origin.pid);
        let expected = cpu.enter_irq((level, number), entry, &mut globals.seen, &globals.speed);
        // One that wakes a thread is judged with that wake-up, by the thread's threshold.
        let Some(expected) = expected.filter(|it| !it.has_thread) else { return };
        if (self.at - expected.due) as u64 > self.globals.rules.threshold_ns(&Name::default()) {
            let due = Due { at: expected.due, estimated: true };
            self.report_late_interrupt((number, Who::Irq(number)), due, self.at, false);
        }
    }

    pub fn timer_start(&mut self, start: &TimerStart<'_>) {
        let (at, stage, globals) = (self.at, self.origin.stage(), &mut *self.globals);
        let address = match start.address {
            0 => Namesakes::new(
                (start.name, start.role),
                (self.index as u32, at),
                &globals.clock,
                &globals.speed,
            )
            .started(self.timers, start, self.origin.pid),
            address => address,
        };
        let timer = timers::entry(self.timers, address);
        let cpu = &self.cpus[self.index];
        globals.seen.timer_start |= stage == Stage::OutOfBand;
        // Linux's tick releases none of the core's threads. Its date is needed only to tell which
        // timer a recorded shot was for.
        if start.role == Role::ProxyTick && !globals.seen.next_tick {
            if timer.role() != Role::ProxyTick {
                timer.set_name(start.name, start.role);
            }
            return;
        }
        let inside = cpu.firing(stage).is_some_and(|firing| firing.address == address);
        let offset = match start.interval {
            0 => None,
            _ => globals.clock.offset(start.base, at, &globals.speed).map(|offset| offset.at),
        };
        timer.start(start, (self.index as u32, at, self.origin.pid), inside, offset);
        // The tick is armed again after its handler's last event, still in the interrupt.
        let is_in_interrupt = cpu.is_in_handler() || self.origin.context == Context::Hardirq;
        if stage == Stage::OutOfBand || is_in_interrupt {
            return;
        }
        let slot = self.threads.find(self.origin.pid);
        let Some(slot) = slot.filter(|&slot| self.threads[slot].stage() == stage) else { return };
        let due = globals.clock.in_band_date(start.value, at, &globals.speed);
        let armed = Armed { address: start.address, at, due, yielded: false };
        // A timerfd is armed again inside the call that the thread was woken in.
        if self.threads[slot].has_sysexit != Some(true) {
            self.goes_on(slot);
        }
        let thread = &mut self.threads[slot];
        thread.scheduling.arms(armed, thread.pacing.source() == Who::Timer(start.address));
        thread.scheduling.take_lock();
        if due.is_some_and(|due| due <= at)
            && !start.is_delay
            && thread.pacing.pace() == Pace::Timer
        {
            self.swallow(slot);
        }
    }

    pub fn timer_expiry(&mut self, expiry: &TimerExpiry<'_>) {
        match expiry.now {
            Some(now) => self.hrtimer_expiry(expiry, now),
            None => self.core_timer_expiry(expiry),
        }
    }

    /// The address of a core's timer that expires in a tick programmed for `shot`.
    #[inline(never)]
    fn address_of(&mut self, expiry: &TimerExpiry<'_>, shot: Option<Ns>) -> u64 {
        if expiry.address != 0 {
            return expiry.address;
        }
        let (globals, when) = (&mut *self.globals, (self.index as u32, self.at));
        let namesakes =
            Namesakes::new((expiry.name, expiry.role), when, &globals.clock, &globals.speed);
        let (address, is_ambiguous) = namesakes.expired(self.timers, shot, globals.gravity);
        globals.overall.ambiguous_expiries += u64::from(is_ambiguous);
        address
    }

    #[inline(never)]
    fn core_timer_expiry(&mut self, expiry: &TimerExpiry<'_>) {
        let (at, index) = (self.at, self.index);
        let (irq, began) = self.cpus[index].begin_tick(at, self.origin.pid);
        let shot = self.cpus[index].named_shot(at).map(|shot| shot.at);
        let address = self.address_of(expiry, shot);
        let (timer, globals) = (timers::entry(self.timers, address), &mut *self.globals);
        let after_gap = update(timer, expiry, &self.cpus, index);
        timer.set_name(expiry.name, expiry.role);
        let own_shot = self.cpus[index].named_shot(at).and_then(|shot| {
            shot.claim(timer, expiry.name, at, &globals.clock, &globals.speed).then_some(shot.at)
        });
        let began = began.or(own_shot);
        // No period can be inferred for timers that share a name, so only the shot shows when one
        // was due.
        let is_bounded =
            || own_shot.is_some() || shot.is_some_and(|shot| at - shot <= globals.speed.stall());
        globals.overall.ambiguous_expiries += u64::from(timer.is_shared() && !is_bounded());
        // The latest that it can have been due. The hardware was set for a tick's first timer, and
        // for any other there is only its expiry.
        let fired = match (began, globals.gravity) {
            _ if timer.role() == Role::ProxyTick => at,
            (Some(tick), Some(gravity)) => tick + gravity,
            // Where gravity is unknown, it is taken to be two fifths of the usual path.
            (Some(tick), None) => at.min(tick + globals.speed.unit() * 2 / 5),
            (None, gravity) => at + gravity.unwrap_or(0),
        };
        let (gravity, starts_seen) = (globals.gravity.unwrap_or(0), globals.seen.timer_start);
        let handler_period = timer.handler_period();
        let tick = Tick { at, fired, gravity, after_gap, starts_seen };
        let due = timer.expire(tick, index as u32, &mut globals.clock, &globals.speed);
        let (role, task) = (timer.role(), self.cpus[index].task());
        let is_on_time = at - due.at <= globals.speed.stall();
        let kept = role == Role::Budget || (is_on_time && !task.is_out_of_band());
        let work = Work::Timer { address, trivial: matches!(role, Role::ProxyTick | Role::Waker) };
        let firing = Firing::new(address, timer, work, at, due);
        let is_doubtful = self.is_clock_in_doubt();
        self.cpus[index].fire(Stage::OutOfBand, Firing { is_doubtful, ..firing }, kept);
        if let Some(period) = handler_period {
            self.count_handler((irq, address), due, period);
        }
        if role == Role::Watchdog
            && task.is_out_of_band()
            && let Some(slot) = task.pid().and_then(|pid| self.threads.find(pid))
        {
            self.signalled(slot, Some(Killer::Watchdog));
        }
    }

    /// `now` is the timer's own clock as the interrupt read it.
    fn hrtimer_expiry(&mut self, expiry: &TimerExpiry<'_>, now: Ns) {
        let (at, origin) = (self.at, self.origin);
        let timer = timers::entry(self.timers, expiry.address);
        let after_gap = update(timer, expiry, &self.cpus, self.index);
        let (cpu, globals) = (&mut self.cpus[self.index], &mut *self.globals);
        let offset = globals.clock.reading(now, at, timer.known().1, &globals.speed);
        let read_at = (now + offset.at).min(at);
        let deferred =
            (origin.context != Context::Task).then_some(origin.context == Context::Softirq);
        cpu.begin_hrtimer((at, origin.pid), read_at, deferred, &globals.seen);
        let due = match timer.expire_at(now).filter(|_| !after_gap) {
            Some(date) => Due { at: date + offset.at, ..offset },
            None => Due { at: read_at, estimated: true },
        };
        let is_on_time = at - due.at <= globals.speed.stall();
        let is_content = globals.seen.need_resched && !origin.need_resched;
        let kept = is_content || (is_on_time && cpu.task().is_idle());
        let was_past = due.at <= timer.known().1 && !timer.is_armed();
        let firing = Firing::new(expiry.address, timer, Work::Hrtimer(expiry.function), at, due);
        let is_doubtful = self.is_clock_in_doubt();
        self.cpu().fire(Stage::InBand, Firing { was_past, is_doubtful, ..firing }, kept);
        // A thread that has yielded its budget is put back on the run queue with no event.
        let starter = firing.starter.and_then(|pid| self.threads.find(pid));
        let has_yielded = |slot: &usize| {
            let thread = &self.threads[*slot];
            thread.scheduling.armed().is_some_and(|it| it.yielded && it.address == expiry.address)
                && thread.info.pid != origin.pid
                && thread.runnable.as_ref().is_none_or(|it| it.switched_at.is_some())
        };
        if let Some(slot) = starter.filter(has_yielded) {
            self.end_at_switch(slot);
            self.release(slot, false);
        }
    }

    /// Acts on what an expiry has shown of `CLOCK_REALTIME`. Says whether that may have been set.
    fn is_clock_in_doubt(&mut self) -> bool {
        let setting = self.globals.clock.take_setting();
        match setting {
            Some(Setting::SetBack(by)) => self.end_doubts(by),
            Some(Setting::Unchanged | Setting::Doubtful { is_new: true }) => self.end_doubts(0),
            _ => {}
        }
        matches!(setting, Some(Setting::Doubtful { .. }))
    }

    /// Measures a periodic timer's handler that releases no thread.
    #[inline(never)]
    fn count_handler(&mut self, (irq, address): (i32, u64), due: Due, period: Ns) {
        let (timer, late_ns) = (self.culprit(&Who::Timer(address)), self.at - due.at);
        let name = timers::entry(self.timers, address).name();
        let is_late =
            u64::try_from(late_ns).is_ok_and(|ns| ns > self.globals.rules.threshold_ns(&name));
        let handlers = &mut self.globals.handlers;
        if handlers.iter().all(|sums| sums.timer != timer) {
            let is_refused =
                handlers.push(HandlerSums { timer, ..HandlerSums::default() }).is_err();
            self.globals.overall.untracked += u64::from(is_refused && is_late);
        }
        if let Some(sums) = handlers.iter_mut().find(|sums| sums.timer == timer) {
            sums.cpu = self.index as u32;
            sums.latency.add(late_ns);
            sums.late += u64::from(is_late);
            sums.overruns += u64::from(late_ns >= period);
            sums.estimated += u64::from(due.estimated);
        }
        if is_late {
            self.report_late_interrupt((irq, Who::Timer(address)), due, self.at, false);
        }
    }

    /// The interrupt with this number, which was for `source`, `came` after it was due.
    pub fn report_late_interrupt(
        &mut self,
        (irq, source): (i32, Who),
        due: Due,
        came: Ns,
        has_thread: bool,
    ) {
        let first = self.cpus[self.index].history().between(due.at, came).next();
        let task =
            first.filter(|piece| piece.from == due.at).map(|piece| Who::Task(piece.stint.task));
        let late = LateInterrupt {
            cpu: self.index as u32,
            irq,
            source: self.culprit(&source),
            due_ns: due.at as u64,
            late_ns: (came - due.at) as u64,
            estimated: due.estimated,
            task: self.culprit(&task.unwrap_or_default()),
            has_thread,
        };
        self.globals.overall.late_interrupts += 1;
        self.observer.late_interrupt(&late);
    }
}

/// Gives a timer the date in its expiry's event, on the CPU with this index. If the event has none,
/// returns whether lost events may have restarted the timer.
#[inline(always)]
fn update(timer: &mut Timer, expiry: &TimerExpiry<'_>, cpus: &[Cpu], index: usize) -> bool {
    if let Some(armed) = &expiry.armed {
        timer.read(armed);
        return false;
    }
    let (cpu, known_at) = timer.known();
    let is_lossy = |index| cpus.get(index).is_some_and(|cpu: &Cpu| known_at < cpu.whole_from());
    is_lossy(index) || is_lossy(cpu)
}
