//! Cuts input into statements as it arrives.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd};
use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, Instant};

use shardlift::{Error, SqlState, split};

const READ_BYTES: usize = 64 << 10;

pub struct Statement {
    /// From its first token to its `;`, or to the end of the line if it is a command.
    pub sql: String,
    pub file: Option<Rc<str>>,
    first_line: usize,
    /// Set if `sql` is not what the input held, and so must not run.
    pub unreadable: Option<Error>,
}

impl Statement {
    pub fn is_command(&self) -> bool {
        self.sql.starts_with('\\')
    }

    /// The script's line that holds a byte of the statement, counted from 1.
    pub fn line_at(&self, position: usize) -> usize {
        self.first_line + line_breaks(&self.sql[..position])
    }
}

/// The statements of a text, a file or standard input, but for those that are empty.
#[derive(Default)]
pub struct Script {
    /// `None` once it has ended.
    input: Option<File>,
    file: Option<Rc<str>>,
    read_error: Option<io::Error>,
    /// The first bytes of a character whose others are yet to come.
    undecoded: Vec<u8>,
    text: String,
    /// How much of `text` has been handed out, and the line breaks handed out in all.
    taken: usize,
    lines_taken: usize,
    /// Where in `text` a stand-in has replaced bytes that are not UTF-8.
    invalid: VecDeque<usize>,
}

impl Script {
    pub fn text(text: String) -> Self {
        Self { text, ..Self::default() }
    }

    pub fn file(path: &Path) -> io::Result<Self> {
        let input = File::open(path)?;
        if input.metadata()?.is_dir() {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        let file = Some(path.to_string_lossy().into());
        Ok(Self { input: Some(input), file, ..Self::default() })
    }

    pub fn standard_input() -> Self {
        match io::stdin().as_fd().try_clone_to_owned() {
            Ok(input) => Self { input: Some(input.into()), ..Self::default() },
            Err(error) => Self { read_error: Some(error), ..Self::default() },
        }
    }

    fn pending(&self) -> &str {
        &self.text[self.taken..]
    }

    /// The length of the next statement, which may be empty. `None` at the end of the input.
    fn await_statement(&mut self) -> Option<usize> {
        loop {
            let start = Instant::now();
            if let Some(length) = first_length(self.pending()) {
                return Some(length);
            }
            let (scanned, scan_time) = (self.pending().len(), start.elapsed());
            if self.input.is_none() {
                // What a failed read cut short is not a statement.
                return (scanned > 0 && self.read_error.is_none()).then_some(scanned);
            }
            self.read();
            // Each scan starts over. To keep their sum linear, the next one waits until the text
            // has doubled, or until the input has paused for as long as a scan takes.
            while self.pending().len() < 2 * scanned && self.has_input_within(scan_time) {
                self.read();
            }
        }
    }

    fn has_input_within(&self, wait: Duration) -> bool {
        let Some(input) = &self.input else { return false };
        let mut watched = libc::pollfd { fd: input.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        let milliseconds = wait.as_millis().try_into().unwrap_or(libc::c_int::MAX);
        // SAFETY: the pointer is to one `pollfd`, which outlives the call.
        unsafe { libc::poll(&raw mut watched, 1, milliseconds) > 0 }
    }

    fn read(&mut self) {
        let Some(input) = &mut self.input else { return };
        let mut bytes = [0; READ_BYTES];
        match input.read(&mut bytes) {
            Ok(0) => self.input = None,
            Ok(count) => self.undecoded.extend_from_slice(&bytes[..count]),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => (self.input, self.read_error) = (None, Some(error)),
        }
        if self.taken > 0 {
            self.text.drain(..self.taken);
            self.invalid.iter_mut().for_each(|position| *position -= self.taken);
            self.taken = 0;
        }
        self.decode();
    }

    fn decode(&mut self) {
        let bytes = std::mem::take(&mut self.undecoded);
        let mut chunks = bytes.utf8_chunks().peekable();
        while let Some(chunk) = chunks.next() {
            self.text.push_str(chunk.valid());
            if chunks.peek().is_none() && self.input.is_some() {
                self.undecoded = chunk.invalid().to_vec();
            } else if !chunk.invalid().is_empty() {
                self.invalid.push_back(self.text.len());
                self.text.push(char::REPLACEMENT_CHARACTER);
            }
        }
    }

    /// Hands out `length` bytes, and gives the statement among them if there is one.
    fn take(&mut self, length: usize) -> Option<Statement> {
        let (start, end) = (self.taken, self.taken + length);
        let token = first_token(&self.text[start..end]).map(|token| start + token);
        let token = token.filter(|&at| !self.text[at..].starts_with(';')).unwrap_or(end);
        let first_line = 1 + self.lines_taken + line_breaks(&self.text[start..token]);
        self.lines_taken += line_breaks(&self.text[start..end]);
        self.taken = end;

        let invalid = self.invalid.drain(..self.invalid.partition_point(|&at| at < end));
        let unreadable = invalid.filter_map(|at| at.checked_sub(token)).min().map(|position| {
            Error::new(SqlState::INVALID_ENCODING, "invalid byte sequence for encoding \"UTF8\"")
                .with_hint("Convert the script to UTF-8.")
                .at(position)
        });
        let (sql, file) = (self.text[token..end].to_owned(), self.file.clone());
        (token < end).then_some(Statement { sql, file, first_line, unreadable })
    }
}

impl Iterator for Script {
    type Item = Statement;

    fn next(&mut self) -> Option<Statement> {
        while let Some(length) = self.await_statement() {
            if let Some(statement) = self.take(length) {
                return Some(statement);
            }
        }
        let error = self.read_error.take()?;
        self.taken = self.text.len();
        let error = Error::new(SqlState::IO_ERROR, format!("could not read the script: {error}"));
        let (file, first_line) = (self.file.clone(), 1 + self.lines_taken);
        Some(Statement { sql: String::new(), file, first_line, unreadable: Some(error) })
    }
}

/// The length of the first statement or command, if its end is there.
fn first_length(text: &str) -> Option<usize> {
    let token = first_token(text)?;
    let rest = &text[token..];
    Some(token + if rest.starts_with('\\') { rest.find('\n')? + 1 } else { split(rest)? })
}

/// Whether the text leaves no statement unfinished.
pub fn is_complete(mut text: &str) -> bool {
    while let Some(length) = first_length(text) {
        text = &text[length..];
    }
    first_token(text).is_none()
}

fn line_breaks(text: &str) -> usize {
    text.bytes().filter(|&byte| byte == b'\n').count()
}

/// Skips blanks, comments and byte order marks. A comment that is never closed counts as a
/// token, so that it is reported.
fn first_token(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    let (mut at, mut depth, mut comment_start) = (0, 0_usize, 0);
    loop {
        at += match (&bytes[at..], depth) {
            ([], _) => return (depth > 0).then_some(comment_start),
            ([b'/', b'*', ..], _) => {
                comment_start = if depth == 0 { at } else { comment_start };
                depth += 1;
                2
            }
            ([b'*', b'/', ..], 1..) => {
                depth -= 1;
                2
            }
            (_, 1..) => 1,
            ([b'-', b'-', ..], _) => text[at..].find(['\r', '\n'])?,
            ([0xEF, 0xBB, 0xBF, ..], _) => 3,
            ([byte, ..], _) if byte.is_ascii_whitespace() => 1,
            _ => return Some(at),
        };
    }
}
