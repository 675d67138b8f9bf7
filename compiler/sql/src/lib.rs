//! SQL text to bound plans.
