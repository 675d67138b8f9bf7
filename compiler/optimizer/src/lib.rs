//! Bound plans to distributed fragments.
