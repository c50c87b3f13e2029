//! A thread's cases, grouped by cause and culprit. The page itself has the accounts of the worst;
//! the script gets them all.

use dovetrace_shared::track::Activity;
use dovetrace_shared::track::sums::MAX_BLAMES;
use maud::{Markup, html};
use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::json;

use super::account::{Account, kind_name};
use super::frame::{key, table};
use super::lanes::since_due;
use super::over_time::chart_of;
use super::packed::Packed;
use super::thread::MAX_CHARTED_THREADS;
use super::timeline::timeline;
use crate::analysis::timeline::{Kind, Life, Run, Scene, Subject, ends_in};
use crate::analysis::timing::{Chain, Latency, ThreadLatency, Word, class_title};
use crate::output::events::Printer;
use crate::text::{counted, grouped, inert, instant};

/// A page takes no more timelines or events from this size on.
const FULL_BYTES: usize = 1800 << 10;
/// The bytes that all threads share for static accounts: those in the HTML itself, which need no
/// script.
const STILL_BYTES: usize = 200 << 10;
/// The rows that all threads' tables of groups share, and the least that each table gets.
const MAX_GROUPS: (usize, usize) = (800, 4);
/// How many accounts are packed together.
const ACCOUNTS_IN_A_PART: usize = 200;
/// How much of an event's text is kept.
const MAX_EVENT_CHARS: usize = 400;

/// The cases of one kind, cause and culprit.
struct Group<'a> {
    /// The worst first.
    accounts: Vec<Account<'a>>,
}

/// What the script lists of a case: see `Case` in `script/data.js`.
#[derive(Serialize)]
struct Listed {
    id: String,
    group: usize,
    kind: &'static str,
    cause: &'static str,
    culprit: String,
    figure: String,
    instant: String,
    cpu: u32,
    at: u64,
    ns: Option<i64>,
    chart: Option<&'static str>,
    trouble: bool,
    account: (usize, usize),
    timeline: Option<usize>,
    events: Option<usize>,
}

/// Takes the threads of a page's sections, and then gives the script's data.
pub struct Explorer<'a> {
    pub run: &'a Run,
    title: &'a str,
    scenes: FxHashMap<((Life, Subject), u64), &'a Scene>,
    sections: usize,
    threads: Vec<(&'a ThreadLatency, Vec<Group<'a>>)>,
}

/// A thread's part of the page, and the accounts that are in it.
pub struct Findings<'a> {
    pub markup: Markup,
    pub still: Vec<Account<'a>>,
}

impl<'a> Explorer<'a> {
    /// For a page about the recording `title`, with this many threads' sections.
    pub fn new(run: &'a Run, title: &'a str, sections: usize) -> Self {
        let (scenes, sections) = (run.scenes.by_finding(), sections.max(1));
        Self { run, title, scenes, sections, threads: Vec::new() }
    }

    /// A thread's accounts, the gravest first.
    pub fn accounts(&self, thread: &'a ThreadLatency) -> impl Iterator<Item = Account<'a>> {
        self.run.cases.get(&thread.life).into_iter().flatten().map(move |case| {
            let scene = self.scenes.get(&(case.owner(thread), case.at_ns)).copied();
            Account { thread, case, scene }
        })
    }

    pub fn findings(&mut self, thread: &'a ThreadLatency) -> Findings<'a> {
        let (mut groups, mut places) = (Vec::<Group<'a>>::new(), FxHashMap::default());
        for account in self.accounts(thread) {
            let place = *places.entry((account.case.kind, account.blame())).or_insert(groups.len());
            groups.resize_with(groups.len().max(place + 1), || Group { accounts: Vec::new() });
            groups[place].accounts.push(account);
        }
        let still = (self.threads.len() < MAX_CHARTED_THREADS).then(|| self.still(thread, &groups));
        let (still, accounts): (Vec<_>, Vec<_>) = still.into_iter().flatten().unzip();
        let markup = html! {
            @if !groups.is_empty() {
                div.explorer data-thread=(self.threads.len()) {
                    div.groups { (self.groups(thread, &groups, &still)) }
                    div.still { @for account in &accounts { (account) } }
                }
            }
        };
        self.threads.push((thread, groups));
        Findings { markup, still }
    }

    /// Each group's worst with its timeline, and the worst of each kind, as far as there is room.
    fn still(&self, thread: &'a ThreadLatency, groups: &[Group<'a>]) -> Vec<(Account<'a>, Markup)> {
        let examples: Vec<_> = groups.iter().map(|group| group.accounts[0]).collect();
        let all: Vec<_> = self.accounts(thread).collect();
        let kinds = all.chunk_by(|a, b| a.case.kind == b.case.kind);
        let worst = kinds.flat_map(|kind| kind.iter().take(self.run.worst));
        let others = worst.filter(|it| !examples.iter().any(|one| std::ptr::eq(one.case, it.case)));
        let (mut still, mut room) =
            (Vec::new(), STILL_BYTES / self.sections.min(MAX_CHARTED_THREADS));
        for (place, &account) in examples.iter().chain(others).enumerate() {
            let share = room / examples.len().saturating_sub(place).max(2);
            let drawn = self.timeline(account).filter(|it| it.0.len() <= share);
            let markup = html! {
                details.cycle id=(account.id()) open[place == 0 && account.case.kind.is_trouble()] {
                    summary { (account.summary()) }
                    (account.body(drawn.unwrap_or_default()))
                }
            };
            room = room.saturating_sub(markup.0.len());
            still.push((account, markup));
            if room == 0 {
                break;
            }
        }
        still.sort_by_key(|(it, _)| (it.case.kind, std::cmp::Reverse(it.case.length_ns)));
        still
    }

    fn timeline(&self, account: Account<'_>) -> Option<Markup> {
        let usual = self.run.scenes.usual(account.thread.life);
        let usual = usual.filter(|usual| usual.measure.due_ns != account.case.at_ns);
        Some(timeline(account, account.scene?, usual))
    }

    fn groups(
        &self,
        thread: &ThreadLatency,
        groups: &[Group<'_>],
        still: &[Account<'_>],
    ) -> Markup {
        let shown = &groups[..groups.len().min((MAX_GROUPS.0 / self.sections).max(MAX_GROUPS.1))];
        let unlisted = unlisted(&self.run.latency, thread, groups);
        let rows = html! {
            @for group in shown {
                @let worst = group.accounts[0];
                @let ((cause, culprit), kind) = (worst.blame(), worst.case.kind);
                @let is_still = still.iter().any(|it| std::ptr::eq(it.case, worst.case));
                tr {
                    td.l.bad[kind.is_trouble()] { (kind_name(kind)) }
                    td.l { (key(cause, cause)) @if let Some(culprit) = culprit { ": " (inert(&culprit)) } }
                    td { (group.count(unlisted.iter().all(|it| !it.0.contains(&kind)))) }
                    td { a href=[is_still.then(|| format!("#{}", worst.id()))] { (worst.figure()) } }
                }
            }
        };
        html! {
            (table(&["<What", "<Cause and culprit", "Count", "Worst"], rows))
            @if groups.len() > shown.len() {
                p.note { (counted((groups.len() - shown.len()) as u64, "more group")) " can be found in the list." }
            }
            @for (_, text) in &unlisted { p.note { (text) } }
        }
    }

    /// The script's data, for a page that has this many bytes without it. The index comes last.
    pub fn pack(self, page_bytes: usize) -> Packed {
        let mut packed = Packed::default();
        let mut cases = Vec::new();
        for (thread, (_, groups)) in self.threads.iter().enumerate() {
            for (group, Group { accounts }) in groups.iter().enumerate() {
                cases.extend(
                    accounts.iter().enumerate().map(|(rank, &it)| (rank, thread, group, it)),
                );
            }
        }
        let mut listed = Vec::new();
        for part in cases.chunks(ACCOUNTS_IN_A_PART) {
            let accounts = part.iter().map(|(.., it)| {
                let html = html! { h4 { (it.summary()) } (it.body(html! {})) };
                json!({ "html": html.0, "text": it.text() })
            });
            let number = packed.add(&accounts.collect::<Vec<_>>());
            let entries = part.iter().enumerate();
            listed.extend(entries.map(|(place, it)| self.listed(it.3, it.2, (number, place))));
        }
        // The index is packed last, and takes less than the accounts.
        let full = FULL_BYTES.saturating_sub(page_bytes + packed.bytes() / 2);
        // The worst of each group has the first turn, then the second worst of each, and so on.
        let mut turns: Vec<_> = (0..cases.len()).collect();
        turns.sort_by_key(|&place| cases[place].0);
        for &place in &turns {
            let drawn = (packed.bytes() < full).then(|| self.timeline(cases[place].3)).flatten();
            listed[place].timeline = drawn.map(|html| packed.add(&html.0));
        }
        for &place in &turns {
            let scene = cases[place].3.scene.filter(|_| packed.bytes() < full);
            listed[place].events =
                scene.map(|it| packed.add(&json!({ "events": events(it), "cut": it.is_cut })));
        }
        let mut lists: Vec<_> = self.threads.iter().map(|_| Vec::new()).collect();
        cases.iter().zip(listed).for_each(|(case, entry)| lists[case.1].push(entry));
        let threads = self.threads.iter().zip(lists);
        let threads =
            threads.map(|(it, cases)| json!({ "heading": self.heading(it.0), "cases": cases }));
        let start = (self.run.counts.restarts == 0).then(|| self.run.trends.start_ns());
        packed.add(&json!({ "start": start, "threads": threads.collect::<Vec<_>>() }));
        packed
    }

    fn listed(&self, it: Account<'_>, group: usize, account: (usize, usize)) -> Listed {
        let (case, (cause, culprit)) = (it.case, it.blame());
        Listed {
            id: it.id(),
            group,
            kind: kind_name(case.kind),
            cause,
            culprit: inert(&culprit.unwrap_or_default()).into(),
            figure: it.figure(),
            instant: instant(case.at_ns),
            cpu: case.cpu,
            at: self.run.trends.place_ns(it.thread.life, case.at_ns),
            ns: case.length_ns,
            chart: chart_of(case.subject),
            trouble: case.kind.is_trouble(),
            account,
            timeline: None,
            events: None,
        }
    }

    /// What a bug report must know beside an account.
    fn heading(&self, thread: &ThreadLatency) -> String {
        let board = &self.run.latency.recording;
        let facts = [("Linux", &board.kernel), ("Xenomai", &board.xenomai), ("on", &board.machine)];
        let facts =
            facts.iter().filter_map(|(label, it)| Some(format!(", {label} {}", it.as_ref()?)));
        let recording = format!("{}{}", self.title, facts.collect::<String>());
        format!(
            "dovetrace {}: {}\n{}, pid {}, {} priority {}\n\n",
            env!("CARGO_PKG_VERSION"),
            inert(&recording),
            inert(&thread.name),
            thread.pid,
            class_title(thread.class),
            thread.priority
        )
    }
}

impl Group<'_> {
    /// The group's size as text. Unless it `is_whole`, that comes from the thread's sums or is a
    /// lower bound.
    fn count(&self, is_whole: bool) -> String {
        let (worst, kept) = (self.accounts[0], self.accounts.len() as u64);
        let (costs, (cause, culprit)) = (&worst.thread.culprits, worst.blame());
        let cost = costs
            .iter()
            .find(|it| it.cause.name() == cause && it.culprit.as_deref() == culprit.as_deref());
        // The sums pool the culprits that they have no room for as unknown.
        let has_pool = costs.len() >= MAX_BLAMES && cause == "unknown";
        match cost.filter(|_| worst.case.kind == Kind::Late && !has_pool) {
            _ if is_whole => grouped(kept),
            Some(cost) => grouped(cost.late.max(kept)),
            None => format!("≥ {}", grouped(kept)),
        }
    }
}

/// The kinds of which there were more than are kept, with a sentence that says so.
fn unlisted(
    latency: &Latency,
    thread: &ThreadLatency,
    groups: &[Group<'_>],
) -> Vec<(&'static [Kind], String)> {
    let totals = &thread.totals;
    let ends_here =
        |chain: &&Chain| chain.worst.first().is_some_and(|it| ends_in(chain, it, thread));
    let misses = latency.chains.iter().filter(ends_here).map(|chain| chain.deadline_misses);
    let counts: [(&[Kind], _, _); 7] = [
        (&[Kind::ChainMiss], misses.fold(0, u64::saturating_add), "chain's miss"),
        (&[Kind::MissAndOverrun, Kind::DeadlineMiss], totals.deadline_misses, "deadline miss"),
        (&[Kind::MissAndOverrun, Kind::Overrun], totals.overruns, "overrun"),
        (&[Kind::Late], totals.late, "late wake-up"),
        (&[Kind::Preemption], thread.interruptions(), "preemption"),
        (&[Kind::ModeSwitch], totals.mode_switches, "mode switch"),
        (&[Kind::LockWait], totals.lock_waits, "lock wait"),
    ];
    let short = |(kinds, total, noun): (&'static [Kind], u64, &str)| {
        let of_kind = groups.iter().filter(|it| kinds.contains(&it.accounts[0].case.kind));
        let kept = of_kind.map(|it| it.accounts.len() as u64).sum();
        let text = format!("Of {}, {} have an account here.", counted(total, noun), grouped(kept));
        (kept < total).then_some((kinds, text))
    };
    counts.into_iter().filter_map(short).collect()
}

/// Each with its time from the due instant, its CPU, its task, its name and its text.
fn events(scene: &Scene) -> Vec<(i64, u32, String, String, String)> {
    let mut printer = Printer::default();
    let listed = scene.events().map(|(event, catalog)| {
        let task = scene.label(Activity::InBand(event.record.pid()));
        let text = printer.details(&event, catalog).chars().take(MAX_EVENT_CHARS).collect();
        let [task, name] = [&task, &event.format.name].map(|it| inert(it).into_owned());
        (since_due(scene, event.at_ns), event.cpu, task, name, text)
    });
    listed.collect()
}
