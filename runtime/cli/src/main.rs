//! The shardlift command line.

fn main() {}
