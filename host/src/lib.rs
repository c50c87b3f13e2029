//! The host side of dovetrace.
//!
//! The modules follow the data: a [`link`] or a file ([`capture`], [`import`]) gives one ordered
//! [`stream`] of events, an [`analysis`] consumes it in one pass, and [`output`] renders the result.
//! [`board`], [`doctor`] and [`lab`] work on whole boards.

#![forbid(unsafe_code)]

pub mod analysis;
pub mod board;
pub mod capture;
pub mod cli;
pub mod doctor;
pub mod import;
pub mod lab;
pub mod link;
pub mod output;
pub mod stream;
