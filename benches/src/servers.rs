//! Servers of PostgreSQL's protocol, each on a loopback port of its own: shardlift's, and that of
//! Debian's package `postgresql`.

use std::io::{BufRead, BufReader};
use std::net::{SocketAddr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStderr, Command, Stdio};

use anyhow::{Context, Result, ensure};
use postgres::{Client, Config, NoTls};
use tempfile::TempDir;

pub const HOST: &str = "127.0.0.1";

const NOBODY: u32 = 65534;

/// How to log in to a server.
#[derive(Clone)]
pub struct Access {
    pub port: u16,
    pub user: String,
    pub password: String,
}

/// `shardlift serve`. Dropping it kills the process.
pub struct Served {
    pub access: Access,
    pub process: Child,
    /// What follows the line with the address.
    pub log: BufReader<ChildStderr>,
}

pub struct Postgres {
    pub access: Access,
    programs: PathBuf,
    folder: TempDir,
}

impl Access {
    fn new(port: u16) -> Self {
        Self { port, user: "shardlift".into(), password: format!("{:x}", rand::random::<u128>()) }
    }

    pub fn config(&self) -> Config {
        let mut config = Config::new();
        config.host(HOST).port(self.port).dbname("postgres");
        config.user(&self.user).password(&self.password);
        config
    }

    pub fn connect(&self) -> Result<Client, postgres::Error> {
        self.config().connect(NoTls)
    }

    pub fn psql(&self) -> Command {
        let mut psql = Command::new("psql");
        psql.args(["-XAtq", "-h", HOST, "-p", &self.port.to_string(), "-d", "postgres"]);
        psql.args(["-U", &self.user]).env("PGPASSWORD", &self.password);
        psql.env("PGCLIENTENCODING", "UTF8");
        psql
    }
}

impl Served {
    pub fn start(binary: &Path, database: &Path, options: &[&str]) -> Result<Self> {
        let (access, mut command) = (Access::new(0), Command::new(binary));
        command.args(["serve", "--listen", &format!("{HOST}:0"), "--db"]).arg(database);
        Self::of(command.args(options).env("SHARDLIFT_PASSWORD", &access.password), access)
    }

    /// Runs `command`, and takes the port from what it prints.
    pub fn of(command: &mut Command, access: Access) -> Result<Self> {
        let mut process = command.stderr(Stdio::piped()).spawn()?;
        let log = BufReader::new(process.stderr.take().context("no pipe")?);
        let (mut served, mut text) = (Self { access, process, log }, String::new());
        let address = loop {
            ensure!(served.log.read_line(&mut text)? > 0, "the server has ended: {text}");
            if let Some((_, rest)) = text.split_once("Listening on ") {
                break rest.split(['"', '\n']).next().unwrap_or_default();
            }
        };
        served.access.port = address.parse::<SocketAddr>()?.port();
        Ok(served)
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

fn is_root() -> bool {
    // SAFETY: the call has no preconditions.
    unsafe { libc::geteuid() == 0 }
}

impl Postgres {
    /// `options` are those of the program `postgres`.
    pub fn start(options: &str) -> Result<Self> {
        let programs = glob::glob("/usr/lib/postgresql/*/bin")?.flatten().last();
        let programs = programs.context("Debian's package postgresql is not installed")?;
        let port = TcpListener::bind((HOST, 0))?.local_addr()?.port();
        let server = Self { access: Access::new(port), programs, folder: TempDir::new()? };
        std::fs::write(server.folder.path().join("password"), &server.access.password)?;
        if is_root() {
            std::os::unix::fs::chown(&server.folder, Some(NOBODY), Some(NOBODY))?;
        }
        let user = ["--username", &server.access.user, "--auth=scram-sha-256", "--pwfile=password"];
        server.run("initdb", &[&user[..], &["--no-sync", "--locale=C", "-E", "UTF8"]].concat())?;
        let options = format!("-h {HOST} -p {port} -k '' -F {options}");
        server.run("pg_ctl", &["start", "-l", "log", "-o", &options]).map(|()| server)
    }

    /// The server refuses to run as root.
    fn run(&self, program: &str, args: &[&str]) -> Result<()> {
        let mut command = Command::new(self.programs.join(program));
        if is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command.current_dir(&self.folder).args(["-D", "data"]).args(args).stdout(Stdio::null());
        ensure!(command.status()?.success(), "PostgreSQL's {program} failed");
        Ok(())
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        _ = self.run("pg_ctl", &["stop", "-m", "immediate"]);
    }
}
