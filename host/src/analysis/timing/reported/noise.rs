//! timerlat and osnoise, which say themselves who took the CPU from their threads.

use std::collections::VecDeque;

use dovetrace_shared::track::Name;
use dovetrace_shared::track::findings::Cause;

use super::Measure;
use super::figure::{Detail, Figure, Share, Taker, nanos};
use crate::cores::measurements::Source;
use crate::stream::Event;

/// How many of a CPU's latest interferences are kept.
const KEPT: usize = 256;
/// timerlat's context for the sample that its timer's handler takes.
const IN_HANDLER: u64 = 0;

/// One CPU's interferences, each with the instant of its end. Their times do not overlap: the
/// kernel takes nested ones out.
#[derive(Debug, Default)]
pub struct Noises {
    latest: VecDeque<(u64, Share)>,
    /// Whether each gap of osnoise's has an event, so that a period's sum tells nothing new.
    has_gaps: bool,
}

impl Noises {
    /// Takes an interference. If timerlat's thread has yet to run for the `latest` activation, it
    /// is added to that.
    pub fn add(&mut self, event: &Event<'_>, share: Share, latest: Option<&mut Figure>) {
        if self.latest.len() == KEPT {
            self.latest.pop_front();
        }
        self.latest.push_back((event.at_ns, share));
        if let Some(figure) = latest.filter(|it| it.tool == "timerlat" && it.pid.is_none()) {
            add_share(&mut figure.shares, share);
            // Under timerlat, the kernel tells of these only until its thread runs.
            if matches!(share.by, Taker::Task(_) | Taker::Softirq(_)) {
                let since_ns = nanos(event.at_ns.saturating_sub(figure.at_ns), 1);
                (figure.ns, figure.at_ns) = (figure.ns.saturating_add(since_ns), event.at_ns);
                (figure.measure, figure.at_least) = (Measure::Wakeup, true);
            }
        }
    }

    /// A sample of timerlat's. Its handler takes the first of an activation, and its thread the
    /// next, which takes the place of the first: that one is then taken out of `latest`.
    pub fn activation(
        &self,
        event: &Event<'_>,
        (seqnum, context, ns): (u64, u64, i64),
        latest: &mut Option<Figure>,
    ) -> Figure {
        let detail = Detail::Activation(seqnum);
        let earlier = latest.take_if(|figure| figure.detail == detail);
        if context == IN_HANDLER {
            // The timer cannot interrupt another handler, which is then why it came late.
            let mut shares = self.since(event.at_ns.saturating_sub(ns as u64), event.at_ns);
            shares.retain(|share| matches!(share.by, Taker::Irq(_) | Taker::Nmi));
            let ns_left = shares.iter().fold(ns, |left, share| left.saturating_sub(share.ns));
            let by = Taker::Task(event.record.pid());
            shares.push(Share { cause: Cause::IrqLate, by, ns: ns_left.max(0) });
            return Figure {
                detail,
                shares,
                ..Figure::new("timerlat", Measure::Interrupt, ns, event)
            };
        }
        let own = Figure { detail, ..Figure::of_task("timerlat", Measure::Wakeup, ns, event) };
        match earlier {
            Some(Figure { shares, stack, broke_limit, .. }) => {
                Figure { shares, stack, broke_limit, ..own }
            }
            None => Figure {
                shares: self.since(event.at_ns.saturating_sub(ns as u64), event.at_ns),
                ..own
            },
        }
    }

    /// One gap in osnoise's loop.
    pub fn gap(&mut self, event: &Event<'_>, ns: i64, interferences: u64) -> Figure {
        let shares = self.since(event.at_ns.saturating_sub(ns as u64), event.at_ns);
        self.has_gaps = true;
        self.latest.clear();
        let detail = if interferences == 0 { Detail::Hardware } else { Detail::None };
        Figure { shares, detail, ..Figure::new("osnoise", Measure::Noise, ns, event) }
    }

    /// The longest gap of a period. Nothing tells when that was, so only an interference that is
    /// longer than all the others together, and fits it, is taken for its cause.
    pub fn period(&mut self, event: &Event<'_>, ns: i64, counts: [u64; 5]) -> Option<Figure> {
        let all = self.latest.drain(..).map(|(_, share)| share);
        let (sum_ns, longest) = all.fold((0, None::<Share>), |(sum_ns, longest), share| {
            (share.ns.saturating_add(sum_ns), longest.filter(|it| it.ns > share.ns).or(Some(share)))
        });
        // The figure is cut to whole microseconds.
        let fits = |share: &Share| share.ns > sum_ns / 2 && share.ns < ns.saturating_add(1000);
        let shares = longest.filter(fits).into_iter().collect();
        let detail =
            if matches!(counts, [(1..), 0, 0, 0, 0]) { Detail::Hardware } else { Detail::None };
        let figure = Figure { shares, detail, ..Figure::new("osnoise", Measure::Noise, ns, event) };
        (!self.has_gaps).then_some(figure)
    }

    /// The interferences that ended after `from_ns`, without what lies before it.
    fn since(&self, from_ns: u64, to_ns: u64) -> Vec<Share> {
        let mut shares = Vec::new();
        for &(at_ns, share) in self.latest.iter().rev().take_while(|(at_ns, _)| *at_ns > from_ns) {
            // A text's stamps are rounded, and an event is written a little after what it tells of.
            let most_ns = to_ns.max(at_ns) - from_ns;
            let is_cut = share.ns as u64 > most_ns;
            let ns = if is_cut { (at_ns - from_ns) as i64 } else { share.ns };
            add_share(&mut shares, Share { ns, ..share });
        }
        shares
    }
}

/// What an event of osnoise's tells. `number` is a pid or a vector.
pub fn share(source: Source, name: &[u8], number: i32, ns: i64) -> Share {
    let (cause, by) = match source {
        Source::Nmi => (Cause::IrqHandler, Taker::Nmi),
        Source::Irq if name.is_empty() => {
            (Cause::IrqHandler, Taker::Irq(number.to_string().as_str().into()))
        }
        Source::Irq => (Cause::IrqHandler, Taker::Irq(Name::new(name))),
        Source::Softirq => (Cause::IrqHandler, Taker::Softirq(number as u8)),
        Source::Thread if number == 0 => (Cause::IdleExit, Taker::Task(0)),
        Source::Thread => (Cause::Preempted, Taker::Task(number)),
    };
    Share { cause, by, ns }
}

fn add_share(shares: &mut Vec<Share>, share: Share) {
    match shares.iter().position(|it| (it.cause, it.by) == (share.cause, share.by)) {
        Some(known) => shares[known].ns = shares[known].ns.saturating_add(share.ns),
        None => shares.extend((shares.len() < KEPT).then_some(share)),
    }
}
