//! Whether a run is worse than its base, and why, in the types of the first release.
//!
//! They stay as released, and hold no stops and no cause that was added since.

mod digest;
mod result;

pub use digest::{Digest, ThreadDigest};
pub use result::{Comparison, CulpritChange, ThreadComparison};

use super::regression;
pub use super::regression::{
    Change, Cost, Fault, Figures, Instance, Options, RateChange, Side, Tail, Trend, Verdict,
};

/// What a run is compared with. Both lists are oldest first.
#[derive(Clone, Copy, Debug)]
pub struct Baseline<'a> {
    /// The runs that it must be no worse than.
    pub runs: &'a [&'a Digest],
    /// Healthy runs that show the night-to-night spread; none if there is no history.
    pub nights: &'a [&'a Digest],
}

/// Judges `new` against its baseline.
pub fn compare(baseline: Baseline<'_>, new: &Digest, options: Options<'_>) -> Comparison {
    let all = [baseline.runs, baseline.nights]
        .map(|runs| Vec::from_iter(runs.iter().map(|run| run.renewed())));
    let [runs, nights] = all.each_ref().map(Vec::from_iter);
    let baseline = regression::Baseline { runs: &runs, nights: &nights };
    Comparison::of(regression::compare(baseline, &new.renewed(), options))
}
