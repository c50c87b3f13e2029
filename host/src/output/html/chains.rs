//! Chains of threads, from end to end. Their accounts are with the thread in which they end.

use maud::{Markup, html};

use super::charts::{END_TO_END, Series, histogram};
use super::comparison::{overlay, word};
use super::explorer::Explorer;
use super::frame::{micros_cell, sentences, table, text_cell};
use crate::analysis::regression::ChainComparison;
use crate::analysis::timeline::Entry;
use crate::analysis::timing::{Chain, Range};
use crate::text::{counted, grouped, inert, micros, percent};

/// How many chains a page shows.
const MAX_CHAINS: usize = 12;

pub(super) fn section(explorer: &Explorer<'_>) -> Markup {
    let chains = &explorer.run.latency.chains;
    html! {
        @if !chains.is_empty() {
            section #chains {
                h2 { "Chains " small { "from the first thread's due instant to the end of the last one's cycle" } }
                @for it in chains.iter().take(MAX_CHAINS) { (chain(explorer, it)) }
                @if chains.len() > MAX_CHAINS {
                    p.note { (counted((chains.len() - MAX_CHAINS) as u64, "more chain")) " in " code { "dovetrace latency" } "." }
                }
            }
        }
    }
}

fn chain(explorer: &Explorer<'_>, chain: &Chain) -> Markup {
    let series = Series { name: "inputs", class: "first", distribution: &chain.histogram };
    let all = chain.end_to_end_ns;
    let whole = ("End to end", Range { min: all.min, mean: all.mean, max: all.max }, 1.0);
    let stages = chain.stages.iter().map(|it| (it.thread.as_str(), it.ns, it.share));
    let rows = html! {
        @for (name, ns, share) in stages.chain([whole]) {
            tr {
                (text_cell(name)) @for ns in [ns.min, ns.mean, ns.max] { (micros_cell(ns)) }
                td { (percent(share, 1.0)) }
            }
        }
    };
    let worst = chain.worst.first();
    let mut accounts = explorer.run.latency.threads.iter().flat_map(|it| explorer.accounts(it));
    let account =
        accounts.find(|it| matches!(&it.case.entry, Entry::Chain(own, _) if Some(own) == worst));
    html! {
        h3 {
            (inert(&chain.title())) " " small {
                (counted(chain.count, "input"))
                @if chain.unmeasured > 0 { " · " (grouped(chain.unmeasured)) " not measured, for a backlog or a fan-in" }
                @if let Some(ns) = chain.deadline_ns { " · deadline " (micros(ns as i64)) " µs" }
                @if chain.has_trouble() { " · " b.bad { (counted(chain.deadline_misses, "deadline miss")) } }
            }
        }
        @if let Some(worst) = worst {
            p {
                (inert(&worst.verdict))
                @if let Some(account) = account { " " a href=(format!("#{}", account.id())) { "Go to its account" } }
            }
        }
        @if chain.count > 0 {
            div.pair {
                (histogram(END_TO_END, &[series], chain.deadline_ns))
                figure.figures {
                    figcaption { "Stages" }
                    (table(&["<µs", "Min", "Mean", "Max", "Share"], rows))
                }
            }
        }
    }
}

/// Each chain's distribution in the new run, over that in the base.
pub fn compared(chains: &[ChainComparison]) -> Markup {
    html! {
        @for chain in chains.iter().take(MAX_CHAINS) {
            @let sides = [&chain.base, &chain.new].map(Option::as_ref);
            @let deadline_ns = sides.iter().flatten().last().and_then(|side| side.deadline_ns);
            h3 { (inert(&chain.title())) " " small { (word(chain.verdict)) } }
            div.pair {
                (overlay(END_TO_END, sides.map(|side| side.map(|it| &it.histogram)), deadline_ns))
                div { (sentences(&chain.reasons)) }
            }
        }
    }
}
