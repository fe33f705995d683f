//! Files as people keep them.
