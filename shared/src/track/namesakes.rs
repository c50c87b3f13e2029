//! Timers whose events have a name and no address. Several can have one name, so each gets a
//! made-up address, and an expiry goes to the one whose date fits.

use super::clock::Clock;
use super::signal::{Role, TimerStart, number_of};
use super::timers::{self, Timer};
use super::usual::Speed;
use super::{Name, Ns};
use crate::least::least_by;

/// How many timers of one name are followed from their starts.
const MAX_NAMESAKES: u64 = 32;

/// The hardware timer's next shot, and the core's timer that it is for.
#[derive(Clone, Copy, Debug)]
pub struct Shot {
    /// When it is to interrupt: the timer's date, less its gravity.
    pub at: Ns,
    pub name: Name,
    pub role: Role,
    /// Whether that timer has expired.
    pub is_spent: bool,
}

impl Shot {
    pub fn named(at: Ns, name: &[u8], role: Role) -> Option<Self> {
        (!name.is_empty()).then(|| Self { at, name: Name::new(name), role, is_spent: false })
    }

    /// Whether it was for the timer that expires `at` an event with this `name`. If so, that timer
    /// gets its name.
    pub fn claim(
        &mut self,
        timer: &mut Timer,
        name: &[u8],
        at: Ns,
        clock: &Clock,
        speed: &Speed,
    ) -> bool {
        if self.is_spent {
            return false;
        }
        // While it runs a thread, the core does not set the hardware for the in-band tick. That
        // tick then expires first in another timer's interrupt.
        let from = self.at - speed.noise();
        self.is_spent = match name {
            [] | [0, ..] => timer.next_due(Some(from), at, clock, speed).is_none_or(|due| {
                due.at >= if due.estimated { self.at - speed.stall() } else { from }
            }),
            _ => timer.name() == self.name,
        };
        if self.is_spent {
            timer.set_name(self.name.padded(), self.role);
        }
        self.is_spent
    }
}

/// The timers of one name, at an event on one CPU.
pub struct Namesakes<'a> {
    first: u64,
    role: Role,
    cpu: u32,
    at: Ns,
    clock: &'a Clock,
    speed: &'a Speed,
}

impl<'a> Namesakes<'a> {
    pub fn new(
        (name, role): (&[u8], Role),
        (cpu, at): (u32, Ns),
        clock: &'a Clock,
        speed: &'a Speed,
    ) -> Self {
        // No kernel address has 01 as its top bits, so this cannot clash with a real timer.
        let first = 1 << 62 | number_of(name) >> 18 << 16;
        Self { first, role, cpu, at, clock, speed }
    }

    /// The address of the timer that the task `pid` starts.
    pub fn started(&self, timers: &[Timer], start: &TimerStart<'_>, pid: i32) -> u64 {
        if self.is_per_cpu() {
            return self.of_cpu();
        }
        let is_free = |timer: &Timer| {
            let is_restart =
                start.interval == 0 && !timer.is_periodic() && timer.starter() == Some(pid);
            let due = timer.next_due(None, self.at, self.clock, self.speed);
            let is_stopped = due.is_some_and(|due| self.at - due.at > self.speed.long());
            is_restart || is_stopped || timer.date().is_none()
        };
        let mut addresses = self.first..self.first + MAX_NAMESAKES;
        let stalest = || self.known(timers).min_by_key(|(_, timer)| timer.known().1);
        addresses
            .find(|&address| timers::find(timers, address).is_none_or(is_free))
            .unwrap_or_else(|| stalest().map_or(self.first, |(address, _)| address))
    }

    /// The address of the timer that expires in a tick programmed for `shot`, and whether it may be
    /// another of the same name. The core fires timers early by `gravity`.
    pub fn expired(
        &self,
        timers: &mut [Timer],
        shot: Option<Ns>,
        gravity: Option<Ns>,
    ) -> (u64, bool) {
        if self.is_per_cpu() {
            return (self.of_cpu(), false);
        }
        // A timer that was due before the shot must have been stopped, or the hardware would have
        // been set for it.
        let from = shot.map(|at| at - self.speed.stall());
        let until = self.at + gravity.map_or(self.speed.stall(), |ns| ns + self.speed.noise());
        let is_alone = timers::find(timers, self.first + 1).is_none();
        let turn = |(address, timer): (u64, &Timer)| {
            let (_, date) = timer.date().filter(|_| is_alone || !timer.is_elsewhere(self.cpu))?;
            let due = timer.next_due(from, self.at, self.clock, self.speed);
            let fits = due.is_none_or(|due| {
                (due.estimated && is_alone) || (Some(due.at) >= from && due.at <= until)
            });
            // Timers of one date expire in the order in which they were queued.
            let (cpu, queued_at) = timer.known();
            let is_foreign = cpu != self.cpu as usize;
            fits.then_some((is_foreign, due.map_or(date, |due| due.at), queued_at, address))
        };
        if let Some((.., address)) = least_by(self.known(timers).filter_map(turn), |&turn| turn) {
            return (address, !is_alone && shot.is_none());
        }
        timers::entry(timers, self.of_cpu()).stand_in();
        (self.of_cpu(), false)
    }

    /// Whether it is one of the core's own, of which each CPU has one.
    fn is_per_cpu(&self) -> bool {
        !matches!(self.role, Role::Other | Role::Waker)
    }

    fn of_cpu(&self) -> u64 {
        self.first + MAX_NAMESAKES + u64::from(self.cpu)
    }

    fn known<'t>(&self, timers: &'t [Timer]) -> impl Iterator<Item = (u64, &'t Timer)> + use<'t> {
        let addresses = self.first..self.first + MAX_NAMESAKES;
        addresses.map_while(|address| Some((address, timers::find(timers, address)?)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::track::signal::Base;

    #[test]
    fn an_expiry_is_the_namesakes_whose_date_fits_and_never_a_stopped_ones() {
        let (mut timers, clock, speed) = ([Timer::default(); 16], Clock::new(true), Speed::new(80));
        let at = |ns| Namesakes::new((b"fd", Role::Waker), (0, ns), &clock, &speed);
        let [slow, fast] = [(5000, 5000), (1000, 1000)].map(|(date, interval)| {
            let start = TimerStart { interval, ..TimerStart::at(0, Base::Monotonic, date) };
            let address = at(10).started(&timers, &start, 7);
            timers::entry(&mut timers, address).start(&start, (0, 10, 7), false, Some(0));
            address
        });
        let mut expired = |ns, shot| at(ns).expired(&mut timers, shot, Some(0));
        assert_eq!(expired(1300, Some(1000)), (fast, false));
        assert_eq!(expired(5002, Some(5000)), (slow, false));
        assert!(![slow, fast].contains(&expired(3002, Some(3000)).0));
        assert!(expired(5002, None).1);
    }
}
