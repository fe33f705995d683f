//! Units and timers as people keep them.
