//! Addresses, routes and names as people keep them.
