//! Messages over one socket, with or without TLS.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use pgwire::error::PgWireError;
use pgwire::messages::response::{ErrorResponse, NoticeResponse};
use pgwire::messages::{DecodeContext, Message, PgWireFrontendMessage, ProtocolVersion};
use rustls::{ServerConfig, ServerConnection};
use shardlift::{Error, SqlState};

/// Of a message from a client that has logged in, and from one that has not.
const MAX_MESSAGE_BYTES: usize = 128 << 20;
const MAX_GREETING_BYTES: usize = 10_000;

/// How much is read at once, and gathered before it is written.
const CHUNK_BYTES: usize = 64 << 10;

/// Why a message was not answered as the client hoped.
pub enum Fault {
    /// The session goes on.
    Failed(Error),
    /// The session ends.
    Fatal(Error),
    /// The connection has ended.
    Gone,
}

pub type Outcome<T = ()> = Result<T, Fault>;

type GoOn<'a> = &'a dyn Fn(bool) -> shardlift::Result<()>;

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<io::Error> for Fault {
    fn from(_: io::Error) -> Self {
        Self::Gone
    }
}

impl From<PgWireError> for Fault {
    fn from(error: PgWireError) -> Self {
        Self::Fatal(violation(format!("invalid message: {error}")))
    }
}

pub fn violation(message: impl Into<String>) -> Error {
    Error::new(SqlState::PROTOCOL_VIOLATION, message)
}

/// Text as PostgreSQL allows it.
pub fn text_of(bytes: &[u8]) -> shardlift::Result<&str> {
    str::from_utf8(bytes).ok().filter(|text| !text.contains('\0')).ok_or_else(|| {
        Error::new(SqlState::INVALID_ENCODING, "invalid byte sequence for encoding \"UTF8\"")
    })
}

pub struct Wire {
    socket: TcpStream,
    tls: Option<Box<ServerConnection>>,
    pub context: DecodeContext,
    pub is_logged_in: bool,
    input: BytesMut,
    chunk: Box<[u8]>,
    /// Whole messages.
    output: Vec<u8>,
}

impl Wire {
    pub fn new(socket: TcpStream) -> Self {
        Self {
            socket,
            tls: None,
            context: DecodeContext::new(ProtocolVersion::PROTOCOL3_0),
            is_logged_in: false,
            input: BytesMut::new(),
            chunk: vec![0; CHUNK_BYTES].into(),
            output: Vec::new(),
        }
    }

    pub fn is_secure(&self) -> bool {
        self.tls.is_some()
    }

    pub fn start_tls(&mut self, config: Arc<ServerConfig>) -> Outcome {
        // Somebody on the way could have put them there, to pass for the client.
        if !self.input.is_empty() {
            return Err(Fault::Fatal(violation("received unencrypted data after a TLS request")));
        }
        self.answer(b'S')?;
        self.tls = Some(Box::new(ServerConnection::new(config).map_err(Error::internal)?));
        Ok(())
    }

    /// The one byte that answers a request for encryption.
    pub fn answer(&mut self, byte: u8) -> Outcome {
        self.output.push(byte);
        self.flush()
    }

    /// The type of the next message, if that has begun to arrive.
    pub fn upcoming(&self) -> Option<u8> {
        self.input.first().copied()
    }

    /// Waits for the next message, and gives its type and its length. The first ones have no type.
    pub fn wait(&mut self) -> Outcome<(u8, usize)> {
        self.wait_while(&|_| Ok(()))
    }

    /// Has a read give up after `patience`, so that [`wait_while`](Self::wait_while) can ask.
    pub fn set_patience(&self, patience: Option<Duration>) -> Outcome {
        Ok(self.socket.set_read_timeout(patience)?)
    }

    /// As [`wait`](Self::wait). After each read, `go_on` is told whether that has brought anything.
    pub fn wait_while(&mut self, go_on: GoOn) -> Outcome<(u8, usize)> {
        let start = usize::from(!self.context.awaiting_frontend_startup);
        self.fill(start + 4, go_on)?;
        let length = self.input[start..start + 4].iter();
        let length = length.fold(0, |length, &byte| length << 8 | usize::from(byte));
        let most = if self.is_logged_in { MAX_MESSAGE_BYTES } else { MAX_GREETING_BYTES };
        if !(4..=most).contains(&length) {
            let message = format!("invalid message length {length}");
            let detail = format!("A message can have {most} bytes.");
            return Err(Fault::Fatal(violation(message).with_detail(detail)));
        }
        self.fill(start + length, go_on)?;
        Ok((if start == 0 { 0 } else { self.input[0] }, start + length))
    }

    pub fn receive(&mut self) -> Outcome<PgWireFrontendMessage> {
        let (kind, length) = self.wait()?;
        // pgwire would put other characters in the place of bytes that are not UTF-8.
        let texts = match kind {
            b'Q' => 1,
            b'P' => 2,
            _ => 0,
        };
        let body = self.input.get(5..length).unwrap_or_default();
        let checked =
            body.split(|&byte| byte == 0).take(texts).try_for_each(|it| text_of(it).map(drop));
        let message = PgWireFrontendMessage::decode(&mut self.input, &self.context)?;
        if length > CHUNK_BYTES {
            self.input = BytesMut::from(&*self.input);
        }
        checked?;
        message.ok_or_else(|| Fault::Fatal(violation("invalid message: it is too short")))
    }

    fn fill(&mut self, length: usize, go_on: GoOn) -> Outcome {
        while self.input.len() < length {
            self.flush()?;
            let read = match &mut self.tls {
                Some(tls) => {
                    rustls::Stream::new(&mut **tls, &mut self.socket).read(&mut self.chunk)
                }
                None => self.socket.read(&mut self.chunk),
            };
            match read.as_ref().map_err(io::Error::kind) {
                Ok(&count) if count > 0 => self.input.extend_from_slice(&self.chunk[..count]),
                Err(io::ErrorKind::Interrupted | io::ErrorKind::WouldBlock) => {}
                _ => return Err(Fault::Gone),
            }
            go_on(read.is_ok())?;
        }
        Ok(())
    }

    pub fn send(&mut self, message: impl Message) -> Outcome {
        let mut bytes = BytesMut::with_capacity(1 + message.message_length());
        message.encode(&mut bytes)?;
        self.output.extend_from_slice(&bytes);
        self.flush_if_full()
    }

    /// Sends a message whose body `write` appends in place, as rows need for their speed.
    #[inline]
    pub fn send_with(&mut self, kind: u8, write: impl FnOnce(&mut Vec<u8>)) -> Outcome {
        let start = self.output.len();
        self.output.extend_from_slice(&[kind, 0, 0, 0, 0]);
        write(&mut self.output);
        let Ok(length) = i32::try_from(self.output.len() - start - 1) else {
            self.output.truncate(start);
            return Err(Error::new(SqlState::LIMIT_EXCEEDED, "a row is longer than 2 GB").into());
        };
        self.output[start + 1..start + 5].copy_from_slice(&length.to_be_bytes());
        self.flush_if_full()
    }

    /// The error's position must count characters.
    pub fn report(&mut self, severity: &str, error: &Error) -> Outcome {
        let position = error.position().map(|position| (position + 1).to_string());
        let mut fields = fields(severity, error.code().as_str(), error.message());
        let optional = [(b'D', error.detail()), (b'H', error.hint()), (b'P', position.as_deref())];
        fields.extend(optional.into_iter().filter_map(|(kind, text)| Some(field(kind, text?))));
        self.send(ErrorResponse::new(fields))
    }

    pub fn notify(&mut self, message: &str) -> Outcome {
        self.send(NoticeResponse::new(fields("NOTICE", "00000", message)))
    }

    #[inline]
    fn flush_if_full(&mut self) -> Outcome {
        if self.output.len() >= CHUNK_BYTES { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> Outcome {
        match &mut self.tls {
            _ if self.output.is_empty() => return Ok(()),
            Some(tls) => {
                let mut stream = rustls::Stream::new(&mut **tls, &mut self.socket);
                stream.write_all(&self.output).and_then(|()| stream.flush())?;
            }
            None => self.socket.write_all(&self.output)?,
        }
        self.output.clear();
        self.output.shrink_to(2 * CHUNK_BYTES);
        Ok(())
    }

    pub fn close(mut self) {
        // A client that has gone needs no farewell.
        _ = self.flush();
        if let Some(tls) = &mut self.tls {
            tls.send_close_notify();
            _ = tls.write_tls(&mut self.socket);
        }
    }
}

fn fields(severity: &str, code: &str, message: &str) -> Vec<(u8, String)> {
    let texts = [(b'S', severity), (b'V', severity), (b'C', code), (b'M', message)];
    texts.map(|(kind, text)| field(kind, text)).into()
}

fn field(kind: u8, text: &str) -> (u8, String) {
    (kind, terminable(text))
}

/// Text for a place where a zero byte ends it. What came from a file may hold one.
pub fn terminable(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}
