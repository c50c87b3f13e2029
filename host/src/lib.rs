//! The host side of dovetrace.
//!
//! The modules follow the data: a [`link`] or a file ([`capture`], [`import`]) gives one ordered
//! [`stream`] of events, an [`analysis`] consumes it in one pass, and [`output`] renders the result.
//! A [`board`]'s profile says how to reach it.

#![forbid(unsafe_code)]

pub mod analysis;
pub mod board;
pub mod capture;
mod cli;
mod config;
mod cores;
mod deploy;
mod disk;
mod doctor;
pub mod import;
mod lab;
pub mod link;
mod metrics;
pub mod output;
pub mod stream;
mod text;

pub use cli::main;
