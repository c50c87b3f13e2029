//! What stream mode and watch mode are both given to work with.

use dovetrace_shared::codec::Encoder;

use crate::flags::Flags;
use crate::link::Link;
use crate::metadata::facts;

/// What a stream or a watch needs beside its recording.
pub struct Means<'a> {
    /// The agent's flags.
    pub flags: &'a Flags<'static>,
    /// Its link.
    pub link: &'a mut Link,
    /// Its one encoder.
    pub encoder: &'a mut Encoder,
    /// The figures of its memory, for the facts.
    pub memory: facts::Memory,
}
