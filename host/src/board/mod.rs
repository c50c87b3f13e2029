//! Board profiles and deployment.

mod location;
mod profile;

pub use location::agent_command;
pub use profile::{Agent, Init, Limits, Link, Profile, Trace};
