//! What stands between a board and a good trace.
