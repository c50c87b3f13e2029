//! The flags that say what counts as late.

use anyhow::{Context, bail};
use dovetrace_shared::track::chains::{ChainRule, ChainRules, MAX_NAMED_CHAINS};
use dovetrace_shared::track::{Limit, MAX_NAMED_LIMITS, Name, Rules};

use crate::config::{nanos, parse_brief, parse_chain, parse_time};

#[derive(Clone, Debug, Default, clap::Args)]
#[group(skip)]
pub struct RuleArgs {
    /// A wake-up with more latency is late; repeat it to set it per thread [default: 50us]
    #[arg(long, value_name = "[THREAD=]TIME", value_parser = parse_limit)]
    threshold: Vec<(Option<Name>, u64)>,
    /// A cycle with a longer response misses its deadline; repeat it to set it per thread
    #[arg(long, value_name = "[THREAD=]TIME", value_parser = parse_limit)]
    deadline: Vec<(Option<Name>, u64)>,
    /// Measure from A's due instant to the end of the cycle of C that it leads to; TIME is a deadline
    #[arg(long, value_name = "A,B,C[=TIME]", value_parser = parse_chain)]
    chain: Vec<ChainRule>,
    /// Leave out this much of each thread's start
    #[arg(long, value_name = "TIME", value_parser = parse_ns)]
    warm_up: Option<u64>,
}

impl RuleArgs {
    pub fn rules(&self) -> anyhow::Result<Rules> {
        Ok(Rules {
            threshold: limit(&self.threshold).context("--threshold")?,
            deadline: limit(&self.deadline).context("--deadline")?,
            warm_up_ns: self.warm_up.unwrap_or(0),
        })
    }

    pub fn chains(&self) -> anyhow::Result<ChainRules> {
        let chains = ChainRules::from_slice(&self.chain).ok();
        chains.with_context(|| format!("--chain: at most {MAX_NAMED_CHAINS} chains can be named"))
    }
}

/// Reads a time with its unit as nanoseconds.
pub fn parse_ns(text: &str) -> Result<u64, &'static str> {
    parse_time(text).map(nanos)
}

fn parse_limit(text: &str) -> Result<(Option<Name>, u64), &'static str> {
    let (thread, time) = text.rsplit_once('=').unzip();
    Ok((thread.map(Into::into), nanos(parse_brief(time.unwrap_or(text))?)))
}

fn limit(given: &[(Option<Name>, u64)]) -> anyhow::Result<Limit> {
    let mut limit = Limit::default();
    for &(thread, ns) in given {
        match thread {
            None => limit.all_ns = Some(ns),
            Some(thread) if limit.named_ns.push((thread, ns)).is_ok() => {}
            Some(_) => bail!("at most {MAX_NAMED_LIMITS} threads can be named; use a pattern"),
        }
    }
    Ok(limit)
}
