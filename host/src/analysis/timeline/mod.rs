//! What views need beside the figures: latency and rates over time, every fault, and what each CPU
//! did around it. All take bounded memory, whatever the recording's length.

mod cases;
mod faults;
mod losses;
mod measure;
mod monitor;
mod pulse;
mod reading;
mod run;
mod scene;
mod scenes;
mod trend;
mod worst;

pub use cases::{Case, Entry, Kind, ends_in};
pub use losses::Losses;
use measure::{Group, Rank};
pub use measure::{Life, Measure, Subject};
pub use monitor::Monitor;
pub use pulse::{CpuPulse, Process, Pulse, ThreadPulse};
pub use run::{Run, RunAnalysis};
pub use scene::{Scene, Wake, pid_of};
pub use scenes::Scenes;
pub use trend::Trends;
pub use worst::{Incident, Worst};
