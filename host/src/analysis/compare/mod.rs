//! Whether a run is worse than its base, and why.

mod result;

pub use result::*;
