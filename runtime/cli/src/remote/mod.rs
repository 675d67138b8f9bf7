//! Runs statements on a server, through pgwire's client. Values arrive in their text forms.

mod address;

use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow_array::builder::StringBuilder;
use futures_util::{FutureExt, SinkExt, StreamExt};
use pgwire::api::client::auth::DefaultStartupHandler;
use pgwire::error::{ErrorInfo, PgWireClientError};
use pgwire::messages::copy::CopyFail;
use pgwire::messages::data::{DataRow, FieldDescription};
use pgwire::messages::response::TransactionStatus as Status;
use pgwire::messages::simplequery::Query;
use pgwire::messages::terminate::Terminate;
use pgwire::messages::{PgWireBackendMessage as Reply, PgWireFrontendMessage as Request};
use pgwire::tokio::client::PgWireClient;
use shardlift::{Column, DataType, Error, Result, SqlState, TransactionStatus};
use tokio::runtime::{Builder, Runtime};
use tokio::time::timeout;

pub use self::address::Address;
use crate::backend::Audience;
use crate::monitor::{Monitor, TICK};
use crate::output::{Batch, Failure};

/// How long a server may take to let us in, or to end a statement that we have cancelled.
const PATIENCE: Duration = Duration::from_secs(15);

/// The rows that are printed at once take about so much.
const BATCH_BYTES: usize = 64 << 10;

pub struct Remote {
    /// `None` once the connection is lost. A new one would not have the session's transaction.
    client: Option<PgWireClient>,
    runtime: Runtime,
    monitor: Monitor,
    status: TransactionStatus,
}

/// One statement's conversation.
struct Exchange<'a> {
    remote: &'a mut Remote,
    sql: &'a str,
    notices: Vec<String>,
    tag: Option<String>,
    /// The first one. It is given when the server is ready again.
    error: Option<Error>,
    /// When the server was last asked to cancel it.
    cancelled: Option<Instant>,
    is_over: bool,
}

enum Part {
    Columns(Vec<Column>),
    Row(DataRow),
}

impl Address {
    pub fn connect(&self, start_monitor: impl FnOnce() -> Result<Monitor>) -> Result<Remote> {
        let failed = |cause: &dyn Display| {
            let message = format!("could not connect to {}:{}: {cause}", self.host, self.port);
            Error::new(SqlState::UNABLE_TO_CONNECT, message)
        };
        let prepare = || {
            let runtime = Builder::new_current_thread().enable_all().build()?;
            std::io::Result::Ok((runtime, self.tls()?, Arc::new(self.config()?)))
        };
        let (runtime, tls, config) = prepare().map_err(|error| failed(&error))?;
        let login = PgWireClient::connect(config, DefaultStartupHandler::new(), tls);
        let client = match runtime.block_on(async { timeout(PATIENCE, login).await }) {
            Ok(Ok(client)) => Some(client),
            Ok(Err(PgWireClientError::RemoteError(info))) => return Err(error_of(*info, "")),
            Ok(Err(error)) if error.to_string().contains("certificate") => {
                let hint = "The URL's sslrootcert names a file of certificates to trust.";
                return Err(failed(&error).with_hint(hint));
            }
            Ok(Err(error)) => return Err(failed(&error)),
            Err(_) => return Err(failed(&"the server does not answer")),
        };
        Ok(Remote { client, runtime, monitor: start_monitor()?, status: TransactionStatus::Idle })
    }
}

impl Remote {
    pub fn monitor(&self) -> &Monitor {
        &self.monitor
    }

    pub fn transaction_status(&self) -> TransactionStatus {
        self.status
    }

    pub fn is_lost(&self) -> bool {
        self.client.is_none()
    }

    pub fn execute(&mut self, sql: &str, audience: &mut dyn Audience) -> Result<(), Failure> {
        // The protocol would end the statement there.
        if let Some(position) = sql.find('\0') {
            let message = "invalid byte sequence for encoding \"UTF8\": 0x00";
            return Err(Error::new(SqlState::INVALID_ENCODING, message).at(position).into());
        }
        let mut exchange = Exchange {
            remote: self,
            sql,
            notices: Vec::new(),
            tag: None,
            error: None,
            cancelled: None,
            is_over: false,
        };
        exchange.send(Request::Query(Query::new(sql.to_owned())));
        let first = exchange.next_part();
        exchange.notices.drain(..).for_each(|notice| audience.notice(&notice));
        let outcome = match first {
            Some(Part::Columns(columns)) => {
                let mut batches = std::iter::from_fn(|| exchange.next_batch(columns.len()));
                audience.rows(&columns, &mut batches)
            }
            _ => match (exchange.error.take(), &exchange.tag) {
                (Some(error), _) => Err(error.into()),
                (None, tag) => audience.status(tag.as_deref().unwrap_or_default()),
            },
        };
        exchange.discard_rest();
        exchange.notices.iter().for_each(|notice| audience.notice(notice));
        outcome
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        if let Some(client) = &mut self.client {
            let farewell = client.send(Request::Terminate(Terminate::new()));
            _ = self.runtime.block_on(async { timeout(TICK, farewell).await });
        }
    }
}

impl Exchange<'_> {
    fn lose(&mut self, cause: impl Display) {
        let message = format!("the connection to the server is lost: {cause}");
        self.error.get_or_insert(Error::new(SqlState::CONNECTION_FAILURE, message));
        (self.remote.client, self.is_over) = (None, true);
    }

    fn send(&mut self, request: Request) {
        let Remote { client: Some(client), runtime, .. } = self.remote else {
            return self.lose("it was closed earlier");
        };
        if let Err(error) = runtime.block_on(client.send(request)) {
            self.lose(error);
        }
    }

    fn heed_interrupt(&mut self) {
        if !self.is_over && self.remote.monitor.is_interrupted() {
            self.cancel();
        }
    }

    /// Asks again each second, because a request that overtakes its statement does nothing.
    fn cancel(&mut self) {
        let Remote { client: Some(client), runtime, .. } = self.remote else { return };
        if self.cancelled.is_none_or(|last| last.elapsed().as_secs() >= 1) {
            _ = runtime.block_on(async { timeout(PATIENCE, client.cancel()).await });
            self.cancelled = Some(Instant::now());
        }
    }

    fn receive(&mut self) -> Option<Reply> {
        let mut silence = Duration::ZERO;
        loop {
            self.heed_interrupt();
            let client = self.remote.client.as_mut().filter(|_| !self.is_over)?;
            let runtime = &self.remote.runtime;
            // Most rows are in the buffer already, and need no timer.
            let next = client.next().now_or_never();
            let wait = || runtime.block_on(async { timeout(TICK, client.next()).await.ok() });
            match next.or_else(wait) {
                Some(Some(Ok(reply))) => return Some(reply),
                Some(Some(Err(error))) => self.lose(error),
                Some(None) => self.lose("the server closed it"),
                None if silence > PATIENCE => self.lose("it did not cancel the statement"),
                None if self.cancelled.is_some() => silence += TICK,
                None => {}
            }
        }
    }

    /// `None` when the server is ready for the next statement, or lost.
    fn next_part(&mut self) -> Option<Part> {
        loop {
            match self.receive()? {
                Reply::DataRow(row) => return Some(Part::Row(row)),
                Reply::RowDescription(it) => {
                    return Some(Part::Columns(it.fields.into_iter().map(column_of).collect()));
                }
                Reply::CommandComplete(complete) => self.tag = Some(complete.tag),
                Reply::NoticeResponse(notice) => {
                    let texts = notice.fields.into_iter().filter(|(field, _)| *field == b'M');
                    self.notices.extend(texts.map(|(_, text)| text));
                }
                Reply::ErrorResponse(error) => {
                    self.error.get_or_insert(error_of(error.into(), self.sql));
                }
                Reply::CopyInResponse(_) => {
                    self.error.get_or_insert(Error::unsupported("COPY FROM STDIN in this client"));
                    self.send(Request::CopyFail(CopyFail::new("not supported".to_owned())));
                }
                Reply::CopyOutResponse(_) => {
                    self.error.get_or_insert(Error::unsupported("COPY TO STDOUT in this client"));
                }
                Reply::ReadyForQuery(ready) => {
                    self.is_over = true;
                    self.remote.status = match ready.status {
                        Status::Idle => TransactionStatus::Idle,
                        Status::Transaction => TransactionStatus::InBlock,
                        Status::Error => TransactionStatus::Failed,
                    };
                }
                _ => {}
            }
        }
    }

    fn next_batch(&mut self, columns: usize) -> Option<Result<Batch>> {
        let mut builders: Vec<_> = (0..columns).map(|_| StringBuilder::new()).collect();
        let (mut rows, mut bytes) = (0, 0);
        while bytes < BATCH_BYTES
            && let Some(part) = self.next_part()
        {
            match part {
                Part::Row(row) if append(&row.data, &mut builders).is_some() => {
                    (rows, bytes) = (rows + 1, bytes + 1 + row.data.len());
                }
                _ => self.lose("it sent a malformed row"),
            }
        }
        if rows == 0 {
            return self.error.take().map(Err);
        }
        Some(Ok(Batch::Text(builders.iter_mut().map(StringBuilder::finish).collect(), rows)))
    }

    /// Reads past the rows that nobody wants. Cancelling them would fail an open transaction.
    fn discard_rest(&mut self) {
        if !self.is_over && self.remote.status == TransactionStatus::Idle {
            self.cancel();
        }
        while self.next_part().is_some() {}
    }
}

/// Each cell is its length and its bytes, and a negative length is a NULL.
fn append(mut row: &[u8], builders: &mut [StringBuilder]) -> Option<()> {
    for builder in builders {
        let (length, rest) = row.split_first_chunk()?;
        let length = usize::try_from(i32::from_be_bytes(*length)).ok();
        let (cell, rest) = rest.split_at_checked(length.unwrap_or(0))?;
        builder.append_option(length.and(Some(str::from_utf8(cell).ok()?)));
        row = rest;
    }
    row.is_empty().then_some(())
}

fn column_of(field: FieldDescription) -> Column {
    let ty = DataType::of_oid(field.type_id, field.type_modifier);
    Column::new(field.name, ty.unwrap_or(DataType::Text))
}

/// The protocol counts a position in characters, from 1.
fn error_of(info: ErrorInfo, sql: &str) -> Error {
    let mut error =
        Error::new(SqlState::parse(&info.code).unwrap_or(SqlState::INTERNAL), info.message);
    error = info.detail.into_iter().fold(error, Error::with_detail);
    error = info.hint.into_iter().fold(error, Error::with_hint);
    let characters = info.position.and_then(|it| it.parse::<usize>().ok()?.checked_sub(1));
    let offset = characters.map(|count| sql.char_indices().nth(count).map_or(sql.len(), |it| it.0));
    offset.into_iter().fold(error, Error::at)
}
