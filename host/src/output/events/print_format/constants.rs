//! Enumerators that kernels leave in their print formats by name.

use crate::stream::SOFTIRQS;

/// The value of one that real-time traces use.
pub fn value(name: &str) -> Option<i64> {
    let place =
        |name, list: &str| list.split(' ').position(|known| known == name).map(|at| at as i64);
    if let Some(parts) = name.strip_prefix("HRTIMER_MODE_") {
        let bit = |part| place(part, "ABS REL PINNED SOFT HARD").map(|at| (1 << at) >> 1);
        return parts.split('_').map(bit).sum();
    }
    if let Some(kind) = name.strip_suffix("_SOFTIRQ") {
        return SOFTIRQS.iter().position(|&known| known == kind).map(|at| at as i64);
    }
    place(name, "XN_RELATIVE XN_ABSOLUTE XN_REALTIME")
        .or(place(name, "false true"))
        .or(place(name, "NULL"))
}
