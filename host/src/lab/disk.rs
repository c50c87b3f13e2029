//! How the lab reads and writes its files.

use std::io::{ErrorKind, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::Context;

/// A text file's bytes: as UTF-8, if a byte order mark says that they are something else.
pub(super) fn read_text(path: &Path) -> std::io::Result<Vec<u8>> {
    let mut text = Vec::new();
    encoding_rs_io::DecodeReaderBytes::new(std::fs::File::open(path)?).read_to_end(&mut text)?;
    Ok(text)
}

/// The names in `folder`; none if it does not exist.
pub(super) fn names_in(folder: &Path) -> anyhow::Result<Vec<String>> {
    let names = match std::fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        listing => listing.and_then(|entries| {
            entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
        }),
    };
    names.with_context(|| folder.display().to_string())
}

/// Writes a file that, even after a power cut, is either whole or as it was before.
pub(super) fn write_whole(path: &Path, text: &str) -> anyhow::Result<()> {
    let write = || -> std::io::Result<()> {
        let folder = path.parent().unwrap_or(Path::new("."));
        std::fs::create_dir_all(folder)?;
        let as_the_umask_allows = std::fs::Permissions::from_mode(0o666);
        let mut file =
            tempfile::Builder::new().permissions(as_the_umask_allows).tempfile_in(folder)?;
        file.write_all(text.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
