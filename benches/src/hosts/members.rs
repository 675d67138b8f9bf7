//! The processes of a configured cluster, started as an operator would.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream, UdpSocket};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Output};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use postgres::{Client, Config, NoTls};
use tempfile::TempDir;

use super::lab::{Lab, within};

pub const COORDINATORS: [&str; 2] = ["coordinator", "standby"];

const PATIENCE: Duration = Duration::from_secs(60);

/// Dropping it kills the processes.
pub struct Members {
    binary: PathBuf,
    /// Of every process.
    pub options: Vec<String>,
    /// One that is this cluster's alone, so that a port stays free while its member is down.
    loopback: Ipv4Addr,
    addresses: BTreeMap<String, String>,
    processes: BTreeMap<String, Child>,
    pub lab: Option<Lab>,
    pub folder: TempDir,
}

/// How to log in to a coordinator.
#[derive(Clone, PartialEq)]
pub struct Door {
    address: SocketAddr,
    password: String,
    namespace: Option<String>,
}

impl Door {
    pub fn connect(&self) -> Result<Client> {
        self.connect_as("shardlift", &self.password)
    }

    pub fn connect_as(&self, user: &str, password: &str) -> Result<Client> {
        let mut config = Config::new();
        config.hostaddr(self.address.ip()).port(self.address.port());
        config.user(user).password(password);
        within(self.namespace.as_deref(), || Ok(config.connect(NoTls)?))
    }
}

/// One of the 16 million that Linux gives this machine.
pub fn private_loopback() -> Ipv4Addr {
    let [a, b, c] = [(); 3].map(|()| rand::random_range(1..255));
    Ipv4Addr::new(127, a, b, c)
}

impl Members {
    /// Runs `shardlift init` for a coordinator and these others. With a `loss` in percent, each
    /// member has a network namespace of its own.
    pub fn init(binary: &Path, others: &[&str], loss: Option<u32>) -> Result<Self> {
        let names = Vec::from_iter([COORDINATORS[0]].iter().chain(others).map(|it| it.to_string()));
        let mut members = Self {
            binary: binary.to_owned(),
            options: Vec::new(),
            loopback: private_loopback(),
            addresses: BTreeMap::new(),
            processes: BTreeMap::new(),
            lab: loss.map(|loss| Lab::new(&names, loss)).transpose()?,
            folder: TempDir::new()?,
        };
        members.add(&names).map(|()| members)
    }

    /// Makes the folders of further members.
    pub fn add(&mut self, names: &[String]) -> Result<()> {
        let (mut init, mut taken) = (Command::new(&self.binary), Vec::new());
        init.arg("init").arg(self.folder.path());
        for name in names {
            let address = match &self.lab {
                Some(lab) => format!("{}:7400", lab.address(name)),
                None => {
                    taken.push_mut(UdpSocket::bind((self.loopback, 0))?).local_addr()?.to_string()
                }
            };
            match COORDINATORS.contains(&name.as_str()) {
                true => init.arg(format!("--{name}={address}")),
                false => init.arg(format!("--node={name}={address}")),
            };
            self.addresses.insert(name.clone(), address);
        }
        let Output { status, stderr, .. } = init.output()?;
        ensure!(status.success(), "{}", String::from_utf8_lossy(&stderr));
        Ok(())
    }

    /// The one that the other members use.
    pub fn address(&self, name: &str) -> &str {
        &self.addresses[name]
    }

    /// Within the member's folder.
    pub fn path(&self, name: &str, rest: &str) -> PathBuf {
        self.folder.path().join(name).join(rest)
    }

    fn command(&self, name: &str, verb: &str) -> Command {
        let lab = self.lab.as_ref().map(|lab| lab.command(name, &self.binary));
        let mut command = lab.unwrap_or_else(|| Command::new(&self.binary));
        command.args([verb, "--config"]).arg(self.path(name, "config.toml"));
        command.env_remove("SHARDLIFT_PASSWORD");
        command
    }

    /// Does not wait for it. Its log begins anew.
    pub fn start(&mut self, name: &str) -> Result<()> {
        let is_node = !COORDINATORS.contains(&name);
        let mut command = self.command(name, if is_node { "node" } else { "serve" });
        let any_port = format!("{}:0", self.loopback);
        if !is_node {
            command.args(["--listen", &any_port]);
        }
        command.args(["--http", &any_port]).args(&self.options);
        self.kill(name)?;
        let child = command.stderr(File::create(self.path(name, "log"))?).spawn()?;
        self.processes.insert(name.to_owned(), child);
        Ok(())
    }

    /// Also waits until the first coordinator takes clients.
    pub fn start_all(&mut self) -> Result<Door> {
        self.addresses.clone().keys().rev().try_for_each(|name| self.start(name))?;
        self.door(COORDINATORS[0])
    }

    pub fn promote(&self, name: &str) -> Result<()> {
        let Output { status, stderr, .. } = self.command(name, "promote").output()?;
        ensure!(status.success(), "{}", String::from_utf8_lossy(&stderr));
        Ok(())
    }

    pub fn signal(&self, name: &str, signal: libc::c_int) -> Result<()> {
        let id = self.processes.get(name).context("it does not run")?.id();
        // SAFETY: `kill` touches no memory, and the id is that of our own child, which is not reaped.
        ensure!(unsafe { libc::kill(id as libc::pid_t, signal) } == 0, "could not signal {name}");
        Ok(())
    }

    pub fn kill(&mut self, name: &str) -> Result<()> {
        if let Some(mut child) = self.processes.remove(name) {
            child.kill().and_then(|()| child.wait())?;
        }
        Ok(())
    }

    /// Waits for a process to end by itself.
    pub fn end_of(&mut self, name: &str) -> Result<ExitStatus> {
        let child = self.processes.get_mut(name).context("it does not run")?;
        let status = eventually(&format!("the end of {name}"), || Ok(child.try_wait()?))?;
        self.processes.remove(name);
        Ok(status)
    }

    pub fn log(&self, name: &str) -> String {
        fs::read_to_string(self.path(name, "log")).unwrap_or_default()
    }

    /// Waits for `words` in a member's log, and gives what follows them in their message.
    pub fn await_log(&self, name: &str, words: &str) -> Result<String> {
        let find = || {
            let log = self.log(name);
            Ok(log
                .split_once(words)
                .and_then(|(_, rest)| Some(rest.split_once(['"', '\n'])?.0.to_owned())))
        };
        eventually(&format!("{words:?} from {name}"), find).with_context(|| self.log(name))
    }

    /// Waits until the member takes clients.
    pub fn door(&self, name: &str) -> Result<Door> {
        Ok(Door {
            address: self.await_log(name, "Listening on ")?.parse()?,
            password: fs::read_to_string(self.path(name, "password"))?.trim().to_owned(),
            namespace: self.namespace(name),
        })
    }

    /// The value of one of a member's metrics.
    pub fn metric(&self, name: &str, metric: &str) -> Result<f64> {
        let address: SocketAddr = self.await_log(name, "are at http://")?.parse()?;
        let mut socket =
            within(self.namespace(name).as_deref(), || Ok(TcpStream::connect(address)?))?;
        let mut text = String::new();
        socket.write_all(b"GET /metrics HTTP/1.0\r\n\r\n")?;
        socket.read_to_string(&mut text)?;
        let value =
            text.lines().find_map(|line| line.strip_prefix(&format!("shardlift_{metric} ")));
        Ok(value.with_context(|| format!("there is no {metric}"))?.parse()?)
    }

    fn namespace(&self, name: &str) -> Option<String> {
        self.lab.as_ref().map(|lab| lab.namespace(name))
    }
}

impl Drop for Members {
    fn drop(&mut self) {
        for name in self.addresses.clone().keys() {
            _ = self.kill(name);
            if std::thread::panicking() {
                let log = self.log(name);
                let lines: Vec<_> = log.lines().collect();
                eprintln!(
                    "The log of {name} ends:\n{}",
                    lines[lines.len().saturating_sub(25)..].join("\n")
                );
            }
        }
    }
}

/// Asks until there is an answer, for a minute at most.
pub fn eventually<T>(what: &str, mut ask: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let start = Instant::now();
    while start.elapsed() < PATIENCE {
        match ask()? {
            Some(answer) => return Ok(answer),
            None => std::thread::sleep(Duration::from_millis(25)),
        }
    }
    bail!("waited in vain for {what}")
}
