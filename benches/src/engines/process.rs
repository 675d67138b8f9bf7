//! Child processes.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStderr, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, bail, ensure};

use super::resident::Resident;

/// A process that answers each request on its stdin with a line on its stdout.
pub struct Server {
    child: Child,
    replies: BufReader<ChildStdout>,
}

impl Server {
    pub fn start(command: &mut Command) -> Result<Self> {
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = child.with_context(|| could_not_start(command))?;
        let stdout = child.stdout.take().context("no pipe")?;
        Ok(Self { child, replies: BufReader::with_capacity(1 << 16, stdout) })
    }

    pub fn take_stderr(&mut self) -> Option<ChildStderr> {
        self.child.stderr.take()
    }

    pub fn resident(&self) -> Resident {
        Resident::of_family(self.child.id())
    }

    pub fn ask(&mut self, request: &str) -> Result<String> {
        if let Some(stdin) = &mut self.child.stdin {
            // This fails if the process has ended, which reading then reports.
            let _ = stdin.write_all(request.as_bytes());
        }
        self.read_line()
    }

    pub fn read_line(&mut self) -> Result<String> {
        let mut line = String::new();
        self.replies.read_line(&mut line)?;
        if !line.ends_with('\n') {
            bail!("its process ended ({})", self.child.wait()?);
        }
        Ok(line)
    }
}

impl Drop for Server {
    /// Waiting closes the process's input, at which it ends.
    fn drop(&mut self) {
        let _ = self.child.wait();
    }
}

/// Runs a command that must succeed, and gives its stdout. Its stderr is ours.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| could_not_start(command))?;
    ensure!(output.status.success(), "{:?} failed ({})", command.get_program(), output.status);
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

fn could_not_start(command: &Command) -> String {
    format!("could not start {:?}", command.get_program())
}
