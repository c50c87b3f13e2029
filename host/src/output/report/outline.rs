//! What the report says, apart from how it is set: text, Markdown and the page share it.

use dovetrace_shared::cores;

use crate::analysis::counts::{Counts, CpuCounts, Windows};
use crate::stream::{Loss, Window};
use crate::text::{duration, grouped, instant, percent, wall_clock};

/// How many of the tasks that switched mode the line about them names.
const NAMED_SWITCHERS: usize = 3;
/// How many windows the table of them shows.
const SHOWN_WINDOWS: usize = 20;

/// What stands between thousands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Separator {
    /// 874,588 and 12.5%
    #[default]
    #[value(alias = ",", alias = "commas")]
    Comma,
    /// 874.588 and 12,5%
    #[value(alias = ".", alias = "dots")]
    Dot,
    /// 874588 and 12.5%
    None,
}

impl Separator {
    /// Restyles a figure that has commas between its thousands and a decimal point.
    fn figure(self, figure: &str) -> String {
        let restyled = figure.chars().filter_map(|c| match (self, c) {
            (Self::Dot, ',') => Some('.'),
            (Self::Dot, '.') => Some(','),
            (Self::None, ',') => None,
            _ => Some(c),
        });
        restyled.collect()
    }

    fn count(self, count: u64) -> String {
        self.figure(&grouped(count))
    }

    fn share(self, part: u64, whole: u64) -> String {
        let is_slight = part > 0 && part.saturating_mul(2000) < whole;
        self.figure(&if is_slight { "<0.1%".into() } else { percent(part as f64, whole as f64) })
    }

    fn rate(self, per_second: Option<f64>) -> String {
        let Some(rate) = per_second else { return "-".into() };
        let tenths = (rate * 10.0).round() as u64;
        self.figure(&format!("{}.{}", grouped(tenths / 10), tenths % 10))
    }
}

/// The whole report.
#[derive(Debug)]
pub struct Outline {
    /// About the recording.
    pub opening: Vec<Line>,
    /// One for each CPU, then one for a watch-mode capture's windows.
    pub sections: Vec<Section>,
}

/// A part with a heading.
#[derive(Debug)]
pub struct Section {
    /// Its heading.
    pub title: String,
    /// What it says before its tables.
    pub lines: Vec<Line>,
    /// Its tables, none of them empty.
    pub tables: Vec<Table>,
}

/// One statement. Names in it are as the board gave them.
#[derive(Debug)]
pub struct Line {
    /// Its words.
    pub text: String,
    /// Whether it should catch the eye.
    pub alarming: bool,
}

/// Rows under column heads. Names in it are as the board gave them.
#[derive(Debug)]
pub struct Table {
    /// Each column's head.
    pub heads: &'static [&'static str],
    /// `<` or `>` for each column.
    pub layout: &'static str,
    /// The cells.
    pub rows: Vec<Vec<String>>,
}

impl Outline {
    /// Words `counts`.
    pub fn new(counts: &Counts, separator: Separator) -> Self {
        let writer = Writer { counts, separator };
        let cpus = counts.cpus.iter().map(|cpu| writer.cpu(cpu));
        let windows = counts.watch.iter().map(|windows| writer.windows(windows));
        Self { opening: writer.opening(), sections: cpus.chain(windows).collect() }
    }
}

fn plain(text: String) -> Line {
    Line { text, alarming: false }
}

struct Writer<'a> {
    counts: &'a Counts,
    separator: Separator,
}

impl Writer<'_> {
    fn opening(&self) -> Vec<Line> {
        let (counts, facts) = (self.counts, &self.counts.recording);
        let mut lines = Vec::new();
        if counts.total() == 0 && counts.cpus.is_empty() {
            lines.push(plain("The recording holds no events.".into()));
        }
        lines.extend(facts.kernel.iter().map(|kernel| plain(format!("Kernel: {kernel}"))));
        lines.extend(facts.xenomai.iter().map(|version| plain(format!("Xenomai: {version}"))));
        let length = self.separator.figure(&duration(counts.duration_ns));
        let replay = if facts.replay { " (a replay)" } else { "" };
        lines.push(plain(format!("Duration: {length}{replay}")));
        if counts.restarts > 0 {
            let text = format!("Restarts of the board or the agent: {}", counts.restarts);
            lines.push(Line { text, alarming: true });
        }
        lines.push(self.loss("Lost on all CPUs", counts.loss));
        if !counts.silent_cpus.is_empty() && !counts.cpus.is_empty() {
            lines.push(plain(format!("CPUs with no events: {}", ranges(&counts.silent_cpus))));
        }
        if counts.watch.is_some() {
            let which = if counts.lost == Some(0) { "every event" } else { "the events not lost" };
            lines.push(plain(format!(
                "Watch mode: the agent counted {which}; tasks are counted in windows only"
            )));
        }
        lines
    }

    fn loss(&self, label: &str, loss: Loss) -> Line {
        let [kernel, agent, link] =
            [loss.kernel, loss.agent, loss.link].map(|count| self.separator.count(count));
        let places = format!("{kernel} in the kernel, {agent} in the agent, {link} on the link");
        let text = match loss.total() {
            Some(total) => format!("{label}: {} ({places})", self.separator.count(total)),
            None => format!("{label}: an unknown number (counted: {places})"),
        };
        Line { text, alarming: loss.total() != Some(0) }
    }

    fn cpu(&self, cpu: &CpuCounts) -> Section {
        let mut lines =
            vec![plain(format!("Total count of all events: {}", self.separator.count(cpu.total)))];
        if let Some(rate) = self.counts.per_second(cpu.total) {
            let kept = if cpu.lost == Some(0) { "" } else { ", without those lost" };
            let rate = self.separator.rate(Some(rate));
            lines.push(plain(format!("Events per second: {rate}{kept}")));
        }
        lines.push(self.loss("Lost", cpu.loss));
        lines.extend(self.mode_switches(cpu));
        let whose =
            [("The recorder's own", cpu.of_recorder()), ("Of unnamed tasks", cpu.of_unnamed())];
        for (label, count) in whose.into_iter().filter(|&(_, count)| count > 0) {
            let share = self.separator.share(count, cpu.with_task());
            lines.push(plain(format!("{label}: {} ({share})", self.separator.count(count))));
        }
        let tables = [self.events(cpu), self.tasks(cpu)];
        let tables = tables.into_iter().filter(|table| !table.rows.is_empty()).collect();
        Section { title: format!("Events report cpu{}", cpu.cpu), lines, tables }
    }

    fn mode_switches(&self, cpu: &CpuCounts) -> Option<Line> {
        if cpu.mode_switches == 0 {
            let has_core = cpu.events.iter().any(|event| cores::by_event(&event.name).is_some());
            return has_core.then(|| plain("Mode switches: none recorded".into()));
        }
        let mut tasks: Vec<_> = cpu.tasks.iter().filter(|task| task.mode_switches > 0).collect();
        tasks.sort_by_key(|task| std::cmp::Reverse(task.mode_switches));
        let mut named: Vec<_> = (tasks.iter().take(NAMED_SWITCHERS))
            .map(|task| format!("{} by {}", self.separator.count(task.mode_switches), task.name))
            .collect();
        named.extend((tasks.len() > NAMED_SWITCHERS).then(|| "and more".into()));
        let whose = match named.is_empty() || self.counts.watch.is_some() {
            true => String::new(),
            false => format!(" ({})", named.join(", ")),
        };
        let count = self.separator.count(cpu.mode_switches);
        let text = format!("Mode switches: {count}{whose}, threads' starts and exits included");
        Some(Line { text, alarming: true })
    }

    fn events(&self, cpu: &CpuCounts) -> Table {
        let rows = cpu.events.iter().map(|event| {
            vec![
                event.name.clone(),
                self.separator.count(event.count),
                self.separator.share(event.count, cpu.total),
                self.separator.rate(self.counts.per_second(event.count)),
            ]
        });
        let heads = &["Event", "Count", "Share", "Per second"];
        Table { heads, layout: "<>>>", rows: rows.collect() }
    }

    fn tasks(&self, cpu: &CpuCounts) -> Table {
        let whole = cpu.with_task();
        let rows = cpu.tasks.iter().map(|task| {
            vec![
                task.name.clone(),
                task.pid.to_string(),
                self.separator.count(task.count),
                self.separator.share(task.count, whole),
            ]
        });
        let heads: &[&str] = match self.counts.watch {
            Some(_) => &["Task (in windows)", "Pid", "Count", "Share"],
            None => &["Task", "Pid", "Count", "Share"],
        };
        Table { heads, layout: "<>>>", rows: rows.collect() }
    }

    fn windows(&self, windows: &Windows) -> Section {
        let [count, dropped] = [windows.count, windows.dropped].map(|n| self.separator.count(n));
        let covered = self.separator.figure(&duration(windows.covered_ns));
        let reasons = windows.reasons.iter();
        let reasons = reasons.map(|(why, &n)| format!("{why} ({})", self.separator.count(n)));
        let mut lines = vec![plain(format!("Windows with events: {count}, together {covered}"))];
        let reasons = reasons.collect::<Vec<_>>().join(", ");
        lines.extend((windows.count > 0).then(|| plain(format!("Why: {reasons}"))));
        let text = format!("Windows that the link had no room for: {dropped}");
        lines.push(Line { text, alarming: windows.dropped > 0 });
        if windows.count > SHOWN_WINDOWS as u64 {
            lines.push(plain(format!("The last {SHOWN_WINDOWS} follow; the JSON lists more")));
        }
        let shown = windows.listed.iter().skip(windows.listed.len().saturating_sub(SHOWN_WINDOWS));
        let row = |window: &Window| {
            let clock = window.wall_clock_ns.and_then(wall_clock).unwrap_or("-".into());
            vec![instant(window.from_ns), instant(window.to_ns), clock, window.why.clone()]
        };
        let heads = &["From, s", "To, s", "Board's clock", "Why"];
        let table = Table { heads, layout: ">><<", rows: shown.map(row).collect() };
        let tables = if table.rows.is_empty() { Vec::new() } else { vec![table] };
        Section { title: "Windows".into(), lines, tables }
    }
}

/// Ascending numbers as the kernel lists CPUs: `0, 2-63`.
fn ranges(cpus: &[u32]) -> String {
    let run = |run: &[u32]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    cpus.chunk_by(|a, b| a + 1 == *b).map(run).collect::<Vec<_>>().join(", ")
}
