//! One case in words and figures.

use dovetrace_shared::track::findings::Cause;
use maud::{Markup, html};

use super::frame::{key, micros_cell, table, text_cell};
use crate::analysis::timeline::{Case, Entry, Kind, Scene, Subject};
use crate::analysis::timing::{ModeSwitch, Root, ThreadLatency, Who, Word};
use crate::output::latency;
use crate::text::{duration, inert, instant, percent, signed_duration, wall_clock};

#[derive(Clone, Copy)]
pub struct Account<'a> {
    pub thread: &'a ThreadLatency,
    pub case: &'a Case,
    pub scene: Option<&'a Scene>,
}

/// A share of a case's length.
pub struct Share<'a> {
    pub cause: Cause,
    pub culprit: Option<&'a Who>,
    /// Whom the wait for that one leads to.
    pub root: Option<&'a Who>,
    detail: Option<String>,
    pub ns: i64,
    /// How much of that is usual, or 0.
    usual_ns: i64,
}

impl<'a> Share<'a> {
    fn whole(cause: Cause, culprit: &'a Option<Who>, root: Option<&'a Root>, ns: u64) -> Self {
        let root = root.filter(|root| root.cause != Cause::Unknown);
        let detail = root.map(|root| {
            let who = root
                .culprit
                .iter()
                .filter(|who| Some(*who) != culprit.as_ref())
                .map(|who| format!(", {who}"))
                .collect::<String>();
            format!("{}{who}{}", root.cause.name(), if root.inversion { ", inversion" } else { "" })
        });
        let (culprit, root) = (culprit.as_ref(), root.and_then(|root| root.culprit.as_ref()));
        Self { cause, culprit, root, detail, ns: ns as i64, usual_ns: 0 }
    }
}

pub fn kind_name(kind: Kind) -> &'static str {
    match kind {
        Kind::Stop => "stop",
        Kind::MissAndOverrun => "miss and overrun",
        Kind::DeadlineMiss => "deadline miss",
        Kind::ChainMiss => "chain's miss",
        Kind::Overrun => "overrun",
        Kind::Late => "late",
        Kind::Preemption => "preemption",
        Kind::ModeSwitch => "mode switch",
        Kind::LockWait => "lock wait",
        Kind::Unsure => "not known",
        Kind::LongestChain => "longest chain",
        Kind::OnTime => "on time",
        Kind::LongestCycle => "longest cycle",
    }
}

impl<'a> Account<'a> {
    /// What a link to it ends in. It is the same in every page of one recording.
    pub fn id(&self) -> String {
        let subject = match self.case.subject {
            Subject::Wakeup | Subject::UsualWakeup => "wakeup",
            Subject::Cycle | Subject::UsualCycle => "cycle",
            Subject::LockWait => "lock",
            Subject::ModeSwitch => "switch",
            Subject::Preemption => "preemption",
            Subject::Stop => "stop",
            Subject::Chain => "chain",
        };
        let restarts = Some(self.thread.life.0).filter(|&count| count > 0);
        let restarts = restarts.map(|count| format!("-{count}")).unwrap_or_default();
        format!("{subject}-{}-{}{restarts}", self.thread.pid, self.case.at_ns)
    }

    /// Its cause and its culprit, with whom a wait leads to; for a mode switch, its reason and its place.
    pub fn blame(&self) -> (&'static str, Option<String>) {
        let named = |cause: Cause, who: Option<&Who>| (cause.name(), who.map(|it| it.name.clone()));
        let followed = |cause: Cause, who: &Option<Who>, root: &Root| match (who, &root.culprit) {
            (Some(who), Some(root)) if who.name != root.name => {
                (cause.name(), Some(format!("{who} → {root}")))
            }
            _ => named(cause, who.as_ref()),
        };
        match &self.case.entry {
            Entry::Wakeup(it) if !it.late && it.stands_out => {
                let longest = it.segments.iter().find(|segment| segment.cause == it.cause);
                named(it.cause, longest.and_then(|segment| segment.culprit.as_ref()))
            }
            Entry::Wakeup(it) => named(it.cause, it.culprit.as_ref()),
            Entry::Cycle(it) => match (&it.culprit, &it.phase) {
                (None, Some(phase)) => (it.cause.name(), Some(format!("phase {phase}"))),
                (culprit, _) => followed(it.cause, culprit, &it.root),
            },
            Entry::Chain(it, _) => named(it.cause, it.culprit.as_ref()),
            Entry::LockWait(it) => followed(Cause::Lock, &it.holder, &it.root),
            Entry::Preemption(it) => named(it.cause, it.culprit.as_ref()),
            Entry::Stop(it) => (it.kind.name(), it.culprit.as_ref().map(|it| it.name.clone())),
            Entry::ModeSwitch(it) => (it.reason.name(), site(it)),
        }
    }

    /// Whether its length is only a lower bound.
    pub fn is_bound(&self) -> bool {
        match &self.case.entry {
            Entry::Wakeup(it) => it.at_least,
            Entry::Cycle(it) => it.at_least || it.unfinished,
            Entry::Chain(it, _) => it.at_least,
            _ => false,
        }
    }

    /// Its length.
    pub fn figure(&self) -> String {
        let length = self.case.length_ns.map_or("–".into(), signed_duration);
        if self.is_bound() { format!("≥ {length}") } else { length }
    }

    /// The limit that it is measured against.
    pub fn limit(&self) -> Option<(&'static str, u64)> {
        match self.case.entry {
            Entry::Wakeup(_) | Entry::Preemption(_) => {
                Some(("threshold", self.thread.threshold_ns))
            }
            Entry::Cycle(_) => self.thread.deadline_ns.map(|ns| ("deadline", ns)),
            Entry::Chain(_, deadline_ns) => deadline_ns.map(|ns| ("deadline", ns)),
            _ => None,
        }
    }

    pub fn shares(&self) -> Vec<Share<'a>> {
        match &self.case.entry {
            Entry::Wakeup(wakeup) => Vec::from_iter(wakeup.segments.iter().map(|it| Share {
                cause: it.cause,
                culprit: it.culprit.as_ref(),
                root: None,
                detail: it.detail.clone(),
                ns: it.ns,
                usual_ns: it.usual_ns,
            })),
            Entry::Cycle(cycle) => Vec::from_iter(cycle.parts.iter().map(|it| Share {
                cause: it.cause,
                culprit: it.culprit.as_ref(),
                root: it.root.culprit.as_ref(),
                detail: latency::root(it),
                ns: it.ns,
                usual_ns: it.usual_ns,
            })),
            Entry::LockWait(it) => {
                vec![Share::whole(Cause::Lock, &it.holder, Some(&it.root), it.wait_ns)]
            }
            Entry::ModeSwitch(it) => {
                Vec::from_iter(it.in_band_ns.map(|ns| Share::whole(Cause::InBand, &None, None, ns)))
            }
            Entry::Preemption(it) => vec![Share::whole(it.cause, &it.culprit, None, it.ns)],
            Entry::Chain(..) => Vec::new(),
            Entry::Stop(it) if it.for_ns == 0 => Vec::new(),
            Entry::Stop(it) => vec![Share::whole(it.cause, &it.culprit, Some(&it.root), it.for_ns)],
        }
    }

    /// If the core's lock is the cause, the CPU that held it and who ran there.
    pub fn lock_holder(&self) -> Option<(u32, &'a Who)> {
        let Entry::Wakeup(wakeup) = &self.case.entry else { return None };
        let longest = wakeup.segments.iter().max_by_key(|it| it.ns);
        let longest = longest.filter(|it| it.cause == Cause::CoreLock)?;
        self.scene?.lock_holder(longest).zip(longest.culprit.as_ref())
    }

    /// One line.
    pub fn summary(&self) -> Markup {
        let (cause, culprit) = self.blame();
        let (when, estimated) = match &self.case.entry {
            Entry::Wakeup(it) => ("due at", it.estimated),
            Entry::Cycle(it) => ("due at", it.estimated),
            Entry::Chain(it, _) => ("due at", it.estimated),
            _ => ("at", false),
        };
        html! {
            b { (self.figure()) } " " (kind_name(self.case.kind)) " · " (cause)
            @if let Some(culprit) = culprit { ": " (inert(&culprit)) }
            " " small {
                (when) " " (instant(self.case.at_ns)) " s on CPU " (self.case.cpu)
                @if estimated { ", estimated" }
            }
        }
    }

    /// What follows the summary, around its `timeline`.
    pub fn body(&self, timeline: Markup) -> Markup {
        let sentence = match &self.case.entry {
            Entry::Wakeup(it) => it.verdict.clone(),
            Entry::Cycle(it) => it.verdict.clone(),
            Entry::Chain(it, _) => it.verdict.clone(),
            Entry::LockWait(it) => it.verdict.clone(),
            Entry::Preemption(it) => it.verdict.clone(),
            Entry::Stop(it) => it.verdict.clone(),
            Entry::ModeSwitch(it) => {
                let unplaced = ModeSwitch { place: Vec::new(), ..it.clone() };
                latency::mode_switch(0, &unplaced).replace('\n', " ")
            }
        };
        html! {
            p { (inert(&sentence)) @for remark in self.remarks() { " " (inert(&remark)) } }
            div.drawn { (timeline) }
            div.pair { (self.table()) (self.steps()) }
            @for (label, value) in self.particulars() { p.note { (label) " " code { (inert(&value)) } } }
        }
    }

    /// The same as `latency` prints it, for a bug report.
    pub fn text(&self) -> String {
        let account = match &self.case.entry {
            Entry::Wakeup(it) => latency::wakeup(0, it),
            Entry::Cycle(it) => latency::cycle(0, it),
            Entry::Chain(it, _) => latency::chain_cycle(0, it),
            Entry::LockWait(it) => latency::lock_wait(0, it),
            Entry::ModeSwitch(it) => latency::mode_switch(0, it),
            Entry::Preemption(it) => latency::preemption(0, it),
            Entry::Stop(it) => latency::stop(0, it),
        };
        self.remarks().iter().fold(account, |text, remark| text + &inert(remark) + "\n")
    }

    fn remarks(&self) -> Vec<String> {
        let holder = self.lock_holder().map(|(cpu, _)| format!("The lock was held on CPU {cpu}."));
        let limit = self.limit().map(|(name, ns)| format!("Its {name} is {}.", duration(ns)));
        holder.into_iter().chain(limit).collect()
    }

    fn particulars(&self) -> Vec<(&'static str, String)> {
        let frames = |frames: &[String]| (!frames.is_empty()).then(|| frames.join(" ← "));
        let known = match &self.case.entry {
            Entry::Wakeup(it) => vec![
                ("The interrupt landed in", frames(&it.stack)),
                ("By the board's clock it was due at", it.wall_clock_ns.and_then(wall_clock)),
            ],
            Entry::LockWait(it) => vec![("The mutex is", it.lock.clone())],
            Entry::ModeSwitch(it) => {
                vec![("It was in", frames(&it.place)), ("Inside that, in", frames(&it.via))]
            }
            Entry::Stop(it) => vec![("It waited on", it.waits_on.clone())],
            Entry::Cycle(_) | Entry::Chain(..) | Entry::Preemption(_) => Vec::new(),
        };
        known.into_iter().filter_map(|(label, value)| Some((label, value?))).collect()
    }

    /// A cycle's phases or a chain's stages, beside their usual times.
    fn steps(&self) -> Markup {
        let (head, slow, steps): (_, _, Vec<_>) = match &self.case.entry {
            Entry::Cycle(cycle) => {
                let phases =
                    cycle.phases.iter().map(|it| (&it.name, it.ns as i64, it.usual_ns as i64));
                ("<Phase", cycle.phase.as_ref(), phases.collect())
            }
            Entry::Chain(cycle, _) => {
                let stages = cycle.stages.iter().map(|it| (&it.thread, it.ns, it.usual_ns));
                ("<Stage", Some(&cycle.stage).filter(|_| cycle.stands_out()), stages.collect())
            }
            _ => return html! {},
        };
        let rows = html! {
            @for &(name, ns, usual_ns) in &steps {
                tr {
                    td.l { (inert(name)) @if slow == Some(name) { " " b.bad { "slow" } } }
                    (micros_cell(ns)) (micros_cell(usual_ns))
                }
            }
        };
        html! { @if !steps.is_empty() { div.steps { (table(&[head, "µs", "Usual, µs"], rows)) } } }
    }

    /// The shares in microseconds and percent.
    fn table(&self) -> Markup {
        let shares = self.shares();
        let has_usual = shares.iter().any(|share| share.usual_ns != 0);
        let rows = html! {
            @for share in &shares {
                tr {
                    td.l { (key(share.cause.name(), share.cause.name())) }
                    (text_cell(&match (share.culprit, share.detail.as_deref()) {
                        (Some(culprit), Some(detail)) => format!("{culprit} ({detail})"),
                        (culprit, detail) => culprit.map(|who| &**who).or(detail).unwrap_or_default().into(),
                    }))
                    (micros_cell(share.ns))
                    td { (percent(share.ns as f64, self.case.length_ns.unwrap_or(0) as f64)) }
                    @if has_usual { (micros_cell(share.usual_ns)) }
                }
            }
        };
        let heads = ["<Cause", "<Who", "µs", "Share", "Usual, µs"];
        html! {
            @if !shares.is_empty() { div.shares { (table(&heads[..4 + usize::from(has_usual)], rows)) } }
        }
    }
}

/// What caused a mode switch and where, as far as that is known.
fn site(switch: &ModeSwitch) -> Option<String> {
    let what = switch.syscall.clone().or(switch.trap.map(|trap| format!("trap {trap}")));
    let place = switch.place.first().map(|place| format!("in {place}"));
    what.into_iter().chain(place).reduce(|what, place| format!("{what} {place}"))
}
