//! A client that sends just the bytes that a test gives it.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use shardlift_bench::servers::{Access, HOST};

pub const TLS_REQUEST: [u8; 8] = [0, 0, 0, 8, 4, 210, 22, 47];

pub struct Raw<S = TcpStream>(pub S);

impl Raw {
    pub fn open(access: &Access) -> Self {
        let socket = TcpStream::connect((HOST, access.port)).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        Self(socket)
    }

    pub fn logged_in(access: &Access) -> Self {
        let mut raw = Self::open(access);
        assert!(raw.log_in(access, &[]).ends_with("Z(I)"));
        raw
    }
}

impl<S: Read + Write> Raw<S> {
    pub fn start_up(&mut self, minor_version: u8, parameters: &[&str]) {
        let body = [&[0, 3, 0, minor_version], parameters.join("\0").as_bytes(), b"\0\0"].concat();
        self.0.write_all(&[&(body.len() as u32 + 4).to_be_bytes(), &*body].concat()).unwrap();
    }

    /// Gives the [answers](Self::answers) that follow the right password.
    pub fn log_in(&mut self, access: &Access, parameters: &[&str]) -> String {
        self.start_up(0, &[&["user", &access.user], parameters].concat());
        assert_eq!(self.receive().unwrap().0, b'R');
        let mut scram = ScramSha256::new(access.password.as_bytes(), ChannelBinding::unsupported());
        let length = (scram.message().len() as u32).to_be_bytes();
        self.send(b'p', &[SCRAM_SHA_256.as_bytes(), b"\0", &length, scram.message()].concat());
        scram.update(&self.receive().unwrap().1[4..]).unwrap();
        self.send(b'p', scram.message());
        scram.finish(&self.receive().unwrap().1[4..]).unwrap();
        self.answers()
    }

    pub fn send(&mut self, kind: u8, body: &[u8]) -> &mut Self {
        let length = (body.len() as u32 + 4).to_be_bytes();
        self.0.write_all(&[&[kind], &length[..], body].concat()).unwrap();
        self
    }

    /// Parse, Bind and Execute, without names or parameters.
    pub fn run(&mut self, sql: &str) -> &mut Self {
        self.send(b'P', format!("\0{sql}\0\0\0").as_bytes()).send(b'B', &[0; 8]).send(b'E', &[0; 5])
    }

    pub fn query(&mut self, sql: &str) -> String {
        self.send(b'Q', format!("{sql}\0").as_bytes()).answers()
    }

    pub fn sync(&mut self) -> String {
        self.send(b'S', b"").answers()
    }

    /// `None` once the server has closed the connection.
    pub fn receive(&mut self) -> Option<(u8, Vec<u8>)> {
        let mut header = [0; 5];
        if let Err(error) = self.0.read_exact(&mut header) {
            assert_ne!(error.kind(), std::io::ErrorKind::WouldBlock, "the server is silent");
            return None;
        }
        let mut body = vec![0; u32::from_be_bytes(header[1..].try_into().unwrap()) as usize - 4];
        self.0.read_exact(&mut body).unwrap();
        Some((header[0], body))
    }

    /// The types of the messages up to ReadyForQuery or the end, some with what they say.
    pub fn answers(&mut self) -> String {
        let mut answers = Vec::new();
        while let Some((kind, body)) = self.receive() {
            let (text, kind) = (String::from_utf8_lossy(&body), char::from(kind));
            answers.push(match kind {
                'E' => format!("E({})", &text.split_once("\0C").unwrap().1[..5]),
                'D' => format!("D({})", String::from_utf8_lossy(&body[6..])),
                'C' | 'S' | 'Z' => {
                    format!("{kind}({})", text.trim_end_matches('\0').replace('\0', "="))
                }
                _ => kind.to_string(),
            });
            if kind == 'Z' {
                break;
            }
        }
        answers.join(" ")
    }
}
