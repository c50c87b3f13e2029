//! Pages that open offline and can be mailed: one file each, which makes no request. They read
//! without scripts; `script/` adds the means to investigate.

mod account;
pub mod axis;
pub mod chains;
pub mod charts;
pub mod comparison;
mod cpus;
mod explorer;
pub mod frame;
mod lanes;
mod over_time;
mod packed;
mod run;
mod thread;
mod timeline;
mod timers;
mod traces;
mod verdict;

pub use comparison::comparison_page;
pub use run::run_page;
