//! Sets a tool's figure beside the tracker's own for the same wake-up.

use dovetrace_shared::track::findings::Cause;

use super::account::Account;
use super::figure::Figure;
use crate::analysis::timing::{Latency, ThreadLatency, Word, WorstWakeup, sentences};
use crate::text::{duration, signed_duration};

/// Text has its stamps, and cyclictest its figures, in whole microseconds.
const ROUNDING_NS: u64 = 2000;

impl Account<'_> {
    /// Finds the same wake-up among the tracker's, and says how the two differ.
    pub fn compare(&mut self, latency: &mut Latency) {
        let Figure { tool, epoch, pid, at_ns, ns, own, .. } = *self.figure;
        let is_it = |it: &&mut ThreadLatency| Some(it.pid) == pid && it.life.0 == epoch;
        let lives = latency.threads.iter_mut().filter(is_it);
        let listed = lives.flat_map(|thread| &mut thread.worst).filter(|it| it.end_ns() <= at_ns);
        let listed = listed.max_by_key(|wakeup| wakeup.end_ns());
        let end_ns = |(due_ns, latency_ns): (u64, i64)| due_ns.saturating_add_signed(latency_ns);
        let listed = listed
            .filter(|it| own.is_none_or(|own| it.due_ns == own.0 || it.end_ns() >= end_ns(own)));
        let Some(own) = listed.as_ref().map(|it| (it.due_ns, it.latency_ns)).or(own) else {
            return;
        };
        let (own_ns, since_ns) = (own.1, at_ns.saturating_sub(end_ns(own)));
        let slack_ns = ROUNDING_NS.max(latency.usual_path_ns.unwrap_or(0));
        let difference_ns = ns.abs_diff(own_ns);
        let disagrees = difference_ns > slack_ns.saturating_add(ns.max(own_ns).unsigned_abs() / 4);
        // A wake-up that ended longer ago than the figure is long is an earlier one, and the
        // tracker has missed the tool's. Twice that is allowed where the figures agree, since the
        // tool may have been slow to write.
        let reach_ns = ns.unsigned_abs().saturating_add(slack_ns);
        if since_ns > reach_ns.saturating_mul(if disagrees { 1 } else { 2 }) {
            return;
        }
        (self.entry.measured_ns, self.entry.disagrees) = (Some(own_ns), disagrees);
        let time = signed_duration(own_ns);
        let mut words = match disagrees {
            false => format!("The events agree, with {time}"),
            true if own_ns > ns => {
                format!("The events disagree: they give {time}, from an earlier due instant")
            }
            true if since_ns >= difference_ns / 2 => format!(
                "The events show only {time} of that, until the thread got the CPU; the figure \
                 was written {} later",
                duration(since_ns)
            ),
            true => {
                format!("The events show only {time} of that: they do not tell when it was due")
            }
        };
        let longest = listed.as_ref().and_then(|it| it.segments.iter().max_by_key(|it| it.ns));
        let is_inside = own_ns <= ns || !disagrees;
        let longest = longest.filter(|it| is_inside && it.cause != Cause::Unknown);
        if let Some(segment) = longest.filter(|_| !self.is_explained()) {
            self.blame(segment.cause, segment.culprit.as_deref().map(Into::into), segment.ns);
            if self.is_explained() {
                let culprit = self.entry.culprit.iter().map(|name| format!(", {name}"));
                words += &format!(" ({}{})", segment.cause.name(), culprit.collect::<String>());
            }
        }
        self.sentences.push(words + ".");
        // A wakeup tracer's figure is longer by the stack that it saves.
        let is_short = own_ns < ns && !tool.starts_with("wakeup");
        if let Some(wakeup) =
            listed.filter(|it| is_short && (disagrees || (self.figure.late && !it.late)))
        {
            self.mark_as_bound(wakeup);
        }
    }

    fn mark_as_bound(&self, wakeup: &mut WorstWakeup) {
        let thread = self.entry.thread.as_deref().unwrap_or_default();
        let (own, theirs) = (signed_duration(wakeup.latency_ns), signed_duration(self.figure.ns));
        let theirs = format!("{} measured {theirs}.", self.figure.tool);
        wakeup.at_least = true;
        wakeup.verdict = match wakeup.late {
            true => format!("{} {theirs}", sentences::wakeup(thread, wakeup, false, false)),
            false => format!("{thread} had at least {own} of latency: {theirs}"),
        };
    }
}
