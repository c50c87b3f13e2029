//! A mistake in a TOML file, and how it is shown.

use std::ops::Range;
use std::str::Utf8Error;

/// How many characters of the line are quoted.
const MAX_QUOTE: usize = 120;

/// Where in the text something is wrong, and what.
pub struct Mistake(pub Range<usize>, pub String);

pub type Checked<T> = Result<T, Mistake>;

pub fn require(holds: bool, place: Range<usize>, what: impl Into<String>) -> Checked<()> {
    if holds { Ok(()) } else { Err(Mistake(place, what.into())) }
}

impl From<toml::de::Error> for Mistake {
    fn from(error: toml::de::Error) -> Self {
        Self(error.span().unwrap_or_default(), error.message().into())
    }
}

impl From<Utf8Error> for Mistake {
    fn from(error: Utf8Error) -> Self {
        Self(error.valid_up_to()..error.valid_up_to(), "this is not UTF-8 text".into())
    }
}

impl Mistake {
    /// Its line's number, what is wrong, and the line.
    pub fn in_text(&self, text: &[u8]) -> String {
        let Self(place, what) = self;
        let index = text.iter().take(place.start).filter(|&&byte| byte == b'\n').count();
        let line = text.split(|&byte| byte == b'\n').nth(index).unwrap_or_default();
        let line: String = String::from_utf8_lossy(line).trim().chars().take(MAX_QUOTE).collect();
        // Pasted text brings spaces and quotes that look just like the right ones.
        let odd = line.chars().find(|c| !c.is_ascii() && !c.is_alphanumeric());
        let hint = odd.map(|c| format!(" (`{c}` is U+{:04X})", u32::from(c)));
        format!("line {}: {what}{}\n    {line}", index + 1, hint.unwrap_or_default())
    }
}
