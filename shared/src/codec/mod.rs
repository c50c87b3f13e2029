//! The event codec.
