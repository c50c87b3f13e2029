//! Why one run is worse than another.
