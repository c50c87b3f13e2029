//! What the screen shows, and how keys change it.

use std::collections::BTreeSet;

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::{Origin, plain};
use crate::analysis::timeline::{Incident, Pulse, ThreadPulse, Worst};
use crate::output::latency;
use crate::output::layout::paragraph;
use crate::text::inert;

/// How many notices are kept.
const MAX_NOTICES: usize = 500;
/// For how many pulses a live source's notice stays on the screen.
const NOTICE_PULSES: u32 = 5;

const HELP: &str = "\
Keys
  Up, Down, PgUp, PgDn, Home, End   move
  Tab      go between the threads and the worst cycles
  Enter    fold a process, or open a cycle's account; on a thread, all its own
  p        fold or unfold all processes
  c        all CPUs
  f        the phases that threads mark
  m        the whole verdict, notes and messages
  w        in watch mode, record a window around the present
  Esc      back
  q        back, or quit

Columns (latency is in µs)
  WAKE/s       wake-ups per second
  OOB%, INB%   share of one CPU, out-of-band and in-band
  WAIT%        share of the time spent blocked
  SYNC         waits on synchronisation objects so far
  MSW          mode switches so far, without those of start and exit
  OVR, LATE    overruns and late wake-ups so far
  NOW, WORST   the latest and the worst latency
  LATENCY      the worst in each step of time; a full bar is the highest
               shown, and at least the threshold
  MEAN, MISS   of a chain: the mean time from end to end, and deadline misses
  UNSURE       its inputs that a backlog or a fan-in left unmeasured
";

/// What the user can ask of the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    /// To end.
    Quit,
    /// To have a watching agent send a window around the present.
    Window,
}

/// The list that the keys move in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Focus {
    Threads,
    #[default]
    Worst,
}

/// A text in place of the lists.
#[derive(Debug)]
pub(super) struct Page {
    pub text: String,
    pub scroll: usize,
}

/// A line in the list of threads.
pub(super) struct Row<'a> {
    pub thread: &'a ThreadPulse,
    pub kind: RowKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum RowKind {
    /// A process's only thread.
    Alone,
    Process {
        folded: bool,
    },
    Member,
}

/// The state of the screen.
#[derive(Debug, Default)]
pub struct View {
    /// Where the pulses come from.
    pub origin: Origin,
    pub(super) pulse: Option<Pulse>,
    pub(super) focus: Focus,
    pub(super) thread: usize,
    pub(super) worst: usize,
    pub(super) page: Option<Page>,
    folded: BTreeSet<i32>,
    pulses_since_notice: u32,
}

impl View {
    /// A view with no pulse yet.
    pub fn new(origin: Origin) -> Self {
        Self { origin, ..Self::default() }
    }

    /// Shows a notice for a while, and keeps it among the messages.
    pub fn notify(&mut self, text: String) {
        let notices = &mut self.origin.notices;
        notices.drain(..notices.len().saturating_sub(MAX_NOTICES - 1));
        notices.push(text);
        self.pulses_since_notice = 0;
    }

    /// Shows a new pulse. What was chosen stays chosen, unless it was the first of its list.
    pub fn show(&mut self, pulse: Pulse) {
        self.pulses_since_notice = self.pulses_since_notice.saturating_add(1);
        let identity = |row: &Row<'_>| (row.thread.pid, row.thread.life);
        let thread = self.rows().get(self.thread).filter(|_| self.thread > 0).map(identity);
        let old = self.pulse.replace(pulse).map(|old| old.worst).unwrap_or_default();
        let worst = old.get(self.worst).filter(|_| self.worst > 0);
        self.thread = self.rows().iter().position(|r| Some(identity(r)) == thread).unwrap_or(0);
        self.worst = self.worst_cycles().iter().position(|new| Some(new) == worst).unwrap_or(0);
    }

    /// Acts on a key, unless it asks for something that the view cannot do.
    pub fn press(&mut self, key: KeyEvent) -> Option<Request> {
        let control = key.modifiers.contains(KeyModifiers::CONTROL);
        match key.code {
            KeyCode::Char('c' | '\\' | '4') if control => return Some(Request::Quit),
            KeyCode::Char('q') if self.page.is_none() => return Some(Request::Quit),
            KeyCode::Char('q') | KeyCode::Esc | KeyCode::Left => self.page = None,
            KeyCode::Enter if self.page.is_some() => self.page = None,
            KeyCode::Enter | KeyCode::Char(' ') => self.enter(),
            KeyCode::Tab | KeyCode::BackTab if self.focus == Focus::Worst => {
                self.focus = Focus::Threads;
            }
            KeyCode::Tab | KeyCode::BackTab => self.focus = Focus::Worst,
            KeyCode::Up | KeyCode::Char('k') => self.step(-1),
            KeyCode::Down | KeyCode::Char('j') => self.step(1),
            KeyCode::PageUp => self.step(-10),
            KeyCode::PageDown => self.step(10),
            KeyCode::Home => self.step(isize::MIN),
            KeyCode::End => self.step(isize::MAX),
            KeyCode::Char('w') if self.is_watching() => {
                self.notify("Asked the agent for a window.".into());
                return Some(Request::Window);
            }
            KeyCode::Char('p') => self.fold_all(),
            KeyCode::Char('c') => self.open(self.pulse.as_ref().map(plain::cpus)),
            KeyCode::Char('f') => {
                let phases = self.pulse.as_ref().map(plain::phases).filter(|it| !it.is_empty());
                self.open(phases.or(Some("No thread has marked a phase.".into())));
            }
            KeyCode::Char('m') => self.open(Some(self.messages())),
            KeyCode::Char('?' | 'h') | KeyCode::F(1) => self.open(Some(HELP.into())),
            _ => {}
        }
        None
    }

    pub(super) fn rows(&self) -> Vec<Row<'_>> {
        let mut rows = Vec::new();
        for process in self.pulse.iter().flat_map(|pulse| &pulse.processes) {
            if let [thread] = &process.threads[..] {
                rows.push(Row { thread, kind: RowKind::Alone });
                continue;
            }
            let folded = self.folded.contains(&process.sum.pid);
            rows.push(Row { thread: &process.sum, kind: RowKind::Process { folded } });
            let members = process.threads.iter().filter(|_| !folded);
            rows.extend(members.map(|thread| Row { thread, kind: RowKind::Member }));
        }
        rows
    }

    pub(super) fn worst_cycles(&self) -> &[Worst] {
        self.pulse.as_ref().map_or(&[], |pulse| &pulse.worst)
    }

    /// The latest notice while it is new, else the first note on the figures.
    pub(super) fn notice(&self) -> Option<&String> {
        let new = self.origin.notices.last().filter(|_| self.pulses_since_notice <= NOTICE_PULSES);
        new.or_else(|| self.pulse.as_ref()?.notes.first())
    }

    fn is_watching(&self) -> bool {
        let is_live = self.origin.link.is_some() && !self.origin.ended;
        is_live && self.pulse.as_ref().is_some_and(|pulse| pulse.windows.is_some())
    }

    fn messages(&self) -> String {
        let notes = self.pulse.iter().flat_map(|pulse| {
            let said = &pulse.verdict.sentences;
            said.iter().chain(pulse.notes.iter().filter(|note| !said.contains(note)))
        });
        let text: String = notes.chain(&self.origin.notices).map(|it| paragraph(0, it)).collect();
        if text.is_empty() { "No messages.".into() } else { text }
    }

    fn open(&mut self, text: Option<String>) {
        self.page = text.map(|text| Page { text, scroll: 0 });
    }

    fn step(&mut self, by: isize) {
        let (threads, worst) = (self.rows().len(), self.worst_cycles().len());
        let (place, length) = match (&mut self.page, self.focus) {
            // The screen knows how far a text can scroll.
            (Some(page), _) => (&mut page.scroll, usize::MAX),
            (None, Focus::Threads) => (&mut self.thread, threads),
            (None, Focus::Worst) => (&mut self.worst, worst),
        };
        *place = place.saturating_add_signed(by).min(length.saturating_sub(1));
    }

    fn enter(&mut self) {
        let row = self.rows().get(self.thread).map(|row| (row.thread.pid, row.kind));
        let life = self.rows().get(self.thread).and_then(|row| row.thread.life);
        match (self.focus, row) {
            (Focus::Worst, _) => self.open(self.worst_cycles().get(self.worst).map(account)),
            (_, Some((pid, RowKind::Process { folded: true }))) => drop(self.folded.remove(&pid)),
            (_, Some((pid, RowKind::Process { .. }))) => drop(self.folded.insert(pid)),
            _ => {
                let own = self.worst_cycles().iter().filter(|worst| Some(worst.life) == life);
                let phases = self.rows().get(self.thread).map(|row| &row.thread.phases);
                let phases = phases.map(|phases| latency::phases::of_thread(1, phases));
                let parts = phases.into_iter().filter(|it| !it.is_empty()).chain(own.map(account));
                let accounts = parts.collect::<Vec<_>>().join("\n");
                self.open(Some(accounts).filter(|accounts| !accounts.is_empty()));
            }
        }
    }

    fn fold_all(&mut self) {
        let processes = self.pulse.iter().flat_map(|pulse| &pulse.processes);
        let all = processes.map(|process| process.sum.pid);
        self.folded = if self.folded.is_empty() { all.collect() } else { BTreeSet::new() };
        self.thread = 0;
    }
}

fn account(worst: &Worst) -> String {
    let of_thread = |account| format!(" {}\n{account}", inert(&worst.thread));
    match &worst.incident {
        Incident::Wakeup(wakeup) => latency::wakeup(1, wakeup),
        Incident::Overrun(cycle) | Incident::DeadlineMiss(cycle) => latency::cycle(1, cycle),
        Incident::Chain(cycle) => latency::chain_cycle(1, cycle),
        Incident::Stop(stop) => latency::stop(1, stop),
        Incident::Preemption(preemption) => latency::preemption(1, preemption),
        Incident::LockWait(wait) => of_thread(latency::lock_wait(3, wait)),
        Incident::ModeSwitch(switch) => of_thread(latency::mode_switch(3, switch)),
    }
}
