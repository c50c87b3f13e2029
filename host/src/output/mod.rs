//! Outputs: each renders an analysis's result, and computes nothing.

pub(crate) mod compare;
pub(crate) mod doctor;
pub mod events;
pub mod export;
pub(crate) mod html;
pub(crate) mod latency;
pub(crate) mod layout;
pub mod profile;
pub mod report;
pub(crate) mod top;
