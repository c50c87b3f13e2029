//! Tests of cross.
