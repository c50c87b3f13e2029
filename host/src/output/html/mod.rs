//! Pages that open offline.
