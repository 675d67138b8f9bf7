//! A SQL compiler for clusters, as a library.
