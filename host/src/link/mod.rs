//! Links to an agent.
