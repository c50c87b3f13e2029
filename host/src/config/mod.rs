//! What users type: the TOML files of boards and labs, and the times and paths in them.

mod chain;
mod mistake;
mod time;

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use serde::Deserialize;
use toml::Spanned;

use crate::disk::read_text;
pub use chain::parse_chain;
pub use mistake::{Checked, Mistake, require};
pub use time::{Time, brief, nanos, parse_brief, parse_time};

/// The newest layout of these files that this program reads.
const SCHEMA: i64 = 1;
/// The longest file, in bytes.
const MAX_SIZE: u64 = 256 << 10;

/// Only what every version of a file starts with.
#[derive(Deserialize)]
struct Head {
    schema: Option<Spanned<i64>>,
}

/// Gives a file's text to `parse`, if its version is known. A mistake is reported with its line.
pub fn read<T>(path: &Path, parse: impl FnOnce(&str) -> Checked<T>) -> anyhow::Result<T> {
    let bytes = read_text(path, MAX_SIZE).with_context(|| path.display().to_string())?;
    let checked = || {
        let text = str::from_utf8(&bytes)?;
        let schema = toml::from_str::<Head>(text)?.schema;
        let (place, schema) = schema.map_or((0..0, 0), |it| (it.span(), it.into_inner()));
        require(schema <= SCHEMA, place.clone(), "this schema needs a newer dovetrace")?;
        require(schema >= 1, place, format!("the file must start with `schema = {SCHEMA}`"))?;
        parse(text)
    };
    checked().map_err(|mistake| anyhow!("{}, {}", path.display(), mistake.in_text(&bytes)))
}

/// A path as a file in `folder` means it.
pub fn path_from(folder: &Path, given: impl AsRef<Path>) -> PathBuf {
    match given.as_ref().strip_prefix("~").ok().zip(dirs::home_dir()) {
        Some((rest, home)) => home.join(rest),
        None => folder.join(given),
    }
}

/// A file among the user's own settings.
pub fn user_file(name: &str) -> PathBuf {
    dirs::config_dir().unwrap_or_default().join("dovetrace").join(name)
}
