//! COPY to and from the client.

mod lines;
mod receive;

use pgwire::messages::copy::{CopyDone, CopyInResponse, CopyOutResponse};
use shardlift::{Argument, ClientCopy, Error, SqlState};
use tempfile::NamedTempFile;

use self::lines::Dialect;
use crate::cells::{self, Format};
use crate::session::Session;
use crate::wire::{Fault, Outcome};

/// The binary format starts with this, four bytes of flags, and the length of an extension.
const SIGNATURE: &[u8; 11] = b"PGCOPY\n\xff\r\n\0";

impl Session<'_> {
    /// Gives the command tag.
    pub fn copy(
        &mut self,
        sql: &str,
        copy: &ClientCopy,
        arguments: Vec<Argument>,
    ) -> Outcome<String> {
        let format = if copy.is_binary { Format::Binary } else { Format::Text };
        match copy.is_import {
            true => self.copy_in(sql, copy, format),
            false => Ok(format!("COPY {}", self.copy_out(copy, format, arguments)?)),
        }
    }

    /// Each row is a message of its own, as clients expect.
    fn copy_out(
        &mut self,
        copy: &ClientCopy,
        format: Format,
        arguments: Vec<Argument>,
    ) -> Outcome<usize> {
        let shardlift::Response::Rows(mut rows) =
            self.connection.execute_with(&copy.query, arguments)?
        else {
            return Err(Error::internal("a query has given no rows").into());
        };
        let dialect = Dialect::new(&copy.options, rows.columns())?;
        let formats = vec![format; rows.columns().len()];
        self.notify(rows.notices())?;
        let codes = vec![format as i16; formats.len()];
        self.wire.send(CopyOutResponse::new(format as i8, codes.len() as i16, codes))?;
        let count = if format == Format::Binary {
            // It shares a message with the first row.
            let mut header = [&SIGNATURE[..], &[0; 8]].concat();
            let count = self.stream(&mut rows, usize::MAX, |wire, columns, row| {
                wire.send_with(b'd', |out| {
                    out.append(&mut header);
                    cells::push_row(columns, &formats, row, out);
                })
            })?;
            header.extend((-1_i16).to_be_bytes());
            self.wire.send_with(b'd', |out| out.append(&mut header)).map(|()| count)?
        } else {
            if dialect.has_header {
                self.wire.send_with(b'd', |out| dialect.push_header(rows.columns(), out))?;
            }
            self.stream(&mut rows, usize::MAX, |wire, columns, row| {
                wire.send_with(b'd', |out| dialect.push_row(columns, row, out))
            })?
        };
        self.wire.send(CopyDone::new()).map(|()| count)
    }

    /// The data goes to a private file, which the engine then loads on all its workers.
    fn copy_in(&mut self, sql: &str, copy: &ClientCopy, format: Format) -> Outcome<String> {
        let columns = self.connection.import_columns(copy)?;
        let (file, mut ending) = (NamedTempFile::new().map_err(unwritable)?, None);
        let codes = vec![format as i16; columns.len()];
        self.wire.send(CopyInResponse::new(format as i8, codes.len() as i16, codes))?;
        let done = self.connection.import(sql, file.path(), |upload| {
            let filled = receive::fill(file.as_file(), self.wire, copy, &columns, upload);
            filled.map_err(|fault| match fault {
                Fault::Failed(error) => error,
                other => {
                    ending = Some(other);
                    Error::new(SqlState::CONNECTION_FAILURE, "the connection ended during COPY")
                }
            })
        });
        let done = done.map_err(|error| ending.unwrap_or(error.into()))?;
        self.conclude(done)
    }
}

fn unwritable(cause: std::io::Error) -> Error {
    cause.downcast().unwrap_or_else(|cause| {
        let is_full = cause.kind() == std::io::ErrorKind::StorageFull;
        let code = if is_full { SqlState::DISK_FULL } else { SqlState::IO_ERROR };
        Error::new(code, format!("could not keep the data of COPY in a temporary file: {cause}"))
    })
}
