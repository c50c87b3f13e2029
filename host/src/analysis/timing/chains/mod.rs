//! End-to-end times along chains of threads.

mod explain;
mod ledger;
mod result;
mod selection;
pub(super) mod verdict;

pub use explain::{blame, with_more};
pub use ledger::{ChainLedger, Identity, identity_of};
pub use result::*;
pub(super) use selection::select;
