//! Resource groups: changing them, and which one a statement runs in.

use std::sync::Arc;

use shardlift_plan::{DEFAULT_GROUP, ResourceGroup, User};
use shardlift_sql::{GroupCommand, GroupEdit};
use shardlift_storage::{Change, Groups};

use crate::edit::Editor;
use crate::planner::Planner;
use crate::work::{Tag, Work};
use crate::{Error, Result, SqlState, users};

/// All are stored with every commit.
const MAX_GROUPS: usize = 256;

/// The group for a statement of `user`. One that has been dropped or closed to them since they
/// `asked` for it gives way to their own.
pub(crate) fn choose<'a>(groups: &'a Groups, user: &User, asked: &str) -> &'a Arc<ResourceGroup> {
    let chosen =
        groups.named(asked).filter(|it| asked != DEFAULT_GROUP && admits(groups, user, it));
    chosen.or_else(|| groups.of_user(&user.name)).unwrap_or(groups.default_group())
}

/// Fails if `user` cannot ask for the group `name`.
pub(crate) fn check_choice(groups: &Groups, user: &User, name: &str) -> Result<()> {
    let group = groups.named(name).ok_or_else(|| missing(name))?;
    if name == DEFAULT_GROUP || admits(groups, user, group) {
        return Ok(());
    }
    Err(users::denied(user, &format!("use resource group \"{name}\"")))
}

/// A group's users stay in it, and no other ordinary user comes in.
fn admits(groups: &Groups, user: &User, group: &ResourceGroup) -> bool {
    let is_open = group.users.is_empty() && groups.of_user(&user.name).is_none();
    user.is_admin() || is_open || group.users.contains(&*user.name)
}

pub(crate) fn start(planner: &Planner, command: GroupCommand) -> Result<Work> {
    let groups = planner.snapshot().groups();
    let (tag, name, may_skip, outcome) = match command {
        GroupCommand::Create { name, if_not_exists, edits } => {
            let outcome = create(groups, &name).map(|group| Some(edited(group, edits)));
            let may_skip = if_not_exists && groups.named(&name).is_some();
            ("CREATE RESOURCE GROUP", name, may_skip, outcome)
        }
        GroupCommand::Alter { name, edits } => {
            let old = groups.named(&name).ok_or_else(|| missing(&name));
            let outcome = old.map(|old| Some(edited(ResourceGroup::clone(old), edits)));
            ("ALTER RESOURCE GROUP", name, false, outcome)
        }
        GroupCommand::Drop { name, .. } if name == DEFAULT_GROUP => {
            let message = "the default resource group cannot be dropped";
            return Err(Error::new(SqlState::OBJECT_IN_USE, message));
        }
        GroupCommand::Drop { name, if_exists } => {
            let outcome = groups.named(&name).map(|_| None).ok_or_else(|| missing(&name));
            ("DROP RESOURCE GROUP", name, if_exists, outcome)
        }
    };
    let mut editor = Editor::new(planner, Tag::Plain(tag));
    match outcome {
        Err(error) if may_skip => editor.notice(format!("{error}, skipping"))?,
        new => editor.change(Change::set_group(planner.snapshot(), &name, new?))?,
    }
    Ok(editor.work)
}

fn create(groups: &Groups, name: &str) -> Result<ResourceGroup> {
    if groups.named(name).is_some() {
        let message = format!("resource group \"{name}\" already exists");
        Err(Error::new(SqlState::DUPLICATE_OBJECT, message))
    } else if groups.all().count() >= MAX_GROUPS {
        let message = format!("there can be at most {MAX_GROUPS} resource groups");
        Err(Error::new(SqlState::LIMIT_EXCEEDED, message))
    } else {
        Ok(ResourceGroup::new(name))
    }
}

fn edited(mut group: ResourceGroup, edits: Vec<GroupEdit>) -> ResourceGroup {
    for edit in edits {
        match edit {
            GroupEdit::CpuWeight(weight) => group.allotment.cpu_weight = weight,
            GroupEdit::MemoryPercent(percent) => group.allotment.memory_percent = percent,
            GroupEdit::ConcurrencyLimit(most) => group.concurrency_limit = Some(most as usize),
            GroupEdit::QueueLimit(most) => group.queue_limit = most as usize,
            GroupEdit::AddUser(user) => _ = group.users.insert(user),
            GroupEdit::DropUser(user) => _ = group.users.remove(&user),
        }
    }
    group
}

fn missing(name: &str) -> Error {
    Error::new(SqlState::UNDEFINED_OBJECT, format!("resource group \"{name}\" does not exist"))
        .with_hint("The view system.resource_groups lists them.")
}
