//! Reads small files within a limit, and writes files whole or not at all, and never over an input.

use std::fs::{File, Metadata, Permissions, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, bail, ensure};
use encoding_rs_io::DecodeReaderBytes;

use crate::text::grouped;

/// A text file's bytes: as UTF-8, if a byte order mark says that they are something else.
pub fn read_text(path: &Path, limit: u64) -> anyhow::Result<Vec<u8>> {
    let mut text = Vec::new();
    let mut file = DecodeReaderBytes::new(File::open(path)?);
    file.by_ref().take(limit).read_to_end(&mut text)?;
    ensure!(file.read(&mut [0])? == 0, "it is too long: the limit is {} KiB", grouped(limit >> 10));
    Ok(text)
}

/// The names in `folder`; none if it does not exist. A link that leads nowhere, as to a disk that
/// is not mounted, is an error.
pub fn names_in(folder: &Path) -> anyhow::Result<Vec<String>> {
    if let Some(link) = folder.ancestors().find(|it| it.is_symlink() && !it.exists()) {
        bail!("{} is a link that leads nowhere", link.display());
    }
    let names = match std::fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        listing => listing.and_then(|entries| {
            entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
        }),
    };
    names.with_context(|| folder.display().to_string())
}

/// Refuses an `output` that is one of the `inputs`, under whatever name. `-` is standard input.
pub fn ensure_apart(
    output: &Path,
    inputs: impl IntoIterator<Item = impl AsRef<Path>>,
) -> anyhow::Result<()> {
    let identity = |file: Metadata| (file.dev(), file.ino());
    let Ok(existing) = output.metadata().map(identity) else { return Ok(()) };
    for input in inputs {
        let (file, name) = match input.as_ref() {
            path if path != "-" => (path.metadata().ok(), path.display().to_string()),
            _ => {
                let file = io::stdin().as_fd().try_clone_to_owned().map(File::from);
                // A terminal can be both.
                let file = file.and_then(|file| file.metadata()).ok().filter(Metadata::is_file);
                (file, "standard input".into())
            }
        };
        let output = output.display();
        ensure!(file.map(identity) != Some(existing), "writing {output} would overwrite {name}");
    }
    Ok(())
}

/// Keeps every other dovetrace from writing a file, for as long as it is open.
pub fn lock(file: &File) -> io::Result<()> {
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => {
            Err(io::Error::new(ErrorKind::ResourceBusy, "another dovetrace is writing it"))
        }
        // Some network file systems have no locks.
        _ => Ok(()),
    }
}

/// Fails if another process has [locked](lock) the file at `path`.
pub fn ensure_unlocked(path: &Path) -> io::Result<()> {
    path.is_file().then(|| File::open(path).ok()).flatten().map_or(Ok(()), |file| lock(&file))
}

/// Writes what `fill` gives to a file that, even after a power cut, is whole or as it was before.
pub fn replace(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let permissions =
        path.metadata().map_or(Permissions::from_mode(0o666), |old| old.permissions());
    let folder = path.parent().unwrap_or(path);
    let file = tempfile::Builder::new().permissions(permissions).tempfile_in(folder);
    // The error's own text would name the temporary file.
    let mut file = file.map_err(|error| error.kind())?;
    fill(file.as_file_mut())?;
    file.as_file().sync_all()?;
    Ok(file.persist(path).map(drop)?)
}

/// [Replaces](replace) a file with `text`, and makes its folder if need be.
pub fn write_whole(path: &Path, text: &str) -> anyhow::Result<()> {
    std::fs::create_dir_all(path.parent().unwrap_or(path))
        .and_then(|()| replace(path, |file| file.write_all(text.as_bytes())))
        .with_context(|| format!("cannot write {}", path.display()))
}
