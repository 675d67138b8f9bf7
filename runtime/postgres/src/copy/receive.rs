//! The data of `COPY ... FROM STDIN`, on its way into a file that the engine can load.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::os::unix::fs::FileExt;
use std::time::Duration;

use pgwire::messages::PgWireFrontendMessage as Frontend;
use shardlift::{ClientCopy, Column, Error, Result, SqlState, Upload};

use super::lines::{Dialect, is_csv};
use super::{SIGNATURE, unwritable};
use crate::binary;
use crate::wire::{Fault, Outcome, Wire, violation};

/// As in PostgreSQL.
const MAX_FIELD_BYTES: u32 = 1 << 30;

/// How soon a cancel or a timeout is noticed while the client is silent.
const PATIENCE: Duration = Duration::from_millis(50);

/// A file that grows only as long as its statement allows that.
struct Counted<'a>(&'a File, &'a Upload<'a>);

impl<'a> Counted<'a> {
    fn buffered(file: &'a File, upload: &'a Upload) -> BufWriter<Self> {
        BufWriter::with_capacity(1 << 18, Self(file, upload))
    }
}

impl Write for Counted<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.1.add(bytes.len()).map_err(io::Error::other)?;
        self.0.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Puts all of the client's data into `file`, as text.
pub fn fill(
    file: &File,
    wire: &mut Wire,
    copy: &ClientCopy,
    columns: &[Column],
    upload: &Upload,
) -> Outcome {
    let mut binary = copy.is_binary.then(tempfile::tempfile).transpose().map_err(unwritable)?;
    wire.set_patience(Some(PATIENCE))?;
    let spooled = spool(wire, binary.as_ref().unwrap_or(file), upload);
    wire.set_patience(None).and(spooled)?;
    if let Some(binary) = &mut binary {
        binary.rewind().map_err(unwritable)?;
        let mut lines = Counted::buffered(file, upload);
        binary_to_lines(BufReader::new(binary), columns, &mut lines)?;
        return Ok(lines.flush().map_err(unwritable)?);
    }
    cut_end_marker(file).map_err(unwritable)?;
    if is_csv(&copy.options) { Ok(()) } else { Ok(refuse_inner_marker(file)?) }
}

/// Writes what the client sends, up to its end.
fn spool(wire: &mut Wire, file: &File, upload: &Upload) -> Outcome {
    let mut file = Counted::buffered(file, upload);
    loop {
        wire.wait_while(&|has_heard| upload.check(has_heard))?;
        match wire.receive()? {
            Frontend::CopyData(message) => file.write_all(&message.data).map_err(unwritable)?,
            Frontend::CopyDone(_) => return Ok(file.flush().map_err(unwritable)?),
            Frontend::CopyFail(failure) => {
                let message = format!("COPY from stdin failed: {}", failure.message);
                return Err(Error::new(SqlState::CANCELED, message).into());
            }
            // A client sends these before it knows that its statement is a COPY.
            Frontend::Sync(_) | Frontend::Flush(_) => {}
            _ => return Err(Fault::Fatal(violation("unexpected message during COPY"))),
        }
    }
}

/// Takes off a last line of `\.`, which psql sends with data from a script.
fn cut_end_marker(file: &File) -> io::Result<()> {
    let length = file.metadata()?.len();
    // The start of the file counts as the end of a line.
    let mut tail = [b'\n'; 5];
    let read = length.min(5);
    file.read_exact_at(&mut tail[5 - read as usize..], length - read)?;
    let markers: [&[u8]; 3] = [b"\n\\.\r\n", b"\n\\.\n", b"\n\\."];
    let marker = markers.into_iter().find(|marker| tail.ends_with(marker));
    marker.map_or(Ok(()), |marker| file.set_len(length + 1 - marker.len() as u64))
}

/// In the text format a line of `\.` is never a row. PostgreSQL would drop all that follows it.
fn refuse_inner_marker(mut file: &File) -> Result<()> {
    file.rewind().map_err(unwritable)?;
    let (mut data, mut line) = (BufReader::with_capacity(1 << 18, file), Vec::new());
    while (&mut data).take(4).read_until(b'\n', &mut line).map_err(unwritable)? > 0 {
        if matches!(&line[..], b"\\.\n" | b"\\.\r\n") {
            return Err(Error::new(
                SqlState::BAD_FILE_FORMAT,
                "more data follows the end marker of COPY",
            ));
        } else if line.last() != Some(&b'\n') {
            data.skip_until(b'\n').map_err(unwritable)?;
        }
        line.clear();
    }
    Ok(())
}

fn malformed(what: impl std::fmt::Display) -> Error {
    Error::new(SqlState::BAD_FILE_FORMAT, format!("invalid binary COPY data: {what}"))
}

fn take<const N: usize>(data: &mut impl Read) -> Result<[u8; N]> {
    let mut bytes = [0; N];
    data.read_exact(&mut bytes).map(|()| bytes).map_err(|_| malformed("it ends too early"))
}

fn take_bytes(data: &mut impl Read, length: u32, bytes: &mut Vec<u8>) -> Result<()> {
    bytes.clear();
    if length > MAX_FIELD_BYTES {
        return Err(malformed("a field's length is out of range"));
    }
    let count = data.take(length.into()).read_to_end(bytes).map_err(unwritable)?;
    if count == length as usize { Ok(()) } else { Err(malformed("it ends too early")) }
}

/// Turns the binary format into the text format.
fn binary_to_lines(mut data: impl BufRead, columns: &[Column], out: &mut impl Write) -> Result<()> {
    let (dialect, data) = (Dialect::new(&[], columns)?, &mut data);
    let (mut field, mut text, mut line) = (Vec::new(), String::new(), Vec::new());
    // The upper half of the flags is for what a reader must understand.
    if take(data)? != *SIGNATURE || take::<4>(data)?[..2] != [0, 0] {
        return Err(malformed("its header is not recognized"));
    }
    let extension = u32::from_be_bytes(take(data)?);
    take_bytes(data, extension, &mut field)?;
    let mut has_ended = false;
    for row in 1_u64.. {
        if data.fill_buf().map_err(unwritable)?.is_empty() {
            break;
        }
        match i16::from_be_bytes(take(data)?) {
            _ if has_ended => return Err(malformed("more follows its end")),
            -1 => has_ended = true,
            count if count as usize != columns.len() => {
                return Err(malformed(format_args!("row {row} has {count} fields")));
            }
            _ => {}
        }
        line.clear();
        for (index, Column { name, ty, .. }) in columns.iter().enumerate().filter(|_| !has_ended) {
            match u32::from_be_bytes(take(data)?) {
                u32::MAX => dialect.push_null(&mut line),
                length => {
                    take_bytes(data, length, &mut field)?;
                    text.clear();
                    binary::read_into(&field, *ty, &mut text).map_err(|it| {
                        it.with_detail(format!("In row {row}, column \"{name}\"."))
                    })?;
                    dialect
                        .push_field(false, &mut line, |it| it.extend_from_slice(text.as_bytes()));
                }
            }
            line.push(if index + 1 == columns.len() { b'\n' } else { b'\t' });
        }
        out.write_all(&line).map_err(unwritable)?;
    }
    Ok(())
}
