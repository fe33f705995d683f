//! Firewalls as people keep them.
