//! What dovetrace's agent and host must agree on, with no `std`, no allocator and no I/O.
//!
//! The modules follow the data: [`kernel`] reads what tracefs hands out, `cores` turns each
//! scheduler's records into signals, [`track`] measures wake-ups from those, [`codec`] packs
//! events, and [`wire`] frames messages.

#![cfg_attr(not(test), no_std)]
#![forbid(unsafe_code)]

pub mod codec;
#[doc(hidden)]
pub mod cores;
pub mod glob;
pub mod kernel;
#[doc(hidden)]
pub mod least;
pub mod track;
mod v1;
pub mod wire;
