//! The kernel's own formats: ring-buffer pages, the records in them, and the text that describes
//! each event's fields.

mod format;
mod page;
mod reader;
mod record;

pub use format::{Declaration, Format, FormatError};
pub use page::{Missed, Page, PageError, PageLayout};
pub use reader::Reader;
pub use record::{Abi, Field, Place, Record, Shape};
