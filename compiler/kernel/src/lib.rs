//! Compiles a SELECT into machine code that runs over Arrow batches, on the caller's thread.
//!
//! ```
//! use shardlift_kernel::Kernel;
//! use shardlift_kernel::arrow_array::record_batch;
//!
//! let batch = record_batch!(("price", Float64, [8.0, 20.0]), ("qty", Int32, [30, 5]))?;
//! let kernel = Kernel::compile("SELECT price / 2 AS half FROM input WHERE qty < $1", &batch.schema())?;
//! let result = kernel.bind(&[24.into()])?.run(&batch)?;
//! assert_eq!(result, record_batch!(("half", Float64, [10.0]))?);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A kernel goes through the engine's own binder, optimizer, code generator and pipelines. This
//! crate must not know about threads, sockets or storage.

mod aggregation;
mod function;
mod kernel;
mod plan;
mod runner;
mod streaming;
mod value;

pub use aggregation::Aggregation;
pub use function::{Body, Function, Returned, Scalar};
pub use kernel::Kernel;
pub use shardlift_plan::{DataType, Error, Result, SqlState};
pub use shardlift_sql::Argument;
pub use value::{Type, Value};
pub use {arrow_array, arrow_schema};
