//! The release's programs with today's, and today's with a later release's.

mod future;
mod past;
