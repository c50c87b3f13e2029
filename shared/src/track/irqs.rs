//! One CPU's interrupts: their handlers' times, and the period of each device's.

use super::beat::Beat;
use super::signal::Level;
use super::{IrqUsage, Ns, Spread};

/// How many interrupts each CPU keeps.
const MAX_IRQS: usize = 32;
/// A device that is silent for more periods than this has stopped, and its next interrupt is not
/// late.
const MAX_PAUSE: f64 = 4.0;

#[derive(Clone, Copy, Debug, Default)]
struct Irq {
    number: i32,
    pipeline: Spread,
    in_band: Spread,
    /// Whether it is known to be a device's, and not another CPU's or the tick.
    is_device: bool,
    has_woken: bool,
    beat: Beat,
}

/// When a device's interrupt was due, by its steady beat.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Expected {
    pub due: Ns,
    pub period: Ns,
    /// Whether it has released a thread before.
    pub has_thread: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Irqs(heapless::Vec<Irq, MAX_IRQS>);

impl Irqs {
    fn entry(&mut self, number: i32) -> Option<&mut Irq> {
        let place = self.0.iter().position(|irq| irq.number == number).or_else(|| {
            self.0.push(Irq { number, ..Irq::default() }).ok()?;
            Some(self.0.len() - 1)
        })?;
        self.0.get_mut(place)
    }

    /// Counts an interrupt whose entry and exit were both recorded.
    pub fn count(&mut self, number: i32, level: Level, ns: Ns) {
        match self.entry(number) {
            Some(irq) if level == Level::InBandHandler => irq.in_band.add(ns),
            Some(irq) => irq.pipeline.add(ns),
            None => {}
        }
    }

    /// A driver's handler has run for this interrupt, and `woke` a thread or not.
    pub fn note_device(&mut self, number: i32, woke: bool) {
        if let Some(irq) = self.entry(number) {
            (irq.is_device, irq.has_woken) = (true, irq.has_woken || woke);
        }
    }

    /// Takes an interrupt's arrival at the CPU, and says when it was due if it has a steady beat.
    pub fn arrive(&mut self, number: i32, at: Ns, noise: Ns) -> Option<Expected> {
        let irq = self.0.iter_mut().find(|irq| irq.number == number).filter(|irq| irq.is_device)?;
        let was_steady = irq.beat.is_steady();
        let due = irq.beat.observe_device(at, MAX_PAUSE, noise);
        let period = irq.beat.period().filter(|_| was_steady)?;
        Some(Expected { due, period, has_thread: irq.has_woken })
    }

    /// Events were lost, so each device's phase must be learned again.
    pub fn lose(&mut self) {
        self.0.iter_mut().for_each(|irq| irq.beat = Beat::Unheard);
    }

    /// Each interrupt's handler times. The pipeline only marks an in-band interrupt as pending, so
    /// its in-band times are used where there are any.
    pub fn usage(&self, cpu: u32) -> impl Iterator<Item = IrqUsage> + '_ {
        let usage = move |irq: &Irq| {
            let handler = if irq.in_band.count > 0 { irq.in_band } else { irq.pipeline };
            (handler.count > 0).then_some(IrqUsage { cpu, number: irq.number, handler })
        };
        self.0.iter().filter_map(usage)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_steady_device_has_a_due_instant_and_a_skipped_beat_is_not_late() {
        let mut irqs = Irqs::default();
        irqs.note_device(8, true);
        let mut due = |number, at| irqs.arrive(number, at, 5).map(|it| it.due);
        assert!((0..8).all(|beat| due(8, beat * 1000).is_none()));
        (8..20).for_each(|beat| _ = due(8, beat * 1000));
        assert_eq!([due(8, 20_410), due(8, 21_000)], [Some(20_000), Some(21_000)]);
        assert_eq!([due(8, 23_000), due(8, 24_000)], [Some(23_000), Some(24_000)]);
        assert_eq!([due(8, 24_500), due(8, 25_110)], [Some(24_500), Some(25_000)]);
        assert!((0..30).all(|beat| due(9, beat * 1000).is_none()));
    }
}
