//! Reads the key file, and warns if the key is short or others can read it.

use dovetrace_shared::wire::Key;
use nix::fcntl::OFlag;
use nix::sys::stat::fstat;
use nix::unistd::geteuid;

use crate::fault::{Context, Fault, Result, fault};
use crate::system::file::{Folder, read_up_to};

/// A shorter key can be guessed from one overheard proof.
const SHORTEST: usize = 16;

/// What is wrong with a key that is taken all the same.
pub type Weaknesses = [Option<Fault>; 2];

/// Reads a key file.
pub fn read(path: &str) -> Result<(Key, Weaknesses)> {
    let mut bytes = [0; Key::MAX_FILE + 1];
    let opened = Folder::CURRENT.open(format_args!("{path}"), OFlag::O_RDONLY);
    let read = opened.and_then(|file| Ok((fstat(&file)?, read_up_to(&file, &mut bytes)?)));
    let (status, length) = read.cannot(format_args!("read the key file {path}"))?;
    if length > Key::MAX_FILE {
        return Err(fault!("the key file {path} has more than {} bytes", Key::MAX_FILE));
    }
    let bytes = &bytes[..length];
    let key = Key::from_file(bytes).ok_or_else(|| fault!("the key file {path} is empty"))?;
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii();
    let short = (text.len() < SHORTEST).then(|| {
        fault!(
            "the key in {path} has fewer than {SHORTEST} bytes and can be guessed: make one with \
             `head -c 32 /dev/urandom | base64`"
        )
    });
    let is_foreign = ![0, geteuid().as_raw()].contains(&status.st_uid);
    let open = (status.st_mode & 0o066 != 0 || is_foreign).then(|| {
        fault!(
            "other users can read or write the key file {path}, and so trace the kernel: give it \
             to the agent's user, with `chmod 600`"
        )
    });
    Ok((key, [short, open]))
}
