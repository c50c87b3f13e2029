//! Pages that open offline and can be mailed: one file each, with no script and no request.

pub mod axis;
pub mod charts;
pub mod comparison;
mod cpus;
pub mod frame;
mod run;
mod scene;
mod thread;
mod timers;
mod verdict;

pub use comparison::comparison_page;
pub use run::run_page;
