//! Gets segment files to the nodes that are to hold them.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::try_join_all;
use shardlift_node::Cluster;
use shardlift_node::membership::Wanted;
use shardlift_storage::{Layout, Placed, Snapshot};

use crate::database::Engine;
use crate::wait::Deadline;
use crate::{Error, Result, SqlState};

/// A node works a call off to its end, so this bounds what it does for a caller who has gone.
const FILES_PER_CALL: usize = 64;

/// Waits until all holders in `layout` have these new files on their disks.
pub(crate) fn secure(
    engine: &Engine,
    layout: Option<&Arc<Layout>>,
    files: &[Placed],
    deadline: &Deadline,
) -> Result<()> {
    let Some(layout) = layout else { return Ok(()) };
    deadline.wait(spread(&engine.cluster, layout, layout, files, |_, _| true))
}

/// For a commit that has its turn: the holders may have changed since `files` were secured.
pub(crate) fn secure_since(
    engine: &Engine,
    earlier: Option<&Arc<Layout>>,
    files: impl FnOnce() -> Vec<Placed>,
    deadline: &Deadline,
) -> Result<()> {
    let latest = engine.catalog.snapshot();
    let changed = earlier.zip(latest.layout()).filter(|(old, new)| !Arc::ptr_eq(old, new));
    let Some((old, new)) = changed else { return Ok(()) };
    deadline.wait(spread(&engine.cluster, old, new, &files(), |_, _| true))
}

/// Has the coordinator get files of a replicated table. One that was promoted has written none.
pub(crate) fn copy_back(engine: &Engine, snapshot: &Snapshot, files: &[Placed]) -> Result<()> {
    let Some(layout) = snapshot.layout() else { return Ok(()) };
    let files = files.iter().filter(|(shard, _)| shard.is_none()).map(|(_, file)| *file).collect();
    let wanted = Wanted { files, sources: sources(&engine.cluster, layout, None), verifies: false };
    Deadline::NEVER.wait(fetch(&engine.cluster, &layout.coordinator.name, vec![wanted]))
}

/// Has each holder in `to` that `is_wanted` for a shard get its files from the holders in `from`.
pub(super) async fn spread(
    cluster: &Cluster,
    from: &Layout,
    to: &Layout,
    files: &[Placed],
    is_wanted: impl Fn(&Arc<str>, Option<usize>) -> bool,
) -> Result<()> {
    let (mut by_shard, mut by_node) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
    files.iter().for_each(|&(shard, file)| by_shard.entry(shard).or_default().push(file));
    for (shard, files) in by_shard {
        for holder in to.holders_of(shard).into_iter().filter(|holder| is_wanted(holder, shard)) {
            // What a node has kept since it last held the shard is about to be relied on.
            let verifies = !from.holders_of(shard).contains(holder);
            let wanted =
                Wanted { files: files.clone(), sources: sources(cluster, from, shard), verifies };
            by_node.entry(holder).or_default().push(wanted);
        }
    }
    try_join_all(by_node.into_iter().map(|(node, lots)| fetch(cluster, node, lots))).await.map(drop)
}

/// Those that are up come first. The coordinator writes the replicated tables.
fn sources(cluster: &Cluster, layout: &Layout, shard: Option<usize>) -> Vec<Arc<str>> {
    let mut holders = Vec::from_iter(layout.holders_of(shard).into_iter().cloned());
    holders.sort_by_key(|node| cluster.members().is_some_and(|members| !members.is_up(node)));
    shard.is_none().then(|| layout.coordinator.name.clone()).into_iter().chain(holders).collect()
}

/// It goes on after a file that has no sound copy, so that the others are repaired.
async fn fetch(cluster: &Cluster, node: &str, lots: Vec<Wanted>) -> Result<()> {
    let mut outcome = Ok(());
    for Wanted { files, sources, verifies } in lots {
        for files in files.chunks(FILES_PER_CALL) {
            let wanted = Wanted { files: files.to_vec(), sources: sources.clone(), verifies };
            match cluster.fetch(node, wanted).await {
                Err(error) if !is_about_a_file(&error) => return Err(error),
                next => outcome = outcome.and(next),
            }
        }
    }
    outcome
}

fn is_about_a_file(error: &Error) -> bool {
    [SqlState::DATA_CORRUPTED, SqlState::UNDEFINED_FILE].contains(&error.code())
}

/// Says which table a file belongs to that could not be copied. Its error has only the file's name.
pub(super) fn with_table(error: Error, snapshot: &Snapshot) -> Error {
    let is_named = |(_, file): &Placed| error.message().contains(&file.id.to_string());
    let mut tables = snapshot.tables().filter(|_| is_about_a_file(&error));
    let Some(table) = tables.find(|it| it.files().is_ok_and(|all| all.iter().any(is_named))) else {
        return error;
    };
    let name = table.definition().name();
    Error::new(
        error.code(),
        format!("a file of table \"{name}\" has no sound copy at hand: {error}"),
    )
    .with_hint("Bring back a node that has one, or drop the table.")
}
