//! Segments, the catalog and files.
