//! The resource groups of one version.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};
use shardlift_plan::{DEFAULT_GROUP, Error, ResourceGroup, Result, SqlState};

use super::change::{Change, Step, conflict};
use super::snapshot::Snapshot;

/// By name. The default group is among them only once it has been altered.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Groups(BTreeMap<Arc<str>, Arc<ResourceGroup>>);

#[derive(Clone)]
pub(super) struct GroupChange {
    name: Arc<str>,
    /// The group as the transaction saw it. It must still be so at the commit.
    old: Option<Arc<ResourceGroup>>,
    new: Option<Arc<ResourceGroup>>,
}

impl Change {
    /// Creates, alters or drops the group `name` of `snapshot`.
    pub fn set_group(snapshot: &Snapshot, name: &str, new: Option<ResourceGroup>) -> Self {
        let old = snapshot.groups.named(name).cloned();
        Self(Step::Group(GroupChange { name: name.into(), old, new: new.map(Arc::new) }))
    }
}

impl Snapshot {
    pub fn groups(&self) -> &Groups {
        &self.groups
    }
}

impl Groups {
    pub fn default_group(&self) -> &Arc<ResourceGroup> {
        static UNALTERED: LazyLock<Arc<ResourceGroup>> =
            LazyLock::new(|| Arc::new(ResourceGroup::new(DEFAULT_GROUP)));
        self.0.get(DEFAULT_GROUP).unwrap_or(&UNALTERED)
    }

    pub fn named(&self, name: &str) -> Option<&Arc<ResourceGroup>> {
        if name == DEFAULT_GROUP { Some(self.default_group()) } else { self.0.get(name) }
    }

    /// The default group first.
    pub fn all(&self) -> impl Iterator<Item = &Arc<ResourceGroup>> {
        let others = self.0.values().filter(|group| &**group.name() != DEFAULT_GROUP);
        [self.default_group()].into_iter().chain(others)
    }

    /// The group that `user` is tied to.
    pub fn of_user(&self, user: &str) -> Option<&Arc<ResourceGroup>> {
        self.0.values().find(|group| group.users.contains(user))
    }

    pub(super) fn apply(&mut self, GroupChange { name, old, new }: &GroupChange) -> Result<()> {
        if self.named(name) != old.as_ref() {
            return Err(conflict("change to resource group", name));
        }
        self.0.remove(name);
        let Some(new) = new else { return Ok(()) };
        if let Some((user, other)) = new.users.iter().find_map(|it| Some((it, self.of_user(it)?))) {
            let message =
                format!("user \"{user}\" is already in resource group \"{}\"", other.name());
            return Err(Error::new(SqlState::DUPLICATE_OBJECT, message));
        }
        self.0.insert(name.clone(), new.clone());
        Ok(())
    }
}
