//! The FILE that most commands take.

use std::path::Path;

use anyhow::Context;

use crate::import;
use crate::stream::{Catalog, Consumer};

/// Gives a file's stream to `consumer`, and its warnings to the user.
pub fn read(path: &Path, consumer: &mut dyn Consumer) -> anyhow::Result<Catalog> {
    let catalog = import::read(path, consumer).with_context(|| path.display().to_string())?;
    catalog.warnings.iter().for_each(|warning| super::warn(warning));
    Ok(catalog)
}
