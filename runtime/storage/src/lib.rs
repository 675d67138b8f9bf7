//! Where rows come from and where they are kept.
//!
//! Each node has a [`Store`] of immutable segments. The coordinator has the [`Catalog`], whose
//! [`Version`] decides which of them a statement sees. A [`Feed`] reads rows that are not stored.
//!
//! This crate starts no threads. It must not know SQL syntax, kernels, drivers or the network.

mod catalog;
mod feed;
mod parquet;
mod statistics;
mod store;
pub mod tpch;

pub use crate::catalog::{Catalog, Change, Relation, Snapshot, StoredTable, Version, View};
pub use crate::feed::{Feed, FeedReader, Share};
pub use crate::parquet::{FileColumn, ParquetFile};
pub use crate::statistics::Statistics;
pub use crate::store::{Store, TableWriter, WriteId};
