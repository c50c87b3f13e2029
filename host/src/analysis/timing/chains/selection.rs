//! Which chains a result tells of, and which named ones could not be judged.

use std::cmp::Reverse;

use dovetrace_shared::track::Name;
use dovetrace_shared::track::chains::{ChainRule, ChainSums};

use super::ledger::Book;
use super::{Chain, explain, title};
use crate::analysis::timing::ThreadLatency;
use crate::analysis::timing::doubts::Doubt;
use crate::analysis::timing::explain::Context;
use crate::analysis::timing::ledger::Ledger;
use crate::text::{counted, instant};

/// A chain counts as silent once its first thread has run on, with no input getting through, for
/// this many times the chain's longest pause.
const SILENT_PAUSES: u64 = 16;

/// The chains that the user named, and the regularly recurring ones that any of `threads` is part
/// of.
pub fn select(
    ledger: &Ledger,
    threads: &[ThreadLatency],
    context: &Context<'_>,
) -> (Vec<Chain>, Vec<Doubt>) {
    let (asked, is_watch) = (&ledger.chains.rules, context.catalog.facts.watch.is_some());
    let blanks = ChainSums::of_rules(if is_watch { &[] } else { asked });
    let blanks: Vec<_> = blanks.map(|sums| Book::new(ledger.chains.epoch, sums)).collect();
    let noted = ledger.chains.books.iter().filter(|book| book.sums.is_of_note());
    let books: Vec<_> = noted.chain(&blanks).collect();
    let is_asked = |book: &Book| is_watch && asked.iter().any(|rule| answers(book, rule));
    let (mut chains, mut texts) = (Vec::new(), Vec::new());
    for &book in &books {
        let named = book.sums.rule > 0 || is_asked(book);
        if books.iter().any(|other| stands_for(other, book, named)) {
            continue;
        }
        let chain = Chain { named, ..explain::chain(book, context) };
        if named || threads.iter().any(|thread| chain.threads.contains(&thread.name)) {
            let doubt = doubt(&chain, book, ledger);
            chains.push(Chain { is_in_doubt: doubt.is_some(), ..chain });
            texts.extend(doubt);
        }
    }
    let unanswered =
        asked.iter().filter(|rule| is_watch && !books.iter().any(|it| answers(it, rule)));
    texts.extend(unanswered.map(|rule| {
        format!(
            "The agent watched without this --chain for {}, which cannot be applied afterwards.",
            title(&explain::names(rule.threads.iter()))
        )
    }));
    chains.sort_by_key(|it| Reverse((it.deadline_misses > 0, it.named, it.end_to_end_ns.max)));
    (chains, texts.into_iter().map(Doubt::unheeded).collect())
}

/// Whether a watch's book has what a rule asks for, whether or not the agent was given that rule.
fn answers(book: &Book, rule: &ChainRule) -> bool {
    (book.names().eq(&rule.threads) || rule.start_in(book.names()) == Some(0))
        && rule.deadline_ns.is_none_or(|ns| book.sums.deadline_ns == Some(ns))
}

/// Whether `book` can be left out, because `other` covers the same chain or a longer one that
/// begins with it.
fn stands_for(other: &Book, book: &Book, is_named: bool) -> bool {
    let (own, others) = (&book.sums, &other.sums);
    let has_news = |book: &Book| book.sums.inputs() > 0 || book.deadline_misses() > 0;
    if own.rule > 0 {
        return !has_news(book) && others.rule == own.rule && has_news(other);
    }
    let begins_alike = other.names().take(own.stages.len()).eq(book.names());
    let is_longer = others.stages.len() > own.stages.len();
    // A branch that only some inputs take is a chain beside this one.
    let is_trunk = is_longer && !is_named && others.inputs() > own.inputs() / 2;
    other.epoch == book.epoch && begins_alike && (is_trunk || (!is_longer && others.rule > 0))
}

/// Why a named chain, or its deadline, cannot be judged.
fn doubt(chain: &Chain, book: &Book, ledger: &Ledger) -> Option<String> {
    let (title, sums) = (chain.title(), &book.sums);
    if sums.inputs() == 0 && chain.deadline_misses == 0 {
        return Some(format!(
            "No input went through the chain {title}: each must be a real-time thread whose cycle \
             begins when the one before it wakes it."
        ));
    }
    sums.deadline_ns?;
    let head: Name = *book.names().next()?;
    let lives =
        ledger.books.iter().filter(|it| it.epoch == book.epoch && it.sums.thread.name == head);
    let silent_ns = lives.map(|it| it.sums.thread.last_ns.saturating_sub(sums.last_ns)).max();
    let pause_ns = sums.longest_pause_ns.max(sums.end_to_end.max_ns.unsigned_abs());
    let why = if sums.unmeasured > 0 {
        format!("{}, because of a backlog or a fan-in", counted(sums.unmeasured, "input"))
    } else if silent_ns > Some(pause_ns.saturating_mul(SILENT_PAUSES)) {
        format!("the time after {}, when its last input came through", instant(sums.last_ns))
    } else {
        return None;
    };
    Some(format!("The deadline of {title} cannot be judged for {why}."))
}
