//! Folded stacks, and the flame graphs drawn from them.

use std::collections::BTreeMap;
use std::io;

use inferno::flamegraph;

use super::summary;
use crate::analysis::profile::Profile;
use crate::text::inert;

const SEARCH: &str = concat!(
    "<script type=\"text/ecmascript\"><![CDATA[",
    include_str!("search.js"),
    "]]></script>"
);

/// A line for each stack: its command and frames, outermost first, and its samples.
///
/// With a `base`, that one's samples come before, scaled to the same total.
pub fn folded(profile: &Profile, base: Option<&Profile>) -> String {
    let mut lines = BTreeMap::<String, [u64; 2]>::new();
    for (side, profile) in [(0, base), (1, Some(profile))] {
        let Some(profile) = profile else { continue };
        for stack in &profile.stacks {
            // Readers split a line at its last space, and skip one that starts with `# `.
            let command = word(&stack.command).replace(char::is_whitespace, "_");
            let frames =
                stack.frames.iter().rev().map(|&at| word(&profile.frames[at as usize].symbol));
            let line: Vec<_> = [command].into_iter().chain(frames).collect();
            lines.entry(line.join(";")).or_default()[side] += stack.samples;
        }
    }
    let line = |(stack, [before, samples]): (String, [u64; 2])| match base {
        Some(base) => {
            let scaled = before as f64 * profile.samples as f64 / base.samples.max(1) as f64;
            format!("{stack} {scaled:.0} {samples}\n")
        }
        None => format!("{stack} {samples}\n"),
    };
    lines.into_iter().map(line).collect()
}

/// An interactive SVG. With a `base`, what has grown since is red and what has shrunk is blue.
pub fn flamegraph(profile: &Profile, base: Option<&Profile>, title: &str) -> io::Result<Vec<u8>> {
    let mut options = flamegraph::Options::default();
    (options.title, options.subtitle) = (word(title), Some(summary(profile)));
    options.deterministic = true;
    options.text_truncate_direction = flamegraph::TextTruncateDirection::Right;
    let mut svg = Vec::new();
    flamegraph::from_lines(&mut options, folded(profile, base).lines(), &mut svg)?;
    let end = memchr::memmem::rfind(&svg, b"</svg>").unwrap_or(svg.len());
    svg.splice(end..end, SEARCH.bytes());
    Ok(svg)
}

/// A name without the separator of frames.
fn word(name: &str) -> String {
    inert(name).replace(';', ":")
}
