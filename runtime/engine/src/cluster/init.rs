//! `shardlift init`: a folder for each member, to be copied to its host.

use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rand::distr::{Alphanumeric, SampleString};
use shardlift_net::{Authority, Role};

use super::config::{
    AUTHORITY, CERTIFICATE, CONFIG, COORDINATORS, File, FirstStart, KEY, check_node_name, failure,
    read,
};
use super::{invalid, wrong_state};
use crate::{Error, Result, SqlState};

/// Holds what makes further members. No member needs it.
pub(super) const AUTHORITY_FOLDER: &str = "authority";

/// That of the administrator. It is the same on both coordinators, so that a promotion keeps it.
const PASSWORD: &str = "password";

/// The members to make. Without a coordinator they are added to a cluster that was made before.
pub struct Plan {
    pub coordinator: Option<String>,
    pub standby: Option<String>,
    /// Names and addresses.
    pub nodes: Vec<(String, String)>,
    pub copies: Option<usize>,
}

/// Gives the members' configurations. It replaces nothing.
pub fn init(folder: &Path, plan: Plan) -> Result<Vec<PathBuf>> {
    let (is_new, own) = (plan.coordinator.is_some(), folder.join(AUTHORITY_FOLDER));
    let members = plan.members()?;
    let names = members.iter().map(|member| &*member.name);
    let mut folders = names.chain(is_new.then_some(AUTHORITY_FOLDER)).map(|name| folder.join(name));
    if let Some(taken) = folders.find(|folder| folder.exists()) {
        return Err(wrong_state(format!("folder \"{}\" already exists", taken.display()))
            .with_hint("To add members to that cluster, give only the new ones."));
    }

    let (authority, password) = if is_new {
        let authority = Authority::generate().map_err(Error::internal)?;
        let password = Alphanumeric.sample_string(&mut rand::rng(), 32) + "\n";
        let Authority { certificate, key } = &authority;
        write(&own, &[(AUTHORITY, certificate), (KEY, key), (PASSWORD, &password)])?;
        (authority, password)
    } else {
        let hint = "A new cluster needs --coordinator.";
        let read = |name| read(&own.join(name)).map_err(|error| error.with_hint(hint));
        (Authority { certificate: read(AUTHORITY)?, key: read(KEY)? }, read(PASSWORD)?)
    };
    let make = |member: File| {
        let identity = authority.issue(&member.name, member.role);
        let identity = identity.map_err(|error| failure("use", &own, &error))?;
        let text = toml::to_string(&member).map_err(Error::internal)?;
        let mut files = vec![
            (CONFIG, &text),
            (AUTHORITY, &identity.authority),
            (CERTIFICATE, &identity.certificate),
            (KEY, &identity.key),
        ];
        files.extend((member.role == Role::Coordinator).then_some((PASSWORD, &password)));
        let folder = folder.join(&member.name);
        write(&folder, &files).map(|()| folder.join(CONFIG))
    };
    members.into_iter().map(make).collect()
}

impl Plan {
    fn members(self) -> Result<Vec<File>> {
        let Self { coordinator, standby, nodes, copies } = self;
        let file = |name: &str, role, address: &String| {
            let (name, address) = (name.to_owned(), address.clone());
            File { name, role, address, listen: None, data: "data".into(), first_start: None }
        };
        for (position, (name, _)) in nodes.iter().enumerate() {
            check_node_name(name)?;
            if nodes[..position].iter().any(|(earlier, _)| earlier == name) {
                let message = format!("node \"{name}\" is given twice");
                return Err(Error::new(SqlState::DUPLICATE_OBJECT, message));
            }
        }
        let mut members = Vec::new();
        if let Some(address) = &coordinator {
            let (copies, standby) = (copies.unwrap_or(nodes.len().min(2)), standby.clone());
            let first_start =
                Some(FirstStart { copies, standby, nodes: nodes.iter().cloned().collect() });
            let first = File { first_start, ..file(COORDINATORS[0], Role::Coordinator, address) };
            first.first_layout()?;
            members.push(first);
        }
        members.extend(
            standby.iter().map(|address| file(COORDINATORS[1], Role::Coordinator, address)),
        );
        members.extend(nodes.iter().map(|(name, address)| file(name, Role::Node, address)));
        if members.is_empty() { Err(invalid("there is no member to make")) } else { Ok(members) }
    }
}

/// Makes a folder of files that only their owner can read.
fn write(folder: &Path, files: &[(&str, &String)]) -> Result<()> {
    let write = || -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        for (name, text) in files {
            let mut options = OpenOptions::new();
            let mut file =
                options.write(true).create_new(true).mode(0o600).open(folder.join(name))?;
            file.write_all(text.as_bytes())?;
            file.sync_all()?;
        }
        fs::File::open(folder)?.sync_all()
    };
    write().map_err(|error| failure("write", folder, &error))
}
