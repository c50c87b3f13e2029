//! Where an agent lies on a board.

/// Where `deploy` puts an agent when the root is read-only, best first. Each is a folder of our own.
pub(super) const SPARE_FOLDERS: [&str; 3] =
    ["/var/lib/dovetrace", "/run/dovetrace", "/tmp/dovetrace"];

/// Shell text that starts the board's agent once arguments are appended: the one at `path`, else
/// one that `deploy` left, else the image's. It can follow `exec`.
pub fn agent_command(path: Option<&str>) -> String {
    match path {
        Some(path) => quote(path),
        // Anyone can make a folder in /tmp, so only our own count.
        None => format!(
            "\"$(PATH=/usr/local/bin:$PATH; for d in {}; do [ -O $d -a ! -L $d ] && PATH=$d:$PATH; \
             done; command -v dovetrace-agent || echo dovetrace-agent)\"",
            SPARE_FOLDERS.join(" ")
        ),
    }
}

/// `text` as one word of a POSIX shell.
pub(super) fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
