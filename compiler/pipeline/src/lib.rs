//! Runs compiled pipelines over batches, on the caller's thread.
//!
//! A [`FragmentRun`] holds what one fragment's pipelines hand to each other. When those that a
//! pipeline needs have finished, it is [prepared](FragmentRun::prepare), run by any number of
//! [`Driver`]s, and [finished](FragmentRun::finish). This crate must not know about threads, files
//! or the network: its host lends it workers and memory, and moves Arrow batches in and out.

mod batches;
mod bits;
mod constants;
mod driver;
mod feed;
mod fragment;
mod listing;
mod needed;
mod output;
mod pressure;
mod run;
mod sink;
mod source;
mod unload;

pub use constants::{evaluate, evaluate_all};
pub use driver::{Driver, Progress};
pub use fragment::{Environment, FragmentRun};
pub use listing::{Compiled, Detail, list};
pub use needed::Needed;
pub use run::{Part, PipelineRun};
pub use shardlift_codegen::spilling::{Layout, key_columns};
pub use shardlift_codegen::{Compiler, Growth, Pipeline, PipelineId, Sink, Source, Step};
pub use sink::Partial;
pub use source::values_batch;
pub use unload::Unloader;
