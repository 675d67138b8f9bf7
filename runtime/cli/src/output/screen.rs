//! Standard output. A terminal gets no control characters, and a pager for what it cannot show.

use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::process::{Child, Command, Stdio};
use std::{env, fs};

use console::Term;
use unicode_width::UnicodeWidthStr;

use super::Failure;
use crate::monitor::Monitor;
use crate::printable::printable;

pub struct Screen {
    pub pages: bool,
    is_terminal: bool,
    /// Whatever else reads the output may be writing on the progress bar's terminal.
    is_file: bool,
    pub(super) monitor: Monitor,
    /// The start of a result that may yet turn out to need the pager.
    held: String,
    pager: Option<Child>,
}

impl Screen {
    pub fn new(monitor: Monitor, pages: bool) -> Self {
        let stdout = io::stdout();
        let metadata =
            stdout.as_fd().try_clone_to_owned().and_then(|it| fs::File::from(it).metadata());
        let (is_terminal, is_file) = (stdout.is_terminal(), metadata.is_ok_and(|it| it.is_file()));
        Self { pages, is_terminal, is_file, monitor, held: String::new(), pager: None }
    }

    /// A terminal's lines and columns.
    pub fn size(&self) -> Option<(usize, usize)> {
        let size = self.is_terminal.then(|| Term::stdout().size_checked())??;
        Some((size.0.into(), size.1.into()))
    }

    /// `bytes` are whole characters.
    pub fn write(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        if !self.is_file {
            self.monitor.end_bar();
        }
        if !self.is_terminal {
            return Ok(to_stdout(bytes)?);
        }
        let text = String::from_utf8_lossy(bytes);
        self.held += &text.split('\n').map(printable).collect::<Vec<_>>().join("\n");
        if let Some((height, width)) = self.size().filter(|_| self.pages && self.pager.is_none()) {
            let mut lines = self.held.lines().enumerate();
            if lines.all(|(number, line)| number + 1 < height && line.width() <= width) {
                return Ok(());
            }
            self.pager = start_pager();
            self.pages = self.pager.is_some();
        }
        let text = std::mem::take(&mut self.held);
        match self.pager.as_mut().and_then(|pager| pager.stdin.as_mut()) {
            Some(pager) => pager.write_all(text.as_bytes()).map_err(|_| Failure::Unwanted),
            None => Ok(to_stdout(text.as_bytes())?),
        }
    }

    /// Ends a result, and waits until its reader has left the pager.
    pub fn end(&mut self) -> io::Result<()> {
        if let Some(mut pager) = self.pager.take() {
            pager.wait()?;
        }
        to_stdout(std::mem::take(&mut self.held).as_bytes())
    }
}

fn to_stdout(bytes: &[u8]) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(bytes)?;
    stdout.flush()
}

/// No shell starts it, so that a pager that is missing is noticed before it is given any rows.
fn start_pager() -> Option<Child> {
    let command = env::var("PAGER").unwrap_or_else(|_| "less".to_owned());
    let mut words = command.split_whitespace();
    // Leave at once if all fits, scroll sideways, and keep the rows on the screen afterwards.
    let options = env::var_os("LESS").unwrap_or_else(|| "FSX".into());
    Command::new(words.next()?).args(words).env("LESS", options).stdin(Stdio::piped()).spawn().ok()
}
