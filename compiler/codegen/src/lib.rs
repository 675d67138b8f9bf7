//! Turns a fragment into pipelines, and each pipeline into kernels of machine code.
//!
//! The layers call only downwards: `operators` → `key` → `expr` → `row` → `value` → `emitter`.
//! Only the emitter and the compiler see Cranelift. This crate runs nothing, and must not know
//! about threads, files or the network.

mod bounds;
mod code_pages;
mod compiler;
mod emitter;
mod expr;
mod generate;
mod key;
mod operators;
mod pipeline;
mod program;
mod row;
pub mod spilling;
mod split;
mod value;

pub use compiler::{Code, Compiler, Effort, KernelIr};
pub use generate::{Inputs, generate};
pub use pipeline::{Growth, Pipeline, PipelineId, Sink, Source, Step};
pub use program::{
    Feed, GroupTable, Program, ScanColumn, SinkProgram, Slot, SlotContent, Stage, Vector,
};
pub use split::split;
