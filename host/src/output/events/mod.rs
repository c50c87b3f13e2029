//! Events as the kernel prints them.
