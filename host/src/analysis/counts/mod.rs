//! Events per CPU.
