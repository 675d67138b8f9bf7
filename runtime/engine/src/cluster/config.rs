//! A member's `config.toml`, and the files beside it.

use std::collections::BTreeMap;
use std::net::{SocketAddr, ToSocketAddrs, UdpSocket};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use serde::{Deserialize, Serialize};
use shardlift_net::{Identity, Network, Role, Watched};
use shardlift_node::PROTOCOL_VERSION;
use shardlift_storage::{Layout, Member};

use super::invalid;
use crate::options::MAX_NODES;
use crate::{Error, Result, SqlState};

pub(super) const CONFIG: &str = "config.toml";
pub(super) const AUTHORITY: &str = "authority.pem";
pub(super) const CERTIFICATE: &str = "certificate.pem";
pub(super) const KEY: &str = "key.pem";

/// The names of the two members that can coordinate. They swap roles, and keep their names.
pub(super) const COORDINATORS: [&str; 2] = ["coordinator", "standby"];

pub struct Config {
    /// The one that holds the file.
    pub folder: PathBuf,
    pub(super) file: File,
    pub(super) identity: Identity,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct File {
    pub name: String,
    pub role: Role,
    /// Where the others reach it.
    pub address: String,
    /// What it binds, if that differs.
    pub listen: Option<String>,
    /// From the file's folder on.
    pub data: PathBuf,
    pub first_start: Option<FirstStart>,
}

/// What a new database is made with. From then on its catalog knows the members.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct FirstStart {
    pub copies: usize,
    pub standby: Option<String>,
    pub nodes: BTreeMap<String, String>,
}

/// Checks the form `HOST:PORT`. The host need not be known yet.
pub fn parse_address(text: &str) -> Result<String> {
    let is_host = |host: &str| {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
        !host.is_empty() && host.bytes().all(is_plain)
    };
    let is_valid = match (text.parse::<SocketAddr>(), text.rsplit_once(':')) {
        (Ok(address), _) => address.port() > 0 && !address.ip().is_unspecified(),
        (_, Some((host, port))) => is_host(host) && port.parse::<u16>().is_ok_and(|it| it > 0),
        _ => false,
    };
    let message = || format!("{text:?} is not a HOST:PORT that other members could reach");
    is_valid.then(|| text.to_owned()).ok_or_else(|| invalid(message()))
}

/// Fails unless the members can be told apart, and have room for the copies.
pub(super) fn check(layout: &Layout) -> Result<()> {
    let Layout { coordinator, standby, nodes, copies, .. } = layout;
    let all: Vec<_> = [coordinator].into_iter().chain(standby).chain(nodes).collect();
    for (position, Member { name, address }) in all.iter().enumerate() {
        parse_address(address)?;
        // Folders are named after them, and some file systems ignore letter case.
        let is_like = |it: &&&Member| it.name.eq_ignore_ascii_case(name) || it.address == *address;
        if let Some(Member { name: other, .. }) = all[..position].iter().find(is_like) {
            let message = format!("\"{other}\" and \"{name}\" have the same name or address");
            return Err(Error::new(SqlState::DUPLICATE_OBJECT, message));
        }
    }
    nodes.iter().try_for_each(|node| check_node_name(&node.name))?;
    if !(1..=MAX_NODES).contains(&nodes.len()) {
        return Err(invalid(format!("a cluster needs between 1 and {MAX_NODES} nodes")));
    } else if !(1..=nodes.len()).contains(copies) {
        let nodes = nodes.len();
        return Err(invalid(format!("{nodes} nodes cannot hold {copies} copies of each shard")));
    }
    Ok(())
}

pub(super) fn check_node_name(name: &str) -> Result<()> {
    Identity::check_name(name).map_err(|error| invalid(format!("the name {error}")))?;
    let mut reserved = COORDINATORS.into_iter().chain([super::init::AUTHORITY_FOLDER]);
    if reserved.any(|reserved| reserved.eq_ignore_ascii_case(name)) {
        return Err(Error::new(
            SqlState::RESERVED_NAME,
            format!("no node can be named \"{name}\""),
        ));
    }
    Ok(())
}

impl File {
    /// That of a new database, if this member is the one to make it.
    pub fn first_layout(&self) -> Result<Option<Layout>> {
        let Some(FirstStart { copies, standby, nodes }) = &self.first_start else {
            return Ok(None);
        };
        let member =
            |name: &str, address: &String| Member { name: name.into(), address: address.clone() };
        let standby = standby.as_ref().map(|address| member(COORDINATORS[1], address));
        let nodes = nodes.iter().map(|(name, address)| member(name, address)).collect();
        let layout = Layout::new(member(&self.name, &self.address), standby, nodes, *copies);
        check(&layout).map(|()| Some(layout))
    }
}

impl Config {
    pub fn read(path: &Path) -> Result<Self> {
        let file: File = toml::from_str(&read(path)?).map_err(|error| {
            invalid(format!("configuration \"{}\" is wrong: {}", path.display(), error.message()))
        })?;
        let path = std::path::absolute(path).map_err(|error| failure("read", path, &error))?;
        let folder = path.parent().unwrap_or(&path).to_owned();
        let key = folder.join(KEY);
        if fs::metadata(&key).is_ok_and(|it| it.permissions().mode() & 0o007 != 0) {
            let message = format!("everybody has access to the key \"{}\"", key.display());
            return Err(invalid(message).with_hint("Take that away with chmod 600."));
        }
        let identity = Identity {
            name: file.name.as_str().into(),
            role: file.role,
            authority: read(&folder.join(AUTHORITY))?,
            certificate: read(&folder.join(CERTIFICATE))?,
            key: read(&key)?,
        };
        Ok(Self { folder, file, identity })
    }

    pub fn name(&self) -> &Arc<str> {
        &self.identity.name
    }

    pub(super) fn data(&self) -> PathBuf {
        self.folder.join(&self.file.data)
    }

    pub(super) fn expect(&self, role: Role) -> Result<()> {
        let (kind, command) = match self.file.role {
            own if own == role => return Ok(()),
            Role::Node => ("a data node", "node"),
            Role::Coordinator => ("a coordinator or its standby", "serve"),
        };
        Err(invalid(format!("\"{}\" is {kind}", self.name()))
            .with_hint(format!("Start it with shardlift {command} --config.")))
    }

    /// The member's own port, or else any that is free.
    pub(super) fn bind(&self, is_own: bool) -> Result<UdpSocket> {
        let address = self.file.listen.as_ref().unwrap_or(&self.file.address);
        let bind = || {
            let mut found: Vec<_> = address.to_socket_addrs()?.collect();
            // Members must agree on the version of IP, whatever order their resolvers give.
            found.sort_by_key(SocketAddr::is_ipv6);
            found.iter_mut().filter(|_| !is_own).for_each(|found| found.set_port(0));
            UdpSocket::bind(&found[..found.len().min(1)])
        };
        bind().map_err(|error| {
            Error::new(SqlState::IO_ERROR, format!("could not listen on UDP {address}: {error}"))
        })
    }

    pub(super) fn network(&self, socket: &UdpSocket, io_threads: usize) -> Result<Network> {
        let start = |socket| {
            Network::new(socket, &self.identity, PROTOCOL_VERSION, io_threads, Watched::All)
        };
        socket.try_clone().and_then(start).map_err(|error| failure("use", &self.folder, &error))
    }
}

pub(super) fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).map_err(|error| failure("read", path, &error))
}

pub(super) fn failure(action: &str, path: &Path, error: &io::Error) -> Error {
    Error::new(SqlState::IO_ERROR, format!("could not {action} \"{}\": {error}", path.display()))
}
