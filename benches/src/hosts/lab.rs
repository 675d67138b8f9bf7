//! Network namespaces that stand for separate hosts, joined by a bridge in one more. Nothing
//! outside them is touched. It needs root, `ip` and `nft`.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

const HUB: &str = "hub";

/// Dropping it removes the namespaces.
pub struct Lab {
    prefix: String,
    addresses: BTreeMap<String, String>,
}

fn run(command: &mut Command) -> Result<()> {
    let output = command.output().with_context(|| format!("could not run {command:?}"))?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

impl Lab {
    /// Each host drops `loss` percent of the packets that come in, which have at most 1,500 bytes.
    pub fn new(hosts: &[String], loss: u32) -> Result<Self> {
        let addresses =
            hosts.iter().zip(1..).map(|(host, n)| (host.clone(), format!("10.77.0.{n}")));
        let prefix = format!("shardlift-{:08x}", rand::random::<u32>());
        let lab = Self { prefix, addresses: addresses.collect() };
        run(Command::new("ip").args(["netns", "add", &lab.namespace(HUB)]))?;
        lab.ip(HUB, "link add name bridge0 up type bridge")?;
        for (number, (host, address)) in lab.addresses.iter().enumerate() {
            let namespace = lab.namespace(host);
            run(Command::new("ip").args(["netns", "add", &namespace]))?;
            // Otherwise a batch of packets would cross, and be dropped, as one.
            let link = "mtu 1500 gso_max_segs 1";
            let peer = format!("peer name eth0 {link} netns {namespace}");
            lab.ip(HUB, &format!("link add name port{number} {link} type veth {peer}"))?;
            lab.ip(HUB, &format!("link set dev port{number} master bridge0 up"))?;
            lab.ip(host, &format!("address add {address}/24 dev eth0"))?;
            lab.ip(host, "link set dev eth0 up")?;
            lab.ip(host, "link set dev lo up")?;
            let chain =
                |name| format!("add chain ip lab {name} {{ type filter hook input priority 0; }}");
            lab.nft(host, &format!("add table ip lab; {}; {}", chain("loss"), chain("cuts")))?;
            if loss > 0 {
                let rule = format!("iifname eth0 numgen random mod 100 < {loss} drop");
                lab.nft(host, &format!("add rule ip lab loss {rule}"))?;
            }
        }
        Ok(lab)
    }

    pub fn address(&self, host: &str) -> &str {
        &self.addresses[host]
    }

    pub fn namespace(&self, host: &str) -> String {
        format!("{}-{host}", self.prefix)
    }

    /// The program takes the place of `ip`, so the process is its own.
    pub fn command(&self, host: &str, program: &Path) -> Command {
        let mut command = Command::new("ip");
        command.args(["netns", "exec", &self.namespace(host)]).arg(program);
        command
    }

    /// Drops all packets between two hosts.
    pub fn cut(&self, one: &str, other: &str) -> Result<()> {
        [(one, other), (other, one)].into_iter().try_for_each(|(host, from)| {
            self.nft(
                host,
                &format!("add rule ip lab cuts iifname eth0 ip saddr {} drop", self.address(from)),
            )
        })
    }

    pub fn isolate(&self, host: &str) -> Result<()> {
        self.addresses.keys().try_for_each(|other| self.cut(host, other))
    }

    pub fn heal(&self) -> Result<()> {
        self.addresses.keys().try_for_each(|host| self.nft(host, "flush chain ip lab cuts"))
    }

    fn ip(&self, host: &str, arguments: &str) -> Result<()> {
        run(Command::new("ip").args(["-n", &self.namespace(host)]).args(arguments.split(' ')))
    }

    fn nft(&self, host: &str, commands: &str) -> Result<()> {
        run(self.command(host, "nft".as_ref()).arg(commands))
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        for host in self.addresses.keys().map(String::as_str).chain([HUB]) {
            _ = run(Command::new("ip").args(["netns", "delete", &self.namespace(host)]));
        }
    }
}

/// Runs `work` on a thread in `namespace`, if there is one. Its sockets stay there.
pub fn within<T: Send>(
    namespace: Option<&str>,
    work: impl FnOnce() -> Result<T> + Send,
) -> Result<T> {
    let Some(namespace) = namespace else { return work() };
    let file = File::open(Path::new("/run/netns").join(namespace))?;
    let enter = || {
        // SAFETY: the call touches no memory, and moves only this thread.
        let failed = unsafe { libc::setns(file.as_raw_fd(), libc::CLONE_NEWNET) } != 0;
        ensure!(!failed, "could not enter {namespace}: {}", std::io::Error::last_os_error());
        work()
    };
    std::thread::scope(|scope| scope.spawn(enter).join()).ok().context("a thread has panicked")?
}
