//! Board profiles and deployment.
