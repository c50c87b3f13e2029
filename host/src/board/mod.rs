//! Board profiles and deployment.

mod deploy;
mod elf;
mod location;
mod profile;
mod program;
mod service;
mod shell;

pub use deploy::{DeployOptions, Deployed, deploy};
pub use location::agent_command;
pub use profile::{Agent, Init, Limits, Link, Profile, Trace};
pub use service::Service;
