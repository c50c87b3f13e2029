//! Analyses: each consumes a stream in one pass and bounded memory, and gives a result to render.

pub mod compare;
pub mod counts;
pub mod latency;
pub mod profile;
pub(crate) mod regression;
pub(crate) mod timeline;
pub(crate) mod timing;
