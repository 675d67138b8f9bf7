//! Runs compiled pipelines over batches.
