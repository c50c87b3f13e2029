//! Samples per symbol.

use std::collections::BTreeMap;

use super::{share, summary};
use crate::analysis::profile::{Profile, SymbolCount};
use crate::output::layout::table;
use crate::text::grouped;

/// Each function with its samples, most first.
pub fn flat(profile: &Profile) -> String {
    let heading = ["samples", "share", "per byte", "with callees", "object", "symbol"];
    let row = |count: SymbolCount<'_>| {
        vec![
            grouped(count.samples),
            format!("{:.2}%", share(count.samples, profile)),
            count.per_byte.map_or("-".into(), |load| format!("{load:.4}")),
            grouped(count.with_callees),
            count.frame.object.clone(),
            count.frame.symbol.clone(),
        ]
    };
    let rows: Vec<_> = [heading.map(Into::into).into()]
        .into_iter()
        .chain(profile.symbols().into_iter().map(row))
        .collect();
    format!("{}\n\n{}", summary(profile), table(0, ">>>><<", &rows))
}

/// The same for scripts.
pub fn json(profile: &Profile) -> serde_json::Value {
    serde_json::json!({
        "schema": 1,
        "samples": profile.samples,
        "recorded": profile.recorded,
        "events": profile.occasions,
        "lost": profile.loss.total(),
        "symbols": profile.symbols(),
    })
}

/// Each function's share in two profiles, the greatest change first.
pub fn difference(base: &Profile, new: &Profile) -> String {
    let mut shares = BTreeMap::<_, [f64; 2]>::new();
    for (side, profile) in [base, new].into_iter().enumerate() {
        for count in profile.symbols().iter().filter(|count| count.samples > 0) {
            let key = (&count.frame.symbol, &count.frame.object);
            shares.entry(key).or_default()[side] += share(count.samples, profile);
        }
    }
    let mut shares: Vec<_> = shares.into_iter().collect();
    shares.sort_by(|(_, a), (_, b)| (b[1] - b[0]).abs().total_cmp(&(a[1] - a[0]).abs()));
    let mut rows = vec![["base", "new", "change", "object", "symbol"].map(Into::into).into()];
    for ((symbol, object), [base, new]) in shares {
        let change = format!("{:+.2}", new - base);
        rows.push(vec![
            format!("{base:.2}%"),
            format!("{new:.2}%"),
            change,
            object.clone(),
            symbol.clone(),
        ]);
    }
    format!("base: {}\nnew: {}\n\n{}", summary(base), summary(new), table(0, ">>><<", &rows))
}
