//! Xenomai 3's Cobalt core.

use crate::track::findings::CoreId;

/// Its number.
pub const ID: CoreId = CoreId(1);
