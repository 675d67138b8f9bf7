//! Where rows come from and where they are kept.
//!
//! The coordinator's [`Catalog`] says which immutable pieces make up each table in each version.
//! A node's [`Store`] writes and maps segments, and learns from each statement which to read.
//! A [`Feed`] reads rows that are not stored.
//!
//! This crate starts threads only to wait for servers and for the disk. It must not know SQL
//! syntax, kernels, drivers or the cluster's network.

mod catalog;
mod codec;
mod disk;
mod feed;
mod files;
mod panics;
mod parquet;
mod piece;
mod recycled;
mod row_set;
mod sieve;
mod statistics;
mod store;
#[cfg(test)]
mod tests;
pub mod tpch;

pub use crate::catalog::{
    Attachment, Catalog, Change, Draft, Edit, Groups, Layout, Mark, Member, Mirror, NodeFolder,
    Piece, Position, Relation, Replica, ShardSize, Shipment, Snapshot, StoredTable, Turn, Unpinned,
};
pub use crate::disk::{FileSystem, RealFileSystem, replace_file_system};
pub use crate::feed::{Dealer, Feed, FeedReader, Share};
pub use crate::files::{
    Encoded, Export, FileAccess, FileSet, MANIFEST, Objects, Sampling, allow_standard_input,
    as_misfit, is_misfit,
};
pub use crate::panics::is_panic_expected;
pub use crate::piece::{Bytes, Home, PieceId};
pub use crate::store::{
    Arrival, LocalPart, Origins, Part, Placed, SegmentFile, Store, TableWriter, Unsaved, Write,
    WritePlan, Written,
};
