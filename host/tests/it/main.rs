//! The real binaries, run as a user runs them. One test program keeps the build short.

mod agent;
pub mod board;
mod capture;
mod codec;
mod compare;
mod cross;
mod demo;
mod deploy;
mod doctor;
mod export;
mod html;
mod import;
mod latency;
mod link;
mod live;
mod manual;
mod nightly;
mod print;
mod probe;
mod profile;
pub mod program;
mod released;
mod report;
mod top;
mod verdict;
mod virtual_board;
mod watch;
