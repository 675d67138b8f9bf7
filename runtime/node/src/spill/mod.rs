//! Keeps on disk what does not fit in memory. `docs/memory.md` tells the whole story.
//!
//! A sink that holds too much hands its rows to an [`Overflow`], which writes them as a [`Spill`]:
//! partitions by key, or sorted runs. A [`Resumer`] later runs the operator on each partition as a
//! fragment of its own, which may spill in turn. Batches that only wait lie on a [`Shelf`].

mod file;
mod mapped;
mod overflow;
mod resume;
mod rows;
mod shelf;

pub(crate) use file::Space;
pub use file::{DiskClaim, SpillDisk};
pub(crate) use overflow::Overflow;
pub(crate) use resume::Resumer;
pub(crate) use rows::Spill;
pub(crate) use shelf::{Shelf, Shelved, ShelvedBatch};
