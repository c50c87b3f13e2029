//! Pages that open offline and can be mailed: one file each, with no script and no request.

mod axis;
mod charts;
mod cpus;
mod frame;
mod run;
mod scene;
mod thread;
mod verdict;

pub use run::{MAX_DETAILED_THREADS, MAX_LISTED_THREADS, run_page};
