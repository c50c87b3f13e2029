//! A chain of threads with its deadline, in a flag or in a file.

use dovetrace_shared::track::Name;
use dovetrace_shared::track::chains::{ChainRule, MAX_STAGES};

use super::{nanos, parse_brief};

/// Reads `A,B,C` or `A,B,C=TIME`.
pub fn parse_chain(text: &str) -> Result<ChainRule, String> {
    let (threads, time) = text.rsplit_once('=').unzip();
    let deadline_ns = time.map(|time| parse_brief(time.trim())).transpose()?.map(nanos);
    ChainRule::new(threads.unwrap_or(text), deadline_ns).ok_or_else(|| {
        format!(
            "name 2 to {MAX_STAGES} threads between commas, each in up to {} bytes, as in \
             sensor,controller,actuator=300us",
            Name::MAX_LEN
        )
    })
}
