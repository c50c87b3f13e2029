//! Nightly runs: workloads on boards, judged against limits and history.

mod result;

pub use result::*;
