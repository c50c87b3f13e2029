//! Latency as text.
