//! Judges the figures, and keeps the worst.

use std::collections::BTreeMap;

use dovetrace_shared::track::Name;

use super::figure::{Detail, Figure, nanos};
use super::{Measure, ReportedTotal, Setting, functions};
use crate::analysis::timing::names::function_name;
use crate::analysis::timing::ranking::Ranking;

/// The worst figures of each tool and measure, and each tool's totals.
#[derive(Debug, Default)]
pub struct Tally {
    pub worst: BTreeMap<(&'static str, Measure), Ranking<Figure>>,
    pub totals: BTreeMap<&'static str, ReportedTotal>,
}

impl Tally {
    /// Judges a figure, counts it and ranks it, unless the user has asked for other threads.
    pub fn add(&mut self, figure: Option<Figure>, Setting { catalog, rules, ledger }: Setting<'_>) {
        let Some(mut figure) = figure else { return };
        let name = figure.pid.and_then(|pid| catalog.names.task(pid)).unwrap_or_default();
        let is_asked_for =
            |pid| ledger.patterns.is_empty() || ledger.is_asked_for(name.as_bytes(), pid);
        let start_ns = catalog.extent_ns.map_or(0, |(first_ns, _)| first_ns);
        let is_warm = rules.warm_up_ns == 0 || figure.at_ns.abs_diff(start_ns) >= rules.warm_up_ns;
        if !figure.pid.is_none_or(is_asked_for) || !is_warm {
            return;
        }
        let ranking = self.worst.entry((figure.tool, figure.measure)).or_default();
        let name = Name::from(name);
        let is_over = figure.ns > nanos(rules.threshold_ns(&name), 1);
        figure.late = is_over || (figure.broke_limit && rules.threshold.of(&name).is_none());
        if let Detail::Function { address, caller, is_masked } = figure.detail {
            // A long function harms nobody while it can be interrupted.
            figure.late &= is_masked;
            let waits = |address| functions::waits(&function_name(address, catalog));
            let is_wait =
                || waits(address) || (is_masked && waits(caller) && figure.tool == "ipipe");
            if (figure.late || ranking.admits(figure.ns)) && is_wait() {
                return;
            }
        }
        let Figure { tool, at_ns, ns, late, .. } = figure;
        let total = self.totals.entry(tool).or_insert(ReportedTotal {
            tool,
            max_ns: ns,
            ..Default::default()
        });
        (total.count, total.late) = (total.count + 1, total.late + u64::from(late));
        total.max_ns = total.max_ns.max(ns);
        ranking.offer(ledger.wanted, (at_ns, ns), || Figure { epoch: ledger.epoch, ..figure });
    }
}
