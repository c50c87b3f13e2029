//! Outputs: each renders an analysis's result, and computes nothing.

pub mod compare;
pub mod events;
pub mod export;
pub mod html;
pub mod latency;
pub mod profile;
pub mod report;
pub mod text;
pub mod top;
