//! Other tools' file formats.
