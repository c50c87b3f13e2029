//! A program's marks divide its cycles into phases. The tracker only passes marks on: its observer
//! keeps [`Phases`] for each thread that has any, and the host says which phase was slow.

use super::findings::Cycle;
use super::{Name, Spread};

/// How many phases one thread has room for, [`UNMARKED`] included. The last pools all further ones.
pub const MAX_PHASES: usize = 32;
/// The number of the phase that has a marked cycle's time outside all others.
pub const UNMARKED: u8 = 0;
/// How deep phases nest. Beyond that the outermost ends.
const MAX_DEPTH: usize = 8;
/// How many phases can have labels that differ only in their numbers. More become one phase.
const MAX_ALIKE: usize = 8;

/// What a mark calls the phase that it opens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Label {
    /// Its text, which names the phase while its numbers stay the same from cycle to cycle.
    pub text: Name,
    /// The text with `#` for each number, and without numbers at its end. It names the phase if
    /// those change from cycle to cycle.
    pub stem: Name,
}

impl Label {
    /// The label with this text, unless that is empty.
    pub fn new(text: &[u8]) -> Option<Self> {
        let mut stem = heapless::Vec::<u8, { Name::MAX_LEN }>::new();
        let (mut before, mut is_in_number) = (b' ', false);
        for (&byte, at) in text.iter().zip(1..) {
            let is_signed = byte == b'-'
                && !before.is_ascii_alphanumeric()
                && text.get(at).is_some_and(u8::is_ascii_digit);
            // The digits of `i2c` and `axis1` are part of a word.
            let begins = is_signed || byte.is_ascii_digit() && !before.is_ascii_alphanumeric();
            let goes_on = is_in_number && (byte.is_ascii_alphanumeric() || byte == b'.');
            if !goes_on && stem.push(if begins { b'#' } else { byte }).is_err() {
                break;
            }
            (before, is_in_number) = (byte, begins || goes_on);
        }
        let end = stem.iter().rposition(|byte| !b"# =:,".contains(byte)).map_or(1, |at| at + 1);
        Some(Self { text: Name::new(text), stem: Name::new(stem.get(..end)?) })
    }

    /// The label of a mark that has only a number.
    pub fn of_id(id: u8) -> Self {
        let digits = [id / 100, id / 10 % 10, id % 10].map(|digit| b'0' + digit);
        let text = Name::new(&digits[usize::from(id < 100) + usize::from(id < 10)..]);
        Self { text, stem: text }
    }
}

/// What a program says of its own progress.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// The current phase ends, and this one begins.
    Next(Label),
    /// This one begins inside the current one, whose time stands still meanwhile.
    Begin(Label),
    /// The current phase ends.
    End,
    /// Marks are missing from here on.
    Lost,
}

/// A mark, and its place in its thread's cycles.
#[derive(Clone, Copy, Debug)]
pub struct Marked {
    /// What it says.
    pub mark: Mark,
    /// When it was made.
    pub at_ns: u64,
    /// When the open cycle was due, if there is one.
    pub due_ns: Option<u64>,
    /// Whether it is the first since a cycle began or events were lost.
    pub is_first: bool,
}

/// One phase's time in one cycle.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PhaseShare {
    /// Its number among its thread's phases.
    pub number: u8,
    /// How often it began.
    pub times: u16,
    /// From the cycle's due instant until it first began.
    pub after_ns: u32,
    /// Its time in all.
    pub ns: u64,
}

/// One phase of one thread, since the tracker started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PhaseSums {
    /// The thread's serial number.
    pub serial: u64,
    /// Its number among that thread's phases.
    pub number: u8,
    /// Its latest name. Phases of one name are one.
    pub name: Name,
    /// Its lengths, each from a mark that opened it.
    pub ns: Spread,
    /// For [`UNMARKED`], how often marks of the thread were lost.
    pub losses: u64,
}

/// A stretch of time that was one phase's alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stretch {
    /// The phase's name.
    pub name: Name,
    /// Its start.
    pub from_ns: u64,
    /// Its end.
    pub to_ns: u64,
}

/// Takes what [`Phases`] measures.
pub trait PhaseObserver {
    /// The phase with this number ended, after this long.
    fn length(&mut self, _number: u8, _ns: i64) {}

    /// A phase ended, or another began inside it.
    fn stretch(&mut self, _stretch: Stretch) {}
}

#[derive(Clone, Copy, Debug, Default)]
struct Known {
    label: Label,
    ns: Spread,
    /// The last marked cycle that had it.
    cycle: u64,
}

/// One thread's phases.
#[derive(Clone, Debug, Default)]
pub struct Phases {
    known: heapless::Vec<Known, MAX_PHASES>,
    /// The phases that have begun and not ended, innermost last, each with its time so far.
    open: heapless::Vec<(u8, u64), MAX_DEPTH>,
    /// The latest mark's instant.
    since_ns: u64,
    /// When the cycle that `shares` are of was due.
    due_ns: Option<u64>,
    shares: heapless::Vec<PhaseShare, MAX_PHASES>,
    cycles: u64,
    losses: u64,
}

impl Phases {
    /// Takes the thread's next mark.
    pub fn mark(&mut self, marked: &Marked, observer: &mut dyn PhaseObserver) {
        if self.known.is_empty() {
            let _ = self.known.push(Known::default());
        }
        let is_lost = marked.mark == Mark::Lost;
        if marked.is_first || is_lost {
            self.open.clear();
            self.shares.clear();
            self.due_ns = marked.due_ns.filter(|_| !is_lost);
            self.cycles += u64::from(!is_lost);
            self.losses += u64::from(is_lost);
        }
        self.charge(marked.at_ns, observer);
        if !matches!(marked.mark, Mark::Begin(_)) {
            self.end(self.open.len().wrapping_sub(1), observer);
        }
        let (Mark::Next(label) | Mark::Begin(label)) = &marked.mark else { return };
        if self.open.is_full() {
            self.end(0, observer);
        }
        let number = self.number_of(label);
        let _ = self.open.push((number, 0));
        if let Some(share) = self.shares.iter_mut().find(|share| share.number == number) {
            share.times = share.times.saturating_add(1);
        } else {
            let after_ns = marked.at_ns.saturating_sub(marked.due_ns.unwrap_or(marked.at_ns));
            let after_ns = after_ns.try_into().unwrap_or(u32::MAX);
            let _ = self.shares.push(PhaseShare { number, times: 1, after_ns, ns: 0 });
        }
    }

    /// Takes a report of one of the thread's cycles, and adds its phases to it.
    pub fn divide(&mut self, cycle: &mut Cycle, observer: &mut dyn PhaseObserver) {
        if self.due_ns != Some(cycle.due_ns) {
            return;
        }
        let end_ns = cycle.due_ns.saturating_add(cycle.response_ns);
        if cycle.unfinished {
            cycle.phases = self.shares.clone();
            let current = self.open.last().map(|&(number, _)| number);
            return add(&mut cycle.phases, current, end_ns.saturating_sub(self.since_ns));
        }
        self.charge(end_ns, observer);
        while !self.open.is_empty() {
            self.end(0, observer);
        }
        (cycle.phases, self.due_ns) = (self.shares.clone(), None);
        self.count(UNMARKED, cycle.unmarked_ns(), observer);
    }

    /// Each phase's sums, for the thread with this serial number.
    pub fn sums(&self, serial: u64) -> impl Iterator<Item = PhaseSums> + '_ {
        self.known.iter().zip(0..).map(move |(known, number)| PhaseSums {
            serial,
            number,
            name: known.label.text,
            ns: known.ns,
            losses: if number == UNMARKED { self.losses } else { 0 },
        })
    }

    /// Gives the current phase the time up to an instant.
    fn charge(&mut self, to_ns: u64, observer: &mut dyn PhaseObserver) {
        let from_ns = core::mem::replace(&mut self.since_ns, to_ns).min(to_ns);
        let Some((number, ns)) = self.open.last_mut() else { return };
        *ns = ns.saturating_add(to_ns - from_ns);
        add(&mut self.shares, Some(*number), to_ns - from_ns);
        let name = self.known[usize::from(*number)].label.text;
        observer.stretch(Stretch { name, from_ns, to_ns });
    }

    /// Ends the open phase at this depth, if there is one.
    fn end(&mut self, depth: usize, observer: &mut dyn PhaseObserver) {
        if depth < self.open.len() {
            let (number, ns) = self.open.remove(depth);
            self.count(number, ns as i64, observer);
        }
    }

    fn count(&mut self, number: u8, ns: i64, observer: &mut dyn PhaseObserver) {
        self.known[usize::from(number)].ns.add(ns);
        observer.length(number, ns);
    }

    fn number_of(&mut self, label: &Label) -> u8 {
        let is_it = |known: &Known| {
            known.label.stem == label.stem && [label.text, label.stem].contains(&known.label.text)
        };
        let number = self.known.iter().position(is_it).unwrap_or_else(|| self.admit(label));
        self.known[number].cycle = self.cycles;
        number as u8
    }

    /// Finds or adds the phase for a new label. `step 1` and `step 2` are two phases, as both recur
    /// in each cycle. `write 17` and `write 18` are one phase with a counter, which shows once a
    /// whole cycle has passed without `write 17`.
    #[cold]
    fn admit(&mut self, label: &Label) -> usize {
        let is_full = self.known.len() + 1 >= MAX_PHASES;
        let alike = || self.known.iter().filter(|known| known.label.stem == label.stem);
        let has_gone = |known: &Known| known.cycle + 1 < self.cycles;
        if is_full || alike().count() >= MAX_ALIKE || alike().any(has_gone) {
            let mut last = None;
            for (number, known) in self.known.iter_mut().enumerate() {
                if known.label.stem == label.stem {
                    (known.label.text, last) = (label.stem, Some(number));
                }
            }
            if let Some(number) = last {
                return number;
            }
        }
        let others = Label { text: "(others)".into(), stem: Name::default() };
        let label = if is_full { others } else { *label };
        let _ = self.known.push(Known { label, ..Known::default() });
        self.known.len() - 1
    }
}

fn add(shares: &mut [PhaseShare], number: Option<u8>, ns: u64) {
    if let Some(share) = shares.iter_mut().find(|share| Some(share.number) == number) {
        share.ns = share.ns.saturating_add(ns);
    }
}

impl Cycle {
    /// How much of its response is in no phase.
    pub fn unmarked_ns(&self) -> i64 {
        let shares = self.phases.iter();
        shares.fold(self.response_ns as i64, |rest, share| rest.saturating_sub_unsigned(share.ns))
    }
}

#[cfg(test)]
mod tests {
    use std::format;
    use std::string::String;
    use std::vec::Vec;

    use super::*;

    impl PhaseObserver for () {}

    /// Runs a cycle of 1000 ns with a mark each 100 ns: `>name` begins a phase, `<` ends one, and
    /// `?` is a loss.
    fn run(phases: &mut Phases, due_ns: u64, marks: &str, unfinished: bool) -> Vec<(u16, u64)> {
        for (text, place) in marks.split(',').zip(1..) {
            let label = |text: &str| Label::new(text.as_bytes()).unwrap();
            let mark = match text.split_at(1) {
                ("<", _) => Mark::End,
                ("?", _) => Mark::Lost,
                (">", name) => Mark::Begin(label(name)),
                _ => Mark::Next(label(text)),
            };
            let (at_ns, is_first) = (due_ns + 100 * place, place == 1);
            phases.mark(&Marked { mark, at_ns, due_ns: Some(due_ns), is_first }, &mut ());
        }
        let mut cycle = Cycle { due_ns, response_ns: 1000, unfinished, ..Cycle::default() };
        phases.divide(&mut cycle, &mut ());
        cycle.phases.iter().map(|share| (share.times, share.ns)).collect()
    }

    fn counts(phases: &Phases) -> Vec<String> {
        let line = |it: PhaseSums| format!("{} {}", it.name.as_bytes().escape_ascii(), it.ns.count);
        phases.sums(1).skip(1).map(line).collect()
    }

    #[test]
    fn an_inner_phase_takes_its_time_from_the_outer_and_the_cycles_end_ends_all() {
        let mut phases = Phases::default();
        let shares = run(&mut phases, 0, "<,read,>bus,<,>bus,<,<,write", false);
        assert_eq!(shares, [(1, 300), (2, 200), (1, 200)]);
        assert_eq!(counts(&phases), ["read 1", "bus 2", "write 1"]);
        assert_eq!(phases.sums(1).next().unwrap().ns.sum_ns, 300);
    }

    #[test]
    fn nothing_is_measured_across_a_loss_or_a_cycle_whose_end_was_not_seen() {
        let mut phases = Phases::default();
        assert_eq!(run(&mut phases, 0, "read,write", true), [(1, 100), (1, 800)]);
        assert_eq!(run(&mut phases, 5000, "read,?,write", false), []);
        assert_eq!(counts(&phases), ["read 1", "write 0"]);
        assert_eq!(phases.sums(1).next().unwrap().losses, 1);
    }

    #[test]
    fn numbers_that_come_again_tell_phases_apart_and_a_counter_does_not() {
        let mut phases = Phases::default();
        run(&mut phases, 0, "step 2", false);
        for n in 1..=50 {
            run(&mut phases, 1000 * n, &format!("step 1,step 2,write {n}"), false);
        }
        assert_eq!(counts(&phases), ["step 2 51", "step 1 50", "write 48", "write 2"]);
    }

    #[test]
    fn a_stem_has_no_numbers_but_those_inside_words() {
        for (text, stem) in [
            ("write-outputs 17", "write-outputs"),
            ("i2c axis12 pos=-3.5, err=0x1f", "i2c axis12 pos=#, err"),
            ("[17] phase-2 done", "[#] phase-# done"),
            ("17", "#"),
        ] {
            assert_eq!(Label::new(text.as_bytes()).unwrap().stem, stem.into());
        }
        assert_eq!(
            [0, 42, 255].map(|id| Label::of_id(id).text),
            ["0", "42", "255"].map(Name::from)
        );
    }

    #[test]
    fn too_many_phases_are_pooled_and_too_deep_a_nest_ends_its_outermost() {
        let mut phases = Phases::default();
        let marks: Vec<_> = (0..40).map(|n| format!(">p{n}")).collect();
        run(&mut phases, 0, &marks.join(","), false);
        let counts = counts(&phases);
        assert_eq!((counts.len(), &*counts[0], &*counts[30]), (31, "p0 1", "(others) 10"));
    }
}
