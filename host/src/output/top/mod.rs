//! `top`: a screen for a terminal, and plain lines for anything else.

mod cells;
mod plain;
mod screen;
mod terminal;
mod view;

pub use plain::plain;
pub use screen::still;
pub use terminal::{Input, Terminal};
pub use view::{Request, View};

/// Where the pulses come from, and how that is going.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    /// The source or the file.
    pub name: String,
    /// The capture that is being written meanwhile.
    pub capture: Option<String>,
    /// Set for a live source.
    pub link: Option<LinkUse>,
    /// What the link and the input had to say, the latest last.
    pub notices: Vec<String>,
    /// Whether a live source has ended.
    pub ended: bool,
}

/// How busy a link is.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LinkUse {
    /// Bytes per second lately.
    pub rate: f64,
    /// The most that it carries, if known.
    pub capacity: Option<f64>,
    /// Whether the agent is not being heard, so that all other figures are stale.
    pub is_silent: bool,
}
