//! What each CPU did around chosen instants.
