//! Stretches without an event that stand out from the recording's other ones.
//!
//! Most stretches are an idle CPU or a program at work, so length alone means nothing. Each is compared
//! with the others of its sort, and stands out if it is among a few that are far longer than the rest.

use dovetrace_shared::kernel::{Format, Record};
use dovetrace_shared::track::Name;
use dovetrace_shared::track::findings::Culprit;
use serde::Serialize;

use super::Who;
use super::kinds::Kind;
use crate::import::text::{FLAGS_FIELD, TEXT_FIELD};
use crate::stream::{Catalog, Event};
use crate::text::{duration, instant, some_of};

/// How many times longer than the rest a silence is.
const FACTOR: u64 = 4;
/// How many of the longest stretches of each sort are compared.
const KEPT: usize = 16;
/// Silences must be rare: at most one for this many events, though one is always allowed.
const RARITY: u64 = 16;

/// A stretch in which a busy CPU, or every CPU, recorded nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Silence {
    pub cpus: Vec<u32>,
    pub from_ns: u64,
    pub ns: u64,
    /// Who had the CPU; of several CPUs, the one that fell silent last.
    pub task: Option<Who>,
    /// Whether the flags on both sides show interrupts masked.
    pub masked: bool,
    pub before: Side,
    pub after: Side,
    /// One sentence that sums it up.
    pub verdict: String,
}

/// The event on one side of a silence.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Side {
    pub cpu: u32,
    pub at_ns: u64,
    pub pid: i32,
    pub task: Option<Who>,
    pub event: String,
    /// Its flags and what follows its name, as trace text has them. Other inputs give neither.
    pub flags: String,
    pub details: String,
}

/// What a CPU did during a stretch, as far as the events on both sides tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Sort {
    /// It was inside an interrupt or a switch.
    Kernel,
    /// A task had it.
    Task,
    /// A task had it, and most likely ran its own code.
    OwnCode,
    /// No other CPU had an event either.
    AllCpus,
}

impl Sort {
    const ALL: [Self; 4] = [Self::AllCpus, Self::Kernel, Self::Task, Self::OwnCode];

    /// None where the CPU may have been idle.
    fn of(before: (Kind, Record<'_>), after: (Kind, Record<'_>)) -> Option<Self> {
        use Kind::*;
        const IN_IRQ: u8 = Record::HARDIRQ | Record::SOFTIRQ | Record::OUT_OF_BAND;
        let (is_same_task, is_idle) = (before.1.pid() == after.1.pid(), after.1.pid() == 0);
        let is_in_irq = before.1.flags() & after.1.flags() & IN_IRQ != 0;
        match (before.0, after.0) {
            (Switch, Other) | (IrqEntry, TimerExpiry | Wakeup | IrqExit | Other)
                if is_same_task =>
            {
                Some(Self::Kernel)
            }
            (TimerExpiry | Wakeup | Other, IrqExit | Other)
                if is_same_task && is_idle && is_in_irq =>
            {
                Some(Self::Kernel)
            }
            (kind, _) if is_idle || !(is_same_task || kind == Switch) => None,
            (TimerExpiry, IrqExit | Other) => Some(Self::Kernel),
            (SyscallExit, _) | (_, SyscallEntry) | (Switch, Switch) => Some(Self::OwnCode),
            _ => Some(Self::Task),
        }
    }

    /// How many shorter stretches of this sort are needed for comparison. In some sorts, a long
    /// stretch is normal.
    fn comparisons(self) -> usize {
        match self {
            Self::Kernel | Self::Task => 0,
            Self::OwnCode | Self::AllCpus => 2,
        }
    }
}

/// A CPU's latest event.
#[derive(Debug, Default)]
struct Latest {
    /// None before its first event, and after a loss.
    at_ns: Option<u64>,
    kind: Kind,
    common: [u8; Record::COMMON_SIZE],
    /// The whole record, if it was made from text.
    text: Vec<u8>,
}

/// The longest stretches of one sort, the longest first.
#[derive(Debug, Default)]
struct Longest {
    stretches: Vec<Silence>,
    /// Only stretches longer than this are kept.
    floor_ns: u64,
}

impl Longest {
    fn add(&mut self, stretch: Silence) {
        self.stretches.insert(self.stretches.partition_point(|it| it.ns >= stretch.ns), stretch);
        if self.stretches.len() >= KEPT {
            self.stretches.truncate(KEPT);
            self.floor_ns = self.stretches[KEPT - 1].ns;
        }
    }

    fn standing_out(&self, sort: Sort, events: u64) -> &[Silence] {
        let all = &self.stretches;
        let most = (events / RARITY).clamp(1, KEPT as u64) as usize;
        let is_apart = |&count: &usize| {
            let next_ns = all.get(count).map_or(self.floor_ns, |next| next.ns);
            all[count - 1].ns / FACTOR > next_ns && all.len() - count >= sort.comparisons()
        };
        &all[..(1..=most.min(all.len())).rfind(is_apart).unwrap_or(0)]
    }
}

/// Finds the silences in one pass.
#[derive(Debug)]
pub struct Silences {
    /// Shorter stretches are no silence, and too short to compare one with.
    least_ns: u64,
    cpus: Vec<Latest>,
    /// The CPU of the latest event.
    latest_cpu: usize,
    events: u64,
    longest: [Longest; Sort::ALL.len()],
}

impl Silences {
    /// No silence is shorter than the threshold.
    pub fn new(threshold_ns: u64) -> Self {
        let least_ns = threshold_ns / FACTOR;
        let longest = Sort::ALL.map(|_| Longest { stretches: Vec::new(), floor_ns: least_ns });
        Self { least_ns, cpus: Vec::new(), latest_cpu: 0, events: 0, longest }
    }

    #[inline(always)]
    pub fn event(&mut self, event: &Event<'_>, kind: Kind, is_text: bool, catalog: &Catalog) {
        let cpu = event.cpu as usize;
        let since = self.cpus.get(cpu).and_then(|latest| latest.at_ns);
        if since.is_none_or(|since| event.at_ns.saturating_sub(since) > self.least_ns) {
            self.end_stretch(event, kind, catalog);
        }
        let (latest, bytes) = (&mut self.cpus[cpu], event.record.bytes);
        (latest.at_ns, latest.kind) = (Some(event.at_ns), kind);
        latest.common = bytes.first_chunk().copied().unwrap_or_default();
        if is_text {
            bytes.clone_into(&mut latest.text);
        }
        (self.latest_cpu, self.events) = (cpu, self.events + 1);
    }

    /// Events are missing after the latest ones, so that what follows is no silence.
    pub fn lose(&mut self) {
        self.cpus.iter_mut().for_each(|latest| latest.at_ns = None);
    }

    #[inline(never)]
    fn end_stretch(&mut self, event: &Event<'_>, kind: Kind, catalog: &Catalog) {
        let cpu = event.cpu as usize;
        if self.cpus.len() <= cpu {
            self.cpus.resize_with(cpu + 1, Latest::default);
        }
        let own = &self.cpus[cpu];
        if own.at_ns.is_none() {
            return;
        }
        let before = (own.kind, Record { bytes: &own.common, ..event.record });
        let sort = Sort::of(before, (kind, event.record));
        sort.into_iter().for_each(|sort| self.offer(sort, cpu, event, catalog));
        let since = self.cpus[self.latest_cpu].at_ns.unwrap_or(event.at_ns);
        if event.at_ns.saturating_sub(since) <= self.longest[Sort::AllCpus as usize].floor_ns {
            return;
        }
        // Idle CPUs are silent anyway, until an interrupt comes.
        let is_busy = |it: &&Latest| {
            let record = Record { bytes: &it.common, ..event.record };
            it.at_ns.is_some() && it.kind != Kind::Switch && record.pid() != 0
        };
        let may_have_slept = kind != Kind::Other || event.format.name == "cpu_idle";
        if self.cpus.iter().filter(is_busy).count() > 1 || sort.is_none() && !may_have_slept {
            self.offer(Sort::AllCpus, self.latest_cpu, event, catalog);
        }
    }

    /// Takes the stretch from the latest event of `cpu` to `after`.
    fn offer(&mut self, sort: Sort, cpu: usize, after: &Event<'_>, catalog: &Catalog) {
        let (latest, longest) = (&self.cpus[cpu], &mut self.longest[sort as usize]);
        let from_ns = latest.at_ns.unwrap_or(after.at_ns);
        let ns = after.at_ns.saturating_sub(from_ns);
        if ns <= longest.floor_ns {
            return;
        }
        let bytes = if latest.text.is_empty() { &latest.common[..] } else { &latest.text };
        let record = Record { bytes, ..after.record };
        let Some(format) = catalog.formats.get(record.id()) else { return };
        let before = Event { cpu: cpu as u32, at_ns: from_ns, format, record };
        let heard = (0..).zip(&self.cpus).filter(|(_, it)| it.at_ns.is_some()).map(|it| it.0);
        let is_masked =
            |it: Record<'_>| it.flags() & (Record::IRQS_OFF | Record::HARD_IRQS_OFF) != 0;
        longest.add(Silence {
            cpus: if sort == Sort::AllCpus { heard.collect() } else { vec![after.cpu] },
            from_ns,
            ns,
            task: None,
            masked: sort == Sort::Kernel && is_masked(record) && is_masked(after.record),
            before: Side::of(&before),
            after: Side::of(after),
            verdict: String::new(),
        });
    }

    /// Those that stand out so far, the longest first.
    pub fn found(&self, catalog: &Catalog) -> Vec<Silence> {
        let mut found: Vec<Silence> = Vec::new();
        for sort in Sort::ALL {
            for silence in self.longest[sort as usize].standing_out(sort, self.events) {
                let is_alone = sort == Sort::AllCpus && silence.cpus.len() < 2;
                let is_told = found.iter().any(|it| it.cpus.len() > 1 && it.is_most_of(silence));
                if !is_alone && !is_told {
                    found.push(silence.clone().named(catalog));
                }
            }
        }
        found.sort_by_key(|silence| std::cmp::Reverse(silence.ns));
        found
    }
}

impl Side {
    pub(super) fn of(event: &Event<'_>) -> Self {
        // Only a format that was made for text has these fields, and a search is quicker than a parse.
        let is_text = event.format.text.contains(TEXT_FIELD);
        let format =
            is_text.then(|| Format::parse(&event.format.text, event.record.abi).ok()).flatten();
        let text = |name| {
            let field = format.and_then(|format| format.field(name));
            String::from_utf8_lossy(event.record.text(field.unwrap_or_default())).into_owned()
        };
        Self {
            cpu: event.cpu,
            at_ns: event.at_ns,
            pid: event.record.pid(),
            task: None,
            event: event.format.name.clone(),
            flags: text(FLAGS_FIELD),
            details: text(TEXT_FIELD),
        }
    }
}

impl Silence {
    pub fn end_ns(&self) -> u64 {
        self.from_ns + self.ns
    }

    fn is_most_of(&self, other: &Self) -> bool {
        let from_ns = self.from_ns.max(other.from_ns);
        self.end_ns().min(other.end_ns()).saturating_sub(from_ns) > other.ns / 2
    }

    fn named(mut self, catalog: &Catalog) -> Self {
        for side in [&mut self.before, &mut self.after] {
            let culprit = match side.pid {
                0 => Culprit::Idle { state: None },
                pid => Culprit::Task { pid, name: Name::default() },
            };
            side.task = Who::of(culprit, catalog);
        }
        let is_alone = self.cpus.len() == 1;
        self.task = if is_alone { self.after.task.clone() } else { self.before.task.clone() };
        let cpus: Vec<_> = self.cpus.iter().map(u32::to_string).collect();
        let (cpus, task) = (some_of(&cpus), self.task.as_deref().unwrap_or_default());
        let (who, scene) = match is_alone {
            true => (format!("CPU {cpus} was"), format!(" in {task}")),
            false => (format!("Every CPU with events ({cpus}) was"), String::new()),
        };
        self.verdict = format!(
            "{who} silent for {}{scene} from {}, between {} and {}{}.",
            duration(self.ns),
            instant(self.from_ns),
            self.before.event,
            self.after.event,
            if self.masked { ", with interrupts masked on both sides" } else { "" },
        );
        self
    }
}
