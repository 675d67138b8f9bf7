//! Fragments to pipelines to machine code.
