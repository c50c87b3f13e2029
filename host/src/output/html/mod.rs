//! Pages that open offline and can be mailed: one file each, with no script and no request.

mod axis;
mod charts;
mod comparison;
mod cpus;
mod frame;
mod night;
mod run;
mod scene;
mod thread;
mod verdict;

pub use comparison::comparison_page;
pub use night::night_page;
pub use run::{MAX_DETAILED_THREADS, MAX_LISTED_THREADS, run_page};
