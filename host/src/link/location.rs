//! Where an agent lies on a board.

use super::quote;

/// Where `deploy` puts an agent by choice: ahead of the image's own, and apart from it.
pub const USUAL_FOLDER: &str = "/usr/local/bin";

/// Where `deploy` puts an agent when the root is read-only, best first.
pub const SPARE_FOLDERS: [&str; 3] = ["/var/lib/dovetrace", "/run/dovetrace", "/tmp/dovetrace"];

/// Shell text that starts the board's agent once arguments are appended: the one at `path`, else
/// one that `deploy` left, else the image's. It can follow `exec`.
pub fn agent_command(path: Option<&str>) -> String {
    match path {
        Some(path) => quote(path),
        // Anyone can make a folder in /tmp, so only our own count.
        None => format!(
            "\"$(PATH={USUAL_FOLDER}:$PATH; for d in {}; do [ -O $d -a ! -L $d ] && PATH=$d:$PATH; \
             done; command -v dovetrace-agent || echo dovetrace-agent)\"",
            SPARE_FOLDERS.join(" ")
        ),
    }
}
