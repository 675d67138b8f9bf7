//! The native module of the Python package `shardlift`, whose Python half is in `../shardlift`.
//!
//! It must not know how a statement is planned or run. It sees only the public APIs of the crates
//! `shardlift` and `shardlift-kernel`, and other libraries' data only as Arrow's C structures.

mod argument;
mod capsule;
mod connection;
mod error;
mod kernel;
mod table;
mod validate;

#[pyo3::pymodule(name = "_native")]
mod native {
    use std::ffi::OsString;
    use std::io::Write;
    use std::path::PathBuf;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::connection::{Connection, Stream};
    #[pymodule_export]
    use crate::kernel::{Aggregation, Kernel};
    #[pymodule_export]
    use crate::table::{Batch, Schema, Table};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Runs the command line, and gives its exit status.
    #[pyfunction]
    fn run_command(py: Python, arguments: Vec<OsString>, node_executable: PathBuf) -> u8 {
        py.detach(|| {
            let status = shardlift_cli::run(arguments, Some(node_executable));
            // Only a Rust program does this when it ends.
            _ = std::io::stdout().flush();
            status
        })
    }

    /// If a database has started this process as one of its nodes, serves it and then exits.
    #[pyfunction]
    fn serve_if_node(py: Python) {
        py.detach(shardlift::serve_if_local_node);
    }
}
