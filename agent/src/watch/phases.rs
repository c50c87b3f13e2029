//! Sums up the phases of the threads that mark them.

use dovetrace_shared::track::Histogram;
use dovetrace_shared::track::findings::Cycle;
use dovetrace_shared::track::phases::{MAX_PHASES, Marked, PhaseObserver, Phases};
use dovetrace_shared::wire::tagged::{MAX_BUCKETS, Message, PhaseBuckets};

use crate::fault::Result;
use crate::memory::{Arena, List};

/// How many histograms there are for each thread that a watch has room for. Any thread can use them.
const HISTOGRAMS_PER_THREAD: usize = 2;

/// One thread's phases.
#[derive(Default)]
struct Marking {
    /// The thread's serial number, or 0 if the place is free.
    serial: u64,
    phases: Phases,
    /// Each phase's place among the histograms, plus one.
    histograms: [u16; MAX_PHASES],
}

/// The phases of all threads. Only those in use take memory.
pub struct AllPhases<'a> {
    threads: List<'a, Marking>,
    /// Each with the serial number of the thread that has it, or 0.
    histograms: List<'a, (u64, Histogram)>,
}

/// Counts one thread's lengths.
struct Counter<'c, 'a> {
    serial: u64,
    places: &'c mut [u16; MAX_PHASES],
    histograms: &'c mut List<'a, (u64, Histogram)>,
}

impl PhaseObserver for Counter<'_, '_> {
    fn length(&mut self, number: u8, ns: i64) {
        let place = &mut self.places[usize::from(number)];
        if *place == 0 {
            let free = vacancy(self.histograms, |&(serial, _)| serial == 0);
            // A histogram that lacked the first lengths would mislead, so none is given later.
            *place = free.map_or(u16::MAX, |free| {
                self.histograms[free].0 = self.serial;
                free as u16 + 1
            });
        }
        if let Some((_, histogram)) = self.histograms.get_mut(usize::from(*place) - 1) {
            histogram.add(ns);
        }
    }
}

/// The place of an entry that is free, or of a new one if there is room.
fn vacancy<T: Default>(list: &mut List<'_, T>, is_free: fn(&T) -> bool) -> Option<usize> {
    list.iter().position(is_free).or_else(|| list.push(T::default()).then(|| list.len() - 1))
}

impl<'a> AllPhases<'a> {
    /// The most that it takes of an arena, for this many threads.
    pub const fn bytes(threads: usize) -> usize {
        threads * size_of::<Marking>() + Self::histograms(threads) * size_of::<(u64, Histogram)>()
    }

    const fn histograms(threads: usize) -> usize {
        MAX_PHASES + HISTOGRAMS_PER_THREAD * threads
    }

    /// No thread has marked yet.
    pub fn new(arena: &mut Arena<'a>, threads: usize) -> Result<Self> {
        let histograms = Self::histograms(threads).min(usize::from(u16::MAX) - 1);
        Ok(Self { threads: arena.list(threads)?, histograms: arena.list(histograms)? })
    }

    fn find(&self, serial: u64) -> Option<usize> {
        self.threads.iter().position(|marking| marking.serial == serial)
    }

    fn at(&mut self, place: usize) -> (&mut Phases, Counter<'_, 'a>) {
        let Marking { serial, phases, histograms: places } = &mut self.threads[place];
        (phases, Counter { serial: *serial, places, histograms: &mut self.histograms })
    }

    /// Takes a thread's mark.
    pub fn mark(&mut self, serial: u64, marked: &Marked) {
        let place = self.find(serial).or_else(|| vacancy(&mut self.threads, |it| it.serial == 0));
        let Some(place) = place else { return };
        self.threads[place].serial = serial;
        let (phases, mut counter) = self.at(place);
        phases.mark(marked, &mut counter);
    }

    /// Adds its phases to a thread's cycle.
    pub fn divide(&mut self, serial: u64, cycle: &mut Cycle) {
        if let Some(place) = self.find(serial) {
            let (phases, mut counter) = self.at(place);
            phases.divide(cycle, &mut counter);
        }
    }

    /// Calls `send` with the sums of each of a thread's phases.
    pub fn tell_sums(&self, serial: u64, send: &mut dyn FnMut(&Message)) {
        let Some(place) = self.find(serial) else { return };
        self.threads[place].phases.sums(serial).for_each(|sums| send(&Message::Phase(sums)));
    }

    /// Calls `send` with the messages that tell one phase's histogram.
    pub fn tell_buckets(&self, serial: u64, number: usize, send: &mut dyn FnMut(&Message)) {
        let Some(place) = self.find(serial) else { return };
        let place = usize::from(self.threads[place].histograms[number]).wrapping_sub(1);
        let Some((_, histogram)) = self.histograms.get(place) else { return };
        let mut buckets = histogram.buckets().peekable();
        while buckets.peek().is_some() {
            let counts = buckets.by_ref().take(MAX_BUCKETS).collect();
            send(&Message::PhaseBuckets(PhaseBuckets { serial, number: number as u8, counts }));
        }
    }

    /// Frees all that a thread had.
    pub fn forget(&mut self, serial: u64) {
        let Some(place) = self.find(serial) else { return };
        self.threads[place] = Marking::default();
        let own = self.histograms.iter_mut().filter(|(owner, _)| *owner == serial);
        own.for_each(|entry| *entry = Default::default());
    }
}
