//! A PostgreSQL server of the test's own, on loopback, and one `psql` session with it.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};

use tempfile::TempDir;

use super::{Engine, Outcome};

const NOBODY: u32 = 65534;
/// No generated text holds the separator of cells, or starts like the end of an answer.
const SEPARATOR: &str = "\u{1}";
const END: &str = "!end ";

struct Server {
    programs: PathBuf,
    folder: TempDir,
}

pub struct Postgres {
    psql: Child,
    answers: BufReader<ChildStdout>,
    _server: Server,
}

fn is_root() -> bool {
    // SAFETY: the call has no preconditions.
    unsafe { libc::geteuid() == 0 }
}

impl Server {
    /// The server refuses to run as root.
    fn run(&self, program: &str, args: &[&str]) -> bool {
        let mut command = Command::new(self.programs.join(program));
        if is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command.current_dir(&self.folder).args(["-D", "data"]).args(args).stdout(Stdio::null());
        command.status().is_ok_and(|status| status.success())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.run("pg_ctl", &["stop", "-m", "immediate"]);
    }
}

impl Postgres {
    pub fn start() -> Self {
        let programs = glob::glob("/usr/lib/postgresql/*/bin").unwrap().flatten().last();
        let programs = programs.expect("Debian's package postgresql is installed");
        let server = Server { programs, folder: TempDir::new().unwrap() };
        let password =
            std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), 0).to_string();
        std::fs::write(server.folder.path().join("password"), &password).unwrap();
        if is_root() {
            std::os::unix::fs::chown(&server.folder, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let args = [
            "--no-sync",
            "--locale=C",
            "--encoding=UTF8",
            "--username=test",
            "--auth=scram-sha-256",
            "--pwfile=password",
        ];
        assert!(server.run("initdb", &args));
        let port =
            TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
        let options = format!(
            "-h 127.0.0.1 -p {port} -k '' -F -c jit=off -c statement_timeout=3s -c log_min_messages=fatal"
        );
        assert!(server.run("pg_ctl", &["start", "-l", "log", "-o", &options]));

        let mut psql = Command::new(server.programs.join("psql"));
        psql.args([
            "-XAtq",
            "-F",
            SEPARATOR,
            "-P",
            "null=NULL",
            "-h",
            "127.0.0.1",
            "-p",
            &port,
            "postgres",
            "test",
        ]);
        psql.env("PGPASSWORD", password).env("PGCLIENTENCODING", "UTF8");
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
