//! Packages and repositories as people keep them.
