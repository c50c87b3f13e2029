//! The flags that say what counts as late.

use anyhow::{Context, bail};
use dovetrace_shared::track::{Limit, MAX_NAMED_LIMITS, Name, Rules};

#[derive(Clone, Debug, Default, clap::Args)]
#[group(skip)]
pub struct RuleArgs {
    /// A wake-up with more latency is late; repeat it to set it per thread [default: 50us]
    #[arg(long, value_name = "[THREAD=]TIME", value_parser = parse_limit)]
    threshold: Vec<(Option<Name>, u64)>,
    /// A cycle with a longer response misses its deadline; repeat it to set it per thread
    #[arg(long, value_name = "[THREAD=]TIME", value_parser = parse_limit)]
    deadline: Vec<(Option<Name>, u64)>,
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
}

/// Reads a time with its unit, such as `50us`, `1.5ms` or `10s`.
pub fn parse_ns(text: &str) -> anyhow::Result<u64> {
    Ok(humantime::parse_duration(text)?.as_nanos().try_into()?)
}

fn parse_limit(text: &str) -> anyhow::Result<(Option<Name>, u64)> {
    Ok(match text.rsplit_once('=') {
        Some((thread, time)) => (Some(thread.into()), parse_ns(time)?),
        None => (None, parse_ns(text)?),
    })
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
