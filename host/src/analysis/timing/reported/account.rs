//! Names what took the time of a tool's figure, and puts that into words.

use dovetrace_shared::track::Name;
use dovetrace_shared::track::findings::{Cause, Culprit};

use super::figure::{Detail, Figure, Share, Taker};
use super::trail::{Mark, Scene};
use super::{Measure, Reported, Setting, functions};
use crate::analysis::profile::interrupted;
use crate::analysis::timing::names::function_name;
use crate::analysis::timing::sentences::BELOW_THE_SYSTEM;
use crate::analysis::timing::{Latency, culprit_name, thread_name};
use crate::stream::Catalog;
use crate::text::{counted, duration, grouped, instant, signed_duration};

/// A limit that cyclictest's user may as well have meant in nanoseconds.
const UNUSUAL_LIMIT_NS: i64 = 5_000_000;
/// How many of a tool's own shares a sentence names.
const MAX_SHARES: usize = 3;
/// How many figures a verdict tells of.
const MAX_HEADLINES: usize = 3;

/// The worst of each tool and measure as sentences for the verdict: the late ones, or the others
/// where they say what the events alone do not.
pub fn headlines(latency: &Latency, late: bool) -> Vec<String> {
    let mut told = Vec::new();
    let is_news = |it: &Reported| it.late || it.disagrees || !latency.has_exact_wakeups();
    let mut worst: Vec<_> = latency.reported.iter().collect();
    // Where a tool has measured a latency, the time in one function is a detail of that.
    worst.sort_by_key(|it| (!it.late, it.measure == Measure::Function));
    worst.retain(|it| {
        let is_first = !told.contains(&it.tool);
        told.push(it.tool);
        is_first && it.late == late && is_news(it)
    });
    let sentences = |it: &Reported| {
        let total = latency.reported_totals.iter().find(|total| total.tool == it.tool);
        let others = total.filter(|total| total.count > 1 && it.measure != Measure::Function);
        let others = others.map(|total| {
            let (late, all) = (grouped(total.late), counted(total.count, "sample"));
            format!(" That is the worst of its {all}, with {late} over the threshold.")
        });
        it.verdict.clone() + &others.unwrap_or_default()
    };
    worst.into_iter().take(MAX_HEADLINES).map(sentences).collect()
}

/// A figure's entry. Where it shows that one of the result's wake-ups is too short, that is marked.
pub fn of(
    figure: &Figure,
    latency: &mut Latency,
    Setting { catalog, .. }: Setting<'_>,
) -> Reported {
    let Figure { tool, measure, pid, cpu, at_ns, ns, late, .. } = *figure;
    let thread = pid.map(|pid| task(pid, catalog));
    let callers = figure.stack.iter().flat_map(|stack| &stack.callers);
    let stack = callers.map(|&address| function_name(address, catalog)).collect();
    let entry = Reported {
        tool,
        measure,
        thread,
        pid,
        cpu,
        at_ns,
        latency_ns: ns,
        late,
        stack,
        ..Default::default()
    };
    let mut account = Account { figure, catalog, entry, sentences: Vec::new() };
    account.open();
    account.tell_shares();
    if measure == Measure::Wakeup {
        account.compare(latency);
    }
    if let Some(scene) = &figure.scene {
        account.tell_scene(scene);
    }
    account.tell_stack();
    if let Detail::Limit { ns: UNUSUAL_LIMIT_NS.., in_nanos: false } = figure.detail
        && (account.entry.disagrees || account.entry.measured_ns.is_none())
    {
        account
            .sentences
            .push("If it ran with --nsecs, its figures are a thousandth of these.".into());
    }
    Reported { verdict: account.sentences.join(" "), ..account.entry }
}

fn task(pid: i32, catalog: &Catalog) -> String {
    if pid == 0 { "idle".into() } else { thread_name(pid, &Name::default(), catalog) }
}

/// An entry and its sentences, as they are put together.
pub struct Account<'a> {
    pub figure: &'a Figure,
    catalog: &'a Catalog,
    pub entry: Reported,
    pub sentences: Vec<String>,
}

impl Account<'_> {
    fn is_most(&self, ns: u64) -> bool {
        ns > 0 && ns >= self.figure.ns.max(0) as u64 / 2
    }

    pub fn is_explained(&self) -> bool {
        self.entry.culprit_ns.is_some()
    }

    pub fn blame(&mut self, cause: Cause, culprit: Option<String>, ns: i64) {
        if !self.is_explained() && self.is_most(ns.max(0) as u64) {
            (self.entry.cause, self.entry.culprit, self.entry.culprit_ns) =
                (cause, culprit, Some(ns));
        }
    }

    /// What the tool says.
    fn open(&mut self) {
        let Figure { tool, measure, cpu, at_ns, ns, at_least, ref detail, .. } = *self.figure;
        let time = format!("{}{}", if at_least { "at least " } else { "" }, signed_duration(ns));
        let thread = self.entry.thread.as_deref().filter(|&thread| thread != tool);
        let whose = |word| thread.map(|thread| format!(" {word} {thread}")).unwrap_or_default();
        let what = match (measure, detail) {
            (_, Detail::Freeze) => format!(
                "a freeze with the value {ns}, which from `latency -f` is {time} of latency,"
            ),
            (_, &Detail::Function { address, caller, is_masked }) => {
                let function = self.entry.function.insert(function_name(address, self.catalog));
                let caller = (caller != 0)
                    .then(|| format!(" (called from {})", function_name(caller, self.catalog)));
                let masked = if is_masked { " with interrupts masked" } else { "" };
                format!(
                    "{time} in {function}{}{masked}{}",
                    caller.unwrap_or_default(),
                    whose("for")
                )
            }
            (_, Detail::Section(start, end)) => {
                let off = match tool {
                    "irqsoff" | "ipipe" => "interrupts",
                    "preemptoff" => "preemption",
                    _ => "interrupts or preemption",
                };
                let ends = start
                    .as_ref()
                    .zip(end.as_ref())
                    .map(|(start, end)| format!(", from {start} to {end},"));
                format!("{time} with {off} off{}{}", whose("in"), ends.unwrap_or_default())
            }
            (Measure::Interrupt, _) => format!("{time} of latency for its timer's handler"),
            (Measure::Noise, _) => format!("{time} of noise at once"),
            (Measure::Stall, _) => format!("a stall of {time}"),
            _ => format!("{time} of latency{}", whose("for")),
        };
        // The I-pipe's stamps count from the freeze, and function_graph may have none.
        let when = (at_ns > 0 && tool != "ipipe").then(|| format!(" at {}", instant(at_ns)));
        let limit = match *detail {
            Detail::Limit { ns, in_nanos } => {
                let unit = if in_nanos { " (its figures can only be nanoseconds)" } else { "" };
                format!(", over its limit of {}{unit}", signed_duration(ns))
            }
            _ if self.figure.broke_limit => ", and stopped the trace".into(),
            _ => String::new(),
        };
        self.sentences.push(format!(
            "{tool} reports {what}{} on CPU {cpu}{limit}.",
            when.unwrap_or_default()
        ));
    }

    /// Where the time went by the tool's own account.
    fn tell_shares(&mut self) {
        let mut shares = self.figure.shares.clone();
        // What follows a handler's sample is no part of it.
        let late = shares.iter().position(|share| share.cause == Cause::IrqLate);
        if let (Measure::Interrupt, Some(last)) = (self.figure.measure, late) {
            shares.truncate(last + 1);
        }
        shares.retain(|share| share.ns > 0);
        shares.sort_by_key(|share| std::cmp::Reverse(share.ns));
        if self.figure.measure == Measure::Stall {
            // Its count of NMIs is not of this one stall.
            self.sentences.push(match shares.first() {
                Some(nmis) => format!("NMIs took {} in the same window.", signed_duration(nmis.ns)),
                None => format!("Interrupts were masked, {BELOW_THE_SYSTEM}."),
            });
            return;
        }
        if self.figure.detail == Detail::Hardware {
            self.sentences.push(format!("No interrupt or thread ran, {BELOW_THE_SYSTEM}."));
        }
        let named: Vec<_> = shares.iter().take(MAX_SHARES).map(|share| self.share(share)).collect();
        if let Some((culprit, _)) = named.first() {
            self.blame(shares[0].cause, Some(culprit.clone()), shares[0].ns);
            let words: Vec<_> = named.into_iter().map(|(_, words)| words).collect();
            self.sentences.push(format!("By its account, {}.", words.join("; ")));
        }
    }

    /// Its culprit, and the share in words.
    fn share(&self, &Share { cause, by, ns }: &Share) -> (String, String) {
        let name = match by {
            Taker::Task(pid) => task(pid, self.catalog),
            Taker::Irq(name) => String::from_utf8_lossy(name.as_bytes()).into(),
            Taker::Softirq(vector) => {
                culprit_name(&Culprit::Softirq { vector }, self.catalog).unwrap_or_default()
            }
            Taker::Nmi => "NMI".into(),
        };
        let time = signed_duration(ns);
        let words = match (cause, by) {
            (Cause::IrqLate, _) => format!(
                "the timer interrupt came {time} late{}",
                meanwhile(&name, by == Taker::Task(0))
            ),
            (Cause::IdleExit, _) => format!("leaving idle took {time}"),
            (_, Taker::Task(_)) => format!("{name} held the CPU for {time}"),
            (_, Taker::Softirq(_)) => format!("the {name} ran for {time}"),
            (_, Taker::Irq(_) | Taker::Nmi) => format!("the handler of {name} ran for {time}"),
        };
        (name, words)
    }

    /// Adds what the preceding events show, unless the sentences so far have said it.
    fn tell_scene(&mut self, scene: &Scene) {
        let step = scene.step.filter(|&(.., ns)| self.is_most(ns));
        let entered = step.filter(|(before, ..)| before.function != 0).map(|it| self.place(&it.0));
        let entered =
            entered.filter(|name| !functions::is_incidental(name) && !functions::waits(name));
        let is_news = !self.is_explained() && self.figure.measure != Measure::Section;
        let own = scene.task.filter(|&(_, ns)| is_news && self.is_most(ns));
        let counts_from_date =
            !self.figure.tool.starts_with("wakeup") && self.figure.detail != Detail::Freeze;
        let late_ns =
            scene.first_irq_ns.filter(|&ns| is_news && counts_from_date && self.is_most(ns));
        let name = own.map(|(pid, _)| task(pid, self.catalog));
        if let Some(ns) = late_ns {
            let is_idle = own.is_some_and(|(pid, _)| pid == 0);
            let scene = name.as_ref().map(|name| meanwhile(name, is_idle)).unwrap_or_default();
            self.sentences.push(format!(
                "By that figure, the timer interrupt came about {} late{scene}.",
                duration(ns)
            ));
            self.blame(Cause::IrqLate, name, ns as i64);
        } else if let Some(((pid, ns), name)) = own.zip(name) {
            let who =
                if pid == 0 { "The CPU was idle".into() } else { format!("{name} had the CPU") };
            self.sentences.push(format!("{who} for about {} of that time.", duration(ns)));
            self.blame(Cause::Unknown, Some(name), ns as i64);
        } else if is_news && self.is_most(scene.irq_ns) {
            self.sentences
                .push(format!("Interrupts ran for about {} of that time.", duration(scene.irq_ns)));
            self.blame(Cause::IrqHandler, None, scene.irq_ns as i64);
        }
        let is_told = entered.is_some() || (is_news && !self.figure.tool.starts_with("wakeup"));
        if let Some((before, after, _)) = step.filter(|_| is_told) {
            let time = duration(after.at_ns.saturating_sub(before.at_ns));
            let [before, after] = [&before, &after].map(|mark| self.place(mark));
            self.sentences
                .push(format!("The CPU was silent for {time}, between {before} and {after}."));
        }
        self.entry.function = entered;
    }

    /// The function that a tracer saw entered, else the event.
    fn place(&self, mark: &Mark) -> String {
        match self.catalog.formats.get(mark.format).filter(|_| mark.function == 0) {
            Some(format) => format.name.clone(),
            None => function_name(mark.function, self.catalog),
        }
    }

    fn tell_stack(&mut self) {
        let (Some(taken), stack) = (&self.figure.stack, &self.entry.stack) else { return };
        let (function, when) = match (self.figure.tool, self.figure.measure) {
            ("timerlat", _) => (interrupted(stack).first(), "the timer interrupt came"),
            (_, Measure::Section) => (functions::innermost(stack), "the section ended"),
            _ => (functions::preempted_in(stack), "it left the CPU"),
        };
        if let Some(function) = function {
            self.sentences
                .push(format!("{} was in {function} when {when}.", task(taken.pid, self.catalog)));
            self.entry.function.get_or_insert(function.clone());
        }
    }
}

fn meanwhile(task: &str, is_idle: bool) -> String {
    if is_idle { " while the CPU was idle".into() } else { format!(" while {task} had the CPU") }
}
