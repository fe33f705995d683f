//! Mounts, kernel parameters, time and logs as people keep them.
