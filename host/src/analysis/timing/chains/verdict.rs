//! What the verdict says of chains.

use super::Chain;
use crate::analysis::timing::Status;
use crate::analysis::timing::verdict::blame;
use crate::text::{counted, duration, grouped, signed_duration};

/// The sentence on a chain that missed its deadline.
pub fn trouble(chain: &Chain) -> String {
    let inputs = chain.count.saturating_add(chain.unmeasured).max(chain.deadline_misses);
    let deadline = chain.deadline_ns.map(|ns| format!(" of {}", duration(ns)));
    let worst = chain.worst.first().map(|it| {
        let time = signed_duration(it.end_to_end_ns);
        let time = if it.at_least { format!("{time} or more") } else { format!("up to {time}") };
        let why = match it.stands_out() {
            true => format!("the worst: {}", blame(it.cause, &it.culprit)),
            false => "near its usual time".into(),
        };
        format!(", taking {time} ({why})")
    });
    format!(
        "{}: {} of {} missed the deadline{}{}.",
        chain.title(),
        grouped(chain.deadline_misses),
        counted(inputs, "input"),
        deadline.unwrap_or_default(),
        worst.unwrap_or_default(),
    )
}

/// What is worth saying of any other: that it kept its deadline, or was once far slower than usual.
pub fn remark(chain: &Chain, status: Status) -> Option<String> {
    let worst = chain.worst.first().filter(|_| !chain.has_trouble())?;
    match chain.deadline_ns {
        Some(ns) => (status == Status::Fine).then(|| {
            let (most, inputs) =
                (signed_duration(worst.end_to_end_ns), counted(chain.count, "input"));
            let (title, deadline) = (chain.title(), duration(ns));
            format!("{title} kept its deadline of {deadline}: {inputs} took at most {most}.")
        }),
        None => (worst.end_to_end_ns / 2 > chain.end_to_end_ns.p50).then(|| worst.verdict.clone()),
    }
}
