//! What a client sends to the server once it has logged in.

use std::io::{Read, Write};

use shardlift::{Error, SqlState};
use shardlift_bench::servers::Served;
use tempfile::TempDir;

use super::{Findings, damage};
use crate::server::raw::Raw;
use crate::support::{EXECUTABLE, send_signal};

/// The binary forms of -1.50, `{7}` and an interval, each after its length.
const VALUES: &[u8] = b"\0\0\0\x0c\0\x02\0\0\x40\0\0\x02\0\x01\x13\x88\
    \0\0\0\x1c\0\0\0\x01\0\0\0\0\0\0\0\x17\0\0\0\x01\0\0\0\x01\0\0\0\x04\0\0\0\x07\
    \0\0\0\x10\0\0\0\0\0\0\0\x01\0\0\0\x02\0\0\0\x03";

fn messages() -> [(u8, Vec<u8>); 12] {
    [
        (b'Q', b"BEGIN; CREATE TABLE t (a numeric(9, 2), b int[], c interval)\0".into()),
        (b'Q', b"COPY t FROM STDIN BINARY\0".into()),
        (b'd', [b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0\0\x03", VALUES, b"\xff\xff"].concat()),
        (b'c', Vec::new()),
        (
            b'P',
            b"s\0SELECT $1, $2, $3, * FROM t\0\0\x03\0\0\x06\xa4\0\0\x03\xef\0\0\x04\xa2".into(),
        ),
        (b'D', b"Ss\0".into()),
        (b'B', [b"p\0s\0\0\x01\0\x01\0\x03", VALUES, b"\0\x01\0\x01"].concat()),
        (b'D', b"Pp\0".into()),
        (b'E', b"p\0\0\0\0\x01".into()),
        (b'C', b"Pp\0".into()),
        (b'H', Vec::new()),
        (b'S', Vec::new()),
    ]
}

/// Gives the first error, or one of ours if there is any.
fn converse(server: &Served, messages: &[(u8, Vec<u8>)]) -> shardlift::Result<()> {
    let (mut raw, mut bytes) = (Raw::logged_in(&server.access), Vec::new());
    for (kind, body) in messages {
        bytes.extend([&[*kind][..], &(body.len() as u32 + 4).to_be_bytes(), body].concat());
    }
    // The server takes a closed socket for a cancel, so the client ends by saying so.
    raw.0.write_all(&[&bytes[..], b"X\0\0\0\x04"].concat()).unwrap();
    let answers = std::iter::from_fn(|| raw.receive()).filter(|(kind, _)| *kind == b'E');
    let errors: Vec<_> =
        answers.map(|(_, body)| String::from_utf8_lossy(&body).into_owned()).collect();
    match (errors.iter().find(|error| error.contains("\0CXX000")), errors.first()) {
        (Some(bug), _) => Err(Error::internal(bug)),
        (None, Some(error)) => Err(Error::new(SqlState::PROTOCOL_VIOLATION, error)),
        (None, None) => Ok(()),
    }
}

pub fn damaged(findings: &mut Findings) {
    let folder = TempDir::new().unwrap();
    let mut server = Served::start(EXECUTABLE.as_ref(), folder.path(), &[]).unwrap();
    converse(&server, &messages()).unwrap();
    while let Some(mut dice) = findings.next() {
        let (mut messages, any) = (messages(), dice.below(12));
        let at = dice.pick(&[2, 6, any]);
        match dice.below(8) {
            0 => messages.swap(at, dice.below(12)),
            1 => messages[at].0 = dice.pick(b"QPBDECHSdcfFp?"),
            _ => messages[at].1 = damage(&messages[at].1, &mut dice),
        }
        findings.judge("a client's messages", &converse(&server, &messages));
    }
    // A thread that has panicked shows in the exit status.
    send_signal(server.process.id(), libc::SIGTERM);
    let mut log = String::new();
    server.log.read_to_string(&mut log).unwrap();
    assert!(server.process.wait().unwrap().success() && !log.contains("panicked"), "{log}");
}
