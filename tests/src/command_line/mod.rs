//! The executable, as a person or a script uses it.

mod compile;
mod errors;
mod formats;
mod input;
mod remote;
mod shell;
mod terminal;

use std::io::Write;
use std::process::{Child, Command, Stdio};
use std::thread;

use crate::support::EXECUTABLE;

#[derive(Debug)]
struct Outcome {
    status: i32,
    stdout: String,
    stderr: String,
}

fn spawn(args: &[&str]) -> Child {
    let mut command = Command::new(EXECUTABLE);
    command.args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command.spawn().unwrap()
}

fn shardlift(args: &[&str]) -> Outcome {
    shardlift_reading(args, "")
}

fn shardlift_reading(args: &[&str], input: impl AsRef<[u8]>) -> Outcome {
    let mut child = spawn(args);
    let (mut stdin, input) = (child.stdin.take().unwrap(), input.as_ref());
    let output = thread::scope(|scope| {
        // The write fails if the program stops early, which the outcome shows.
        scope.spawn(move || stdin.write_all(input).is_ok());
        child.wait_with_output().unwrap()
    });
    Outcome {
        status: output.status.code().expect("no signal ends the program"),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

/// The standard output of statements that must succeed.
fn printed(format: &str, sql: &str) -> String {
    let outcome = shardlift(&["run", "--format", format, "-c", sql]);
    assert_eq!(outcome.status, 0, "{outcome:?}");
    outcome.stdout
}

/// A table `digits` with the column `d`, whose cross joins make results of any size.
const DIGITS: &str = "CREATE TABLE digits (d int);
    INSERT INTO digits VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9)";

/// The numbers below 100,000 as the column `n`.
const NUMBERS: &str = "(SELECT a.d * 10000 + b.d * 1000 + c.d * 100 + e.d * 10 + f.d AS n
    FROM digits a, digits b, digits c, digits e, digits f) numbers";
