//! Data nodes as child processes, on loopback.
//!
//! Parent and child talk through the child's standard input and output. The parent sends a name,
//! resources and where the segments are, the child answers with its address and certificate, and the
//! parent sends all members'. Then both pipes stay open and silent, so each side sees the other end.

use std::convert::Infallible;
use std::ffi::OsString;
use std::io::{self, Read};
use std::net::Ipv4Addr;
use std::path::Path;
use std::process::{self, Child, ChildStdout, Command, Stdio};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use serde::Serialize;
use shardlift_net::{Applicant, Member, Network, codec};
use shardlift_node::{Node, PROTOCOL_VERSION};
use shardlift_storage::Home;

use crate::options::Resources;
use crate::{Error, Result, SqlState};

/// The last argument of a child.
const ARGUMENT: &str = "--shardlift-local-node";

/// How long a child may take to answer.
const PATIENCE: Duration = Duration::from_secs(30);

/// Dropping it ends the children.
pub(crate) struct LocalNodes {
    children: Children,
    _network: Arc<Network>,
}

#[derive(Default)]
struct Children(Vec<(String, Child)>);

impl LocalNodes {
    /// Also gives the coordinator's own node, connected to them.
    pub fn start(
        count: usize,
        (program, arguments): (&Path, &[OsString]),
        resources: Resources,
        home: &Home,
    ) -> Result<(Self, Node)> {
        let executor = resources.executor(home)?;
        let start = || {
            if is_child() {
                return Err(io::Error::other("its main does not call serve_if_local_node"));
            }
            let applicant = applicant("coordinator")?;
            let mut children =
                Children::spawn(count, Command::new(program).args(arguments), resources, home)?;
            let (mut members, outputs) = children.introductions()?;
            members.insert(0, applicant.member().clone());
            children.0.iter_mut().try_for_each(|(_, child)| tell(child, &members))?;

            let mut network = applicant.join(members, PROTOCOL_VERSION, resources.io_threads())?;
            let node = Node::serving(executor, home.clone(), &mut network);
            let network = Arc::new(network);
            for (member, output) in (1..).zip(outputs) {
                let network = Arc::downgrade(&network);
                when_closed(output, move || {
                    network.upgrade().inspect(|network| network.close(member, "its process ended"));
                })?;
            }
            Ok((Self { children, _network: network }, node))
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
        resources: Resources,
        home: &Home,
    ) -> io::Result<Self> {
        let mut children = Self::default();
        command.arg(ARGUMENT).stdin(Stdio::piped()).stdout(Stdio::piped());
        for number in 1..=count {
            children.0.push((format!("w{number}"), command.spawn()?));
        }
        for (name, child) in &mut children.0 {
            tell(child, &(name, resources, home))?;
        }
        Ok(children)
    }

    /// Reads on another thread, because a wrong program may never answer.
    fn introductions(&mut self) -> io::Result<(Vec<Member>, Vec<ChildStdout>)> {
        let outputs = self.0.iter_mut().filter_map(|(_, child)| child.stdout.take());
        let outputs: Vec<_> = outputs.collect();
        let (finished, answers) = mpsc::channel();
        thread::Builder::new().spawn(move || {
            let read = |mut output| Some((codec::read::<Member>(&mut output).ok()?, output));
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
    let (name, resources, home): (String, Resources, Home) = codec::read(&mut io::stdin())?;
    let applicant = applicant(&name)?;
    codec::write(&mut io::stdout(), applicant.member())?;
    let members = codec::read(&mut io::stdin())?;
    when_closed(io::stdin(), || process::exit(0))?;

    let executor = resources.executor(&home).map_err(io::Error::other)?;
    let mut network = applicant.join(members, PROTOCOL_VERSION, resources.io_threads())?;
    Node::serving(executor, home, &mut network);
    loop {
        thread::park();
    }
}

fn is_child() -> bool {
    std::env::args_os().next_back().is_some_and(|argument| argument == ARGUMENT)
}

fn applicant(name: &str) -> io::Result<Applicant> {
    Applicant::bind(name, (Ipv4Addr::LOCALHOST, 0).into())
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
