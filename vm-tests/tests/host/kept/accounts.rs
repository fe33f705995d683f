//! Accounts, keys and sudo rules as people keep them.
