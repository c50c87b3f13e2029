//! The lines of one wake-up: its interrupt, its timer's expiry, its release and the switch.

use dovetrace_shared::kernel::Record;
use dovetrace_shared::track::findings::Cause;
use dovetrace_shared::track::signal::{Level, Signal, Stage, Timeout};

use super::super::kinds::Kind;
use super::dates::Dates;
use super::lines::{Line, Lines, Ns, Sighting, Step};

/// A thread's way from its release to a CPU.
pub struct Way<'s, 'a> {
    pub lines: &'s Lines<'a>,
    pub dates: &'s Dates<'s, 'a>,
    pub pid: i32,
    pub release: &'s Line<'a>,
    /// The interrupt that released it, and its timer's expiry in that.
    pub entry: Option<&'s Line<'a>>,
    pub expiry: Option<&'s Line<'a>>,
}

impl<'s, 'a> Way<'s, 'a> {
    /// None unless the line is the first to tell of a wake-up.
    pub fn of(
        lines: &'s Lines<'a>,
        dates: &'s Dates<'s, 'a>,
        release: &'s Line<'a>,
    ) -> Option<Self> {
        let pid = release.woken().filter(|&pid| pid > 0 && pid != release.pid)?;
        if release.core != lines.core_of(pid) || is_repeated(lines, release, pid) {
            return None;
        }
        // An interrupt's thread is woken just after its primary handler has returned.
        let returned = lines.before(release).next().filter(|it| {
            matches!(it.signal, Signal::IrqExit(Level::InBandHandler))
                && release.has_flag(Record::HARDIRQ)
                && release.step == Step::Whole
                && !release.inside.is_open()
        });
        let interrupt = returned.map_or(release.inside, |exit| exit.inside);
        let [entry, expiry] = [interrupt.entry, interrupt.expiry].map(|it| Some(&lines.all[it?]));
        // The expiry of a thread's own timeout may be what is missing. Its handler takes no time.
        let is_timeout = matches!(release.signal, Signal::Resume { lifted, .. } if lifted.delay);
        let is_anothers = |it: &&Line<'a>| {
            release.at - it.at > lines.long()
                || dates.start(it).is_some_and(|(line, _)| line.pid != pid)
        };
        let expiry =
            expiry.filter(|it| it.core == release.core && !(is_timeout && is_anothers(it)));
        Some(Self { lines, dates, pid, release, entry, expiry })
    }

    pub fn next_sighting(&self) -> Option<(&'s Line<'a>, Sighting)> {
        let later = self.lines.all[self.release.index + 1..].iter();
        let mut sightings = later.filter_map(|line| Some((line, line.shows(self.pid)?)));
        sightings.find(|&(line, how)| match how {
            Sighting::Woken => !is_repeated(self.lines, line, self.pid),
            _ => true,
        })
    }

    /// The switch to the thread, if it is not seen before that.
    pub fn switch(&self) -> Option<&'s Line<'a>> {
        self.next_sighting().filter(|it| it.1 == Sighting::SwitchedTo).map(|(line, _)| line)
    }

    pub fn arrival(&self, switch: &'s Line<'a>) -> &'s Line<'a> {
        arrival(self.lines, switch, self.pid)
    }

    /// Whether no line is known to be missing from its interrupt's entry to the switch.
    pub fn is_whole(&self) -> bool {
        let (release, from) = (self.release, self.entry.unwrap_or(self.release).at);
        self.switch().is_some_and(|switch| {
            let mut steps = self.lines.before(switch).take_while(|it| it.index > release.index);
            !switch.is_after_missing_lines()
                && !steps.any(Line::is_after_missing_lines)
                && self.lines.is_whole(release.event.cpu, from - 1, release.at)
        })
    }

    pub fn hands_over_a_lock(&self) -> bool {
        let mut earlier =
            self.lines.before(self.release).take_while(|it| it.pid == self.release.pid);
        let last = earlier.find(|it| !matches!(it.signal, Signal::Other | Signal::CoreCall { .. }));
        last.is_some_and(|line| matches!(line.signal, Signal::Unlock(_) | Signal::Priority { .. }))
    }

    /// Whether a thread woke it, and not an interrupt whose other lines are missing.
    pub fn is_by_thread(&self) -> bool {
        let (lines, release) = (self.lines, self.release);
        if release.pid == 0 || release.inside.is_open() || release.has_flag(Record::HARDIRQ) {
            return false;
        }
        // A core's flags are the same in a thread and in an interrupt.
        let is_bracket = |it: &&Line<'_>| it.is_a_tasks() || it.kind == Kind::IrqExit;
        let is_timeout = matches!(release.signal, Signal::Resume { lifted, .. } if lifted.delay || lifted.period);
        release.core.is_none()
            || !is_timeout
                && release.step == Step::Whole
                && release.previous.is_some()
                && lines.core_of(release.pid).is_some()
                && lines.has(Kind::IrqEntry)
                && lines.from(release).find(is_bracket).is_some_and(Line::is_a_tasks)
    }

    /// The latest instant at which it can have been due, without using its timer's date.
    pub fn undated_due(&self) -> Ns {
        let is_first = |expiry: &Line<'_>| expiry.open.first_expiry == Some(expiry.index);
        let from = match (self.entry, self.expiry) {
            (Some(entry), Some(expiry)) if expiry.core.is_some() && is_first(expiry) => entry,
            (_, Some(expiry)) => expiry,
            (Some(entry), None) if !self.is_tick() => entry,
            _ => self.release,
        };
        let due = from.at + self.dates.gravity(self.release);
        self.date_as_stamp().into_iter().fold(due, Ns::max).min(self.release.at)
    }

    /// The date that a core's thread sleeps until, if that fits as a stamp between its interrupt's
    /// entry and its release. The trace's clock is then most likely the monotonic one.
    fn date_as_stamp(&self) -> Option<Ns> {
        let earlier = self.lines.all[..self.release.index].iter().rev();
        let date = earlier.filter(|line| line.pid == self.pid).find_map(|line| match line.signal {
            Signal::Suspend { timeout: Timeout::Date(date), .. } => Some(date),
            _ => None,
        });
        date.filter(|date| (self.entry.unwrap_or(self.release).at..=self.release.at).contains(date))
    }

    pub fn is_tick(&self) -> bool {
        let irq = self.entry.and_then(|entry| self.lines.entry(&entry.open));
        irq.is_some_and(|(_, number)| self.dates.is_tick(number))
    }

    /// Whether an instant is too early to be this wake-up's date, as when the thread has run since.
    pub fn is_stale(&self, due: Ns, is_estimate: bool) -> bool {
        let earlier = self.lines.all[..self.release.index].iter().rev();
        let has_run =
            earlier.take_while(|line| line.at > due).any(|line| match line.shows(self.pid) {
                Some(Sighting::Running) => {
                    line.step != Step::Whole || is_estimate && line.at > due + self.lines.long()
                }
                sighting => sighting.is_some(),
            });
        let came = self.entry.or(self.expiry).filter(|_| self.release.core.is_some());
        let is_before_date =
            self.date_as_stamp().is_some_and(|date| due < date - self.lines.long());
        has_run || is_before_date || came.is_some_and(|came| self.lines.was_open(due, came))
    }

    pub fn dated_due(&self) -> Option<Ns> {
        self.dates.due(self.expiry?).filter(|&due| !self.is_stale(due, false))
    }

    /// Until when the lines of a CPU show the thread still waiting for it. In a long step that
    /// nothing explains, it may have run unseen.
    pub fn waits_until(&self, cpu: u32) -> Ns {
        let end = self.next_sighting().map_or(usize::MAX, |(line, _)| line.index);
        let later = self.lines.all[self.release.index + 1..].iter();
        let waiting = later.filter(|line| line.event.cpu == cpu).take_while(|line| {
            let is_explained = match self.blame(line).0 {
                Cause::Unknown => false,
                Cause::Core => {
                    self.lines.has_switches(self.release.stage()) || line.inside.is_open()
                }
                _ => true,
            };
            line.index < end && line.step == Step::Whole && line.previous.is_some() && is_explained
        });
        waiting.last().unwrap_or(self.release).at
    }

    /// The CPU that the thread is to run on, if a line tells.
    pub fn target_cpu(&self) -> Option<u32> {
        let event = &self.release.event;
        let runs = |line: &&Line<'_>| line.shows(self.pid).is_some_and(|it| it != Sighting::Woken);
        let (earlier, later) = self.lines.all.split_at(self.release.index);
        let named = event.format.field("target_cpu").map(|it| event.record.unsigned(it) as u32);
        let seen = later.iter().find(runs).or_else(|| earlier.iter().rfind(runs));
        seen.map(|line| line.event.cpu).or(named)
    }
}

/// The thread's return from the call that it slept in, if that follows; else the switch to it.
pub fn arrival<'s, 'a>(lines: &'s Lines<'a>, switch: &'s Line<'a>, pid: i32) -> &'s Line<'a> {
    let mut later = lines.from(switch).skip(1).take_while(|line| line.step == Step::Whole);
    let is_return = |line: &&Line<'_>| {
        line.kind == Kind::SyscallExit && line.pid == pid && line.stage() == switch.stage()
    };
    later.find(|line| line.is_a_tasks()).filter(is_return).unwrap_or(switch)
}

/// Whether a line is the `sched_wakeup` that follows a `sched_waking`.
fn is_repeated(lines: &Lines<'_>, line: &Line<'_>, pid: i32) -> bool {
    let is_wake = |line: &Line<'_>, wanted| {
        line.stage() == Stage::InBand
            && matches!(line.signal, Signal::Wake { first, .. } if first == wanted)
    };
    is_wake(line, false)
        && lines.all[..line.index]
            .iter()
            .rfind(|it| it.shows(pid).is_some())
            .is_some_and(|it| is_wake(it, true))
}
