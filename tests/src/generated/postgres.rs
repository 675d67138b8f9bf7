//! A PostgreSQL server of the test's own, on loopback, and one `psql` session with it.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use shardlift_bench::servers;

use super::{Engine, Outcome};

/// No generated text holds the separator of cells, or starts like the end of an answer.
const SEPARATOR: &str = "\u{1}";
const END: &str = "!end ";

pub struct Postgres {
    psql: Child,
    answers: BufReader<ChildStdout>,
    _server: servers::Postgres,
}

impl Postgres {
    pub fn start() -> Self {
        let options = "-c jit=off -c statement_timeout=3s -c log_min_messages=fatal";
        let server = servers::Postgres::start(options).unwrap();
        let mut psql = server.access.psql();
        psql.args(["-F", SEPARATOR, "-P", "null=NULL"]);
        let mut psql = psql
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        Self { answers: BufReader::new(psql.stdout.take().unwrap()), psql, _server: server }
    }
}

impl Engine for Postgres {
    fn run(&mut self, sql: &str, _: &str) -> Outcome {
        let script = format!("{sql};\n\\echo {END}:SQLSTATE :LAST_ERROR_MESSAGE\n");
        self.psql.stdin.as_mut().unwrap().write_all(script.as_bytes()).unwrap();
        let mut rows = Vec::new();
        for line in (&mut self.answers).lines().map(Result::unwrap) {
            match line.strip_prefix(END) {
                Some(status) if status.starts_with("00000") => return Ok(rows),
                Some(status) => return Err(status.into()),
                None => rows.push(line.split(SEPARATOR).map(String::from).collect()),
            }
        }
        panic!("psql ended in {sql}")
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        drop(self.psql.stdin.take());
        _ = self.psql.wait();
    }
}
