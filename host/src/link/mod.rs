//! The ways to a board: a [`Session`] with its agent, and a [`Login`] for shell commands.
//!
//! Nothing here prints or handles signals, so several boards can be served side by side.

mod connection;
mod console;
mod conversation;
mod headway;
mod location;
mod log;
mod login;
mod noise;
mod port;
pub(crate) mod printf;
mod recorder;
mod server;
mod session;
mod settings;
mod source;
mod speed;
mod takeover;
mod telnet;

use std::io;
use std::path::PathBuf;

pub use dovetrace_shared::wire::{IfWatching, Watch};
pub(crate) use location::{SPARE_FOLDERS, USUAL_FOLDER, agent_command};
pub use log::{keep_log_table, local_agent};
pub use login::{Login, Output};
pub use port::quote;
pub use server::ServerPort;
pub(crate) use session::identify_within;
pub use session::{
    Controls, Discard, Ending, Outcome, Progress, Session, Update, examine, identify,
};
pub use settings::Settings;
pub use source::{Source, Target};
pub(crate) use takeover::save_watch;

/// Why a board cannot be reached or recorded.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A SOURCE, a key or a setting cannot be used.
    #[error("{0}")]
    Usage(String),
    /// The link cannot be opened, or neither an agent nor a shell answers on it.
    #[error("{0}")]
    Unreachable(String),
    /// The agent answers, but cannot or will not do as asked.
    #[error("the agent says: {0}")]
    Refused(String),
    /// A shell command did not end in time.
    #[error("a command on the board did not end within {}", humantime::format_duration(*.0))]
    Timeout(std::time::Duration),
    /// The capture cannot be written. What was written before can be read.
    #[error("cannot write {}: {reason}", path.display())]
    Capture {
        /// The capture.
        path: PathBuf,
        /// What the system said.
        reason: io::Error,
    },
}
