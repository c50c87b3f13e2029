//! What both ends have learnt since the sync point, and how each part of an event is coded by it.

use super::loose::Surroundings;
use super::number::{Room, fold, unfold, width};
use super::range::{Chance, Coder};
use super::template::{HEAD_WORDS, TEMPLATES, Template, Templates, word_at};
use super::words::{Words, hash};

const PATH_BITS: u32 = 12;
/// No three templates make this run.
const NO_RUN: u32 = u32::MAX;
/// CPUs whose numbers differ by this share their history.
const LANES: usize = 256;

/// What is known of a CPU.
#[derive(Clone, Copy)]
#[repr(align(32))]
struct Lane {
    stamp: u64,
    neighbour: u32,
    /// The numbers of its last three templates, the latest in the lowest bits.
    run: u32,
    path: u16,
}

/// What is known of one run of templates on a CPU: how long its last step takes, and what follows.
#[derive(Clone, Copy)]
#[repr(align(32))]
struct Path {
    /// The last times from the event before, the latest first.
    steps: [u32; 2],
    step_chances: [Chance; 2],
    /// The templates that last came next, the latest first.
    next: [u16; 2],
    /// That the next event is on this CPU and has the first of them.
    expected: Chance,
    second_next: Chance,
    /// The run that has this place in the table.
    run: u32,
    step_room: Room,
}

/// The chances that belong to no path or cell.
struct Habits {
    same_cpu: Chance,
    first_next: Chance,
    other_cpu: Chance,
    known_cpu: Chance,
    next: [Chance; 2],
    known_template: Chance,
    step_fits: Chance,
    loose_fits: Chance,
    /// The CPU of the last event, and the one before that.
    cpus: [u32; 2],
    cpu_width: u32,
}

/// The template that the encoder has chosen for an event.
#[derive(Clone, Copy)]
pub enum Choice<'a> {
    Known(u16),
    New { like: u16, template: &'a Template },
}

impl Choice<'_> {
    fn is(self, number: u16) -> bool {
        matches!(self, Self::Known(known) if known == number)
    }
}

/// The state that the encoder and the decoder keep alike.
///
/// An event is coded by [`is_expected`](Self::is_expected), if not then [`surprise`](Self::surprise),
/// then [`stamp`](Self::stamp) and [`words`](Self::words).
/// `None` means that the bytes read are malformed.
pub struct Model {
    habits: Habits,
    lanes: [Lane; LANES],
    paths: [Path; 1 << PATH_BITS],
    words: Words,
    pub templates: Templates,
}

impl Lane {
    const NEW: Self = Self { stamp: 0, neighbour: 0, run: 0, path: 0 };
}

impl Path {
    const NEW: Self = Self {
        steps: [0; 2],
        step_chances: [Chance::EVEN; 2],
        next: [0; 2],
        expected: Chance::EVEN,
        second_next: Chance::EVEN,
        run: 0,
        step_room: Room::NONE,
    };

    /// Codes a step that differs from the last.
    fn another_step(&mut self, coder: &mut impl Coder, fits: &mut Chance, step: u64) -> u64 {
        let [first, second] = [u64::from(self.steps[0]), u64::from(self.steps[1])];
        let step = if coder.flag(&mut self.step_chances[1], step == second) {
            second
        } else {
            let error = self.step_room.code(coder, fits, fold(step.wrapping_sub(first) as i64));
            first.wrapping_add(unfold(error) as u64)
        };
        self.steps = [step as u32, first as u32];
        step
    }
}

impl Habits {
    const NEW: Self = Self {
        same_cpu: Chance::EVEN,
        first_next: Chance::EVEN,
        other_cpu: Chance::EVEN,
        known_cpu: Chance::EVEN,
        next: [Chance::EVEN; 2],
        known_template: Chance::EVEN,
        step_fits: Chance::EVEN,
        loose_fits: Chance::EVEN,
        cpus: [0; 2],
        cpu_width: 0,
    };
}

impl Model {
    /// A model that must be [restarted](Self::restart).
    pub const IDLE: Self = Self {
        habits: Habits::NEW,
        lanes: [Lane::NEW; LANES],
        paths: [Path::NEW; 1 << PATH_BITS],
        words: Words::NEW,
        templates: Templates::NEW,
    };

    pub fn restart(&mut self) {
        self.habits = Habits::NEW;
        self.lanes = [Lane::NEW; LANES];
        self.paths[0] = Path::NEW;
        self.paths.iter_mut().for_each(|path| path.run = NO_RUN);
        self.words = Words::NEW;
        self.templates.restart();
    }

    fn path_of(&self, cpu: u32) -> usize {
        usize::from(self.lanes[cpu as usize % LANES].path) % (1 << PATH_BITS)
    }

    /// The two templates most likely to come next on a CPU.
    pub fn likely(&self, cpu: u32) -> [u16; 2] {
        self.paths[self.path_of(cpu)].next
    }

    /// The CPU and template that the next event most likely has.
    pub fn expectation(&self) -> (u32, u16) {
        let cpu = self.habits.cpus[0];
        (cpu, self.likely(cpu)[0])
    }

    /// Codes whether the event is as expected.
    #[inline(always)]
    pub fn is_expected(&mut self, coder: &mut impl Coder, yes: bool) -> bool {
        coder.common_flag(&mut self.paths[self.path_of(self.habits.cpus[0])].expected, yes)
    }

    /// Codes the CPU and the template of an event that is not as expected.
    pub fn surprise(
        &mut self,
        coder: &mut impl Coder,
        cpu: u32,
        choice: Choice<'_>,
    ) -> Option<(u32, u16)> {
        let last = self.habits.cpus[0];
        let stays = coder.flag(&mut self.habits.same_cpu, cpu == last);
        let cpu = if stays { last } else { self.another_cpu(coder, cpu) };
        let first = self.likely(cpu)[0];
        if !stays && coder.flag(&mut self.habits.first_next, choice.is(first)) {
            return Some((cpu, first));
        }
        Some((cpu, self.unlikely_template(coder, cpu, choice)?))
    }

    fn another_cpu(&mut self, coder: &mut impl Coder, cpu: u32) -> u32 {
        let [last, other] = self.habits.cpus;
        let habits = &mut self.habits;
        let cpu = if coder.flag(&mut habits.other_cpu, cpu == other) {
            other
        } else {
            if !coder.flag(&mut habits.known_cpu, cpu >> habits.cpu_width == 0) {
                habits.cpu_width = coder.bits(4, width(cpu.into()).into()) as u32;
            }
            coder.bits(habits.cpu_width, cpu.into()) as u32
        };
        habits.cpus = [cpu, last];
        cpu
    }

    fn unlikely_template(
        &mut self,
        coder: &mut impl Coder,
        cpu: u32,
        choice: Choice<'_>,
    ) -> Option<u16> {
        let last = (self.lanes[cpu as usize % LANES].run % TEMPLATES as u32) as u16;
        let at = self.path_of(cpu);
        let (tried, after) = (self.paths[at].next, self.templates.slot(last).next);
        let [first, second] = &mut self.habits.next;
        let number = if coder.flag(&mut self.paths[at].second_next, choice.is(tried[1])) {
            tried[1]
        } else if !tried.contains(&after[0]) && coder.flag(first, choice.is(after[0])) {
            after[0]
        } else if !tried.contains(&after[1]) && coder.flag(second, choice.is(after[1])) {
            after[1]
        } else {
            self.named_template(coder, choice)?
        };
        self.paths[at].next = [number, tried[0]];
        if after[0] != number {
            self.templates.slot_mut(last).next = [number, after[0]];
        }
        Some(number)
    }

    fn named_template(&mut self, coder: &mut impl Coder, choice: Choice<'_>) -> Option<u16> {
        let (is_known, number, template) = match choice {
            Choice::Known(number) => (true, number, &Template::EMPTY),
            Choice::New { like, template } => (false, like, template),
        };
        if coder.flag(&mut self.habits.known_template, is_known) {
            self.templates.code_number(coder, number)
        } else {
            self.templates.define(coder, &mut self.words, number, template)
        }
    }

    /// Moves the CPU on to the path that ends in template `number`, and codes the stamp.
    pub fn stamp(&mut self, coder: &mut impl Coder, cpu: u32, number: u16, stamp: u64) -> u64 {
        let (lane, slot) = (&mut self.lanes[cpu as usize % LANES], self.templates.slot_mut(number));
        let run =
            (lane.run % (TEMPLATES * TEMPLATES) as u32) * TEMPLATES as u32 + u32::from(number);
        let at = hash(run, PATH_BITS);
        if self.paths[at].run != run {
            self.paths[at] = Path { run, ..self.paths[usize::from(slot.path) % (1 << PATH_BITS)] };
        }
        (slot.path, slot.used) = (at as u16, true);
        (lane.path, lane.run) = (at as u16, run);

        let (path, step) = (&mut self.paths[at], stamp.wrapping_sub(lane.stamp));
        let first = u64::from(path.steps[0]);
        let step = match coder.common_flag(&mut path.step_chances[0], step == first) {
            true => first,
            false => path.another_step(coder, &mut self.habits.step_fits, step),
        };
        lane.stamp = lane.stamp.wrapping_add(step);
        lane.stamp
    }

    /// Codes the words of `record` that its template leaves open, and gives each to `put`.
    pub fn words(
        &mut self,
        coder: &mut impl Coder,
        cpu: u32,
        number: u16,
        record: &[u8],
        mut put: impl FnMut(usize, u32),
    ) {
        let (lane, slot) = (&mut self.lanes[cpu as usize % LANES], self.templates.slot(number));
        let Template { mut loose, length, big_endian, .. } = slot.template;
        let mut cell = usize::from(slot.cells);
        while loose != 0 {
            let index = loose.trailing_zeros() as usize;
            let around = Surroundings { stamp: lane.stamp as u32, neighbour: lane.neighbour };
            let (fits, recent) = (&mut self.habits.loose_fits, &mut self.words.recent);
            let word = word_at(record, index, big_endian);
            lane.neighbour = self.templates.cell(cell).code(coder, fits, recent, around, word);
            put(index, lane.neighbour);
            (loose, cell) = (loose & (loose - 1), cell + 1);
        }
        if length as usize > 4 * HEAD_WORDS {
            self.tail(coder, number, record, put);
        }
    }

    fn tail(
        &mut self,
        coder: &mut impl Coder,
        number: u16,
        record: &[u8],
        mut put: impl FnMut(usize, u32),
    ) {
        let template = &self.templates.slot(number).template;
        let mut before = [HEAD_WORDS - 2, HEAD_WORDS - 1].map(|index| template.word(index));
        for index in HEAD_WORDS..(template.length as usize).div_ceil(4) {
            let word = word_at(record, index, template.big_endian);
            let word = self.words.code(coder, before[0], before, word);
            put(index, word);
            before = [before[1], word];
        }
    }
}
