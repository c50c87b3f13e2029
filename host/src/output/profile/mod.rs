//! Profiles as tables, call graphs, folded stacks and flame graphs.

mod callgraph;
mod flame;
mod flat;

pub use callgraph::callgraph;
pub use flame::{flamegraph, folded};
pub use flat::{difference, flat, json};

use crate::analysis::profile::Profile;
use crate::text::{counted, grouped, inert, loss};

/// What a profile counts, in one line.
fn summary(profile: &Profile) -> String {
    let mut line = counted(profile.samples, "sample");
    if profile.samples < profile.recorded {
        line += &format!(" of {}", grouped(profile.recorded));
    }
    let occasion = |(name, &count): (&String, &u64)| {
        let how =
            if name == "sample" { "by the clock".into() } else { format!("at {}", inert(name)) };
        if count == profile.samples { how } else { format!("{} {how}", grouped(count)) }
    };
    let parts: Vec<_> = [line].into_iter().chain(profile.occasions.iter().map(occasion)).collect();
    format!("{}; lost: {}", parts.join(", "), loss(profile.loss))
}

/// A number of samples as a percentage of all.
fn share(samples: u64, profile: &Profile) -> f64 {
    100.0 * samples as f64 / profile.samples.max(1) as f64
}
