//! The per-CPU events report.
