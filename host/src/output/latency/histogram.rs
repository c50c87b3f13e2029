//! A distribution as rows of bars.

use crate::analysis::timing::Distribution;
use crate::output::layout::table;
use crate::text::grouped;

const BAR_WIDTH: f64 = 36.0;

/// The bounds of the rows, in µs: 0, 1, 2, 5, 10, 20, 50 and so on.
fn bounds_us() -> impl Iterator<Item = i64> {
    [0].into_iter().chain((0..15).flat_map(|power| [1, 2, 5].map(|step| step * 10_i64.pow(power))))
}

/// Each row from the lowest that has a count to the highest. The bars are logarithmic, so that
/// one late cycle in a million shows.
pub fn text(indent: usize, distribution: &Distribution) -> String {
    let bounds_us: Vec<_> = bounds_us().collect();
    let mut counts = vec![0_u64; bounds_us.len() + 1];
    for bucket in &distribution.0 {
        let row = bounds_us.partition_point(|&us| us * 1000 <= bucket.middle_ns());
        counts[row] = counts[row].saturating_add(bucket.count);
    }
    let first = counts.iter().position(|&count| count > 0).unwrap_or(counts.len());
    let end = counts.iter().rposition(|&count| count > 0).map_or(0, |last| last + 1);
    let most = counts.iter().max().map_or(1.0, |&count| (count as f64).ln_1p());
    let bound = |row: usize| bounds_us.get(row).map_or(String::new(), |&us| grouped(us as u64));
    let row = |row: usize| {
        let span = match row {
            0 => "early".into(),
            _ => format!("{} to {} µs", bound(row - 1), bound(row)),
        };
        let length = ((counts[row] as f64).ln_1p() / most * BAR_WIDTH).ceil() as usize;
        vec![span, grouped(counts[row]), "#".repeat(length)]
    };
    table(indent, ">><", &(first..end).map(row).collect::<Vec<_>>())
}
