//! Where the time went, by stacks.
