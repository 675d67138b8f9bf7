//! Data nodes as child processes, on loopback.
//!
//! Parent and child talk through the child's standard input and output. The parent sends a
//! certificate, resources and where the segments are, and the child answers with its address. Then
//! both pipes stay open and silent, so each side sees the other end. From there on they are a
//! cluster like any other.

use std::convert::Infallible;
use std::ffi::OsString;
use std::io::{self, Read};
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::path::Path;
use std::process::{self, Child, ChildStdout, Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use serde::Serialize;
use shardlift_net::{Authority, Identity, Network, Role, Watched, codec};
use shardlift_node::{Cluster, Node, PROTOCOL_VERSION};
use shardlift_storage::{Home, Layout, Member};

use crate::options::Resources;
use crate::wait::Deadline;
use crate::{Error, Result, SqlState};

/// The last argument of a child.
const ARGUMENT: &str = "--shardlift-local-node";

const COORDINATOR: &str = "coordinator";

/// How long a child may take to answer.
const PATIENCE: Duration = Duration::from_secs(30);

/// Dropping it ends the children.
pub(crate) struct LocalNodes {
    children: Children,
    _network: Network,
}

#[derive(Default)]
struct Children(Vec<(String, Child)>);

impl LocalNodes {
    /// Also gives the cluster that they make with this process.
    pub fn start(
        count: usize,
        (program, arguments): (&Path, &[OsString]),
        resources: Resources,
        home: &Home,
    ) -> Result<(Self, Cluster)> {
        let executor = resources.executor(home)?;
        let start = || {
            if is_child() {
                return Err(io::Error::other("its main does not call serve_if_local_node"));
            }
            let (authority, mut command) = (Authority::generate()?, Command::new(program));
            let mut children =
                Children::spawn(count, command.args(arguments), &authority, resources, home)?;
            let network = network(&authority.issue(COORDINATOR, Role::Coordinator)?, resources)?;
            let (addresses, outputs) = children.introductions()?;
            let member =
                |name: &str, at: SocketAddr| Member { name: name.into(), address: at.to_string() };
            let nodes = children.0.iter().zip(addresses).map(|((name, _), at)| member(name, at));
            let nodes: Vec<_> = nodes.collect();
            let layout =
                Layout::new(member(COORDINATOR, network.address()?), None, nodes.clone(), 1);

            let cluster = Cluster::fixed(executor, home, &network, layout);
            let members = cluster.members().expect("local nodes are members");
            // The handshakes of many nodes on few cores outlast one round of checks.
            let start = Instant::now();
            while let Err(error) = Deadline::NEVER.wait(members.gather(&nodes, PATIENCE)) {
                if start.elapsed() > PATIENCE {
                    return Err(io::Error::other(error));
                }
            }
            for (node, output) in nodes.into_iter().zip(outputs) {
                let links = network.links().clone();
                when_closed(output, move || links.give_up(&node.name, "its process ended"))?;
            }
            Ok((Self { children, _network: network }, cluster))
        };
        start().map_err(|error| {
            let message = format!("could not start nodes with \"{}\": {error}", program.display());
            Error::new(SqlState::IO_ERROR, message)
        })
    }

    pub fn processes(&self) -> Vec<(String, u32)> {
        self.children.0.iter().map(|(name, child)| (name.clone(), child.id())).collect()
    }
}

impl Children {
    fn spawn(
        count: usize,
        command: &mut Command,
        authority: &Authority,
        resources: Resources,
        home: &Home,
    ) -> io::Result<Self> {
        let mut children = Self::default();
        command.arg(ARGUMENT).stdin(Stdio::piped()).stdout(Stdio::piped());
        for number in 1..=count {
            children.0.push((format!("w{number}"), command.spawn()?));
        }
        for (name, child) in &mut children.0 {
            tell(child, &(authority.issue(name, Role::Node)?, resources, home))?;
        }
        Ok(children)
    }

    /// Reads on another thread, because a wrong program may never answer.
    fn introductions(&mut self) -> io::Result<(Vec<SocketAddr>, Vec<ChildStdout>)> {
        let outputs = self.0.iter_mut().filter_map(|(_, child)| child.stdout.take());
        let outputs: Vec<_> = outputs.collect();
        let (finished, answers) = mpsc::channel();
        thread::Builder::new().spawn(move || {
            let read = |mut output| Some((codec::read::<SocketAddr>(&mut output).ok()?, output));
            let _ = finished.send(outputs.into_iter().map(read).collect::<Option<_>>());
        })?;
        answers.recv_timeout(PATIENCE).ok().flatten().ok_or_else(not_a_node)
    }
}

impl Drop for Children {
    fn drop(&mut self) {
        // A child that has ended already makes these fail, and needs nothing more.
        for (_, child) in &mut self.0 {
            let _ = child.kill();
        }
        for (_, child) in &mut self.0 {
            let _ = child.wait();
        }
    }
}

fn tell(child: &mut Child, message: &impl Serialize) -> io::Result<()> {
    let told = child.stdin.as_mut().and_then(|input| codec::write(input, message).ok());
    told.ok_or_else(not_a_node)
}

fn not_a_node() -> io::Error {
    io::Error::other("it does not answer as a node")
}

/// If a [`Database`](crate::Database) started this process as one of its nodes, serves it and
/// then exits. Otherwise returns at once.
pub fn serve_if_local_node() {
    if is_child() {
        let Err(error) = serve();
        eprintln!("a local node could not start: {error}");
        process::exit(1);
    }
}

fn serve() -> io::Result<Infallible> {
    // Ctrl-C reaches the whole process group, and what it means is for the parent to decide.
    // SAFETY: ignoring a signal installs no handler.
    unsafe { libc::signal(libc::SIGINT, libc::SIG_IGN) };
    let (identity, resources, home): (Identity, Resources, Home) = codec::read(&mut io::stdin())?;
    #[cfg(target_os = "linux")]
    take_long_turns(resources);
    when_closed(io::stdin(), || process::exit(0))?;
    let network = network(&identity, resources)?;
    Node::serving(resources.executor(&home).map_err(io::Error::other)?, home, &network, None);
    codec::write(&mut io::stdout(), &network.address()?)?;
    loop {
        thread::park();
    }
}

/// Many nodes on a core would interrupt each other with every message, and each time lose what they
/// had in the caches. Threads started from now on wait for their turn instead, and keep it longer.
#[cfg(target_os = "linux")]
fn take_long_turns(Resources { nodes_per_core, threads, .. }: Resources) {
    /// Fewer would gain less than the waiting costs them in short queries and in buffered rows.
    const LEAST_NODES: usize = 3;
    const LONGEST_TURN: Duration = Duration::from_millis(50);
    /// A node that waits for all others must not seem to be gone.
    const ROUND: Duration = Duration::from_millis(400);
    let turn = LONGEST_TURN.min(ROUND / (nodes_per_core * threads) as u32);
    // SAFETY: zeros are valid attributes, and the call only reads them. If it fails, nothing changes.
    unsafe {
        // Another policy is the user's choice.
        if nodes_per_core < LEAST_NODES || libc::sched_getscheduler(0) != libc::SCHED_OTHER {
            return;
        }
        let attributes = libc::sched_attr {
            size: size_of::<libc::sched_attr>() as u32,
            sched_policy: libc::SCHED_BATCH as u32,
            sched_nice: libc::getpriority(libc::PRIO_PROCESS, 0),
            sched_runtime: turn.as_nanos() as u64,
            ..std::mem::zeroed()
        };
        libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
    }
}

fn is_child() -> bool {
    std::env::args_os().next_back().is_some_and(|argument| argument == ARGUMENT)
}

fn network(identity: &Identity, resources: Resources) -> io::Result<Network> {
    let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
    Network::new(socket, identity, PROTOCOL_VERSION, resources.io_threads(), Watched::OfCoordinator)
}

/// The system closes a process's pipes however it ends.
fn when_closed(
    mut pipe: impl Read + Send + 'static,
    action: impl FnOnce() + Send + 'static,
) -> io::Result<()> {
    let watch = move || {
        let _ = io::copy(&mut pipe, &mut io::sink());
        action();
    };
    thread::Builder::new().name("watcher".to_owned()).spawn(watch).map(drop)
}
