//! RESTORE. It only adds to the database, and all within one transaction.

use std::io::Read;
use std::pin::pin;
use std::sync::Arc;

use futures_util::future::{Either, select};
use shardlift_builtins::account::Claim;
use shardlift_node::{ArrowTable, Inlet, Run};
use shardlift_plan::{DEFAULT_GROUP, ResourceGroup, Source, ViewDefinition};
use shardlift_sql::{CreateTable, WhenExists};
use shardlift_storage::{Change, MANIFEST, Relation, WritePlan};

use super::manifest::{Manifest, Part, SavedTable, damaged};
use super::{Backup, part};
use crate::edit::Editor;
use crate::planner::{Planner, all_of};
use crate::transaction::Transaction;
use crate::work::{Load, Tag, Work};
use crate::{Done, Error, Metrics, Result, SqlState};

/// How much is read between two looks at whether the statement is still wanted.
const CHUNK_BYTES: u64 = 1 << 20;

const IN_THE_WAY: &str =
    "RESTORE replaces nothing. Use an empty database, or drop what is in the way.";

impl Backup<'_> {
    /// After an error the transaction must not commit.
    pub fn restore(&self, transaction: &mut Transaction, mut metrics: Metrics) -> Result<Done> {
        let mut claim = Claim::empty(&self.memory);
        let bytes =
            self.get(MANIFEST, u64::MAX, &mut claim).map_err(|error| match error.code() {
                SqlState::UNDEFINED_FILE => {
                    let message = format!("\"{}\" holds no complete backup", self.place);
                    Error::new(error.code(), message).with_detail(format!("It has no {MANIFEST}."))
                }
                _ => error,
            })?;
        let manifest = Arc::new(Manifest::decode(&bytes, &self.place)?);
        let definitions = manifest.clone();
        let work = self.plan(transaction.snapshot(), Vec::new(), move |planner| {
            define(planner, &definitions).map_err(|error| error.with_hint(IN_THE_WAY))
        });
        work?.finish(self.engine, transaction, self.deadline, metrics)?;
        for saved in manifest.tables.iter().filter(|saved| !saved.parts.is_empty()) {
            self.restore_table(saved, transaction, &mut metrics)?;
        }
        Ok(Done::new(format!("RESTORE {}", manifest.rows()), metrics))
    }

    fn restore_table(
        &self,
        saved: &SavedTable,
        transaction: &mut Transaction,
        metrics: &mut Metrics,
    ) -> Result<()> {
        let (snapshot, name) = (transaction.snapshot(), saved.definition.name());
        let Some(Relation::Table(stored)) = snapshot.relation(&name) else {
            return Err(Error::internal("a restored table is missing"));
        };
        let (stored, id) = (stored.clone(), stored.id());
        let (piped, inlet) = ArrowTable::piped(stored.table(), saved.rows());
        let mut run = self.plan(snapshot, vec![piped.into()], move |planner| {
            let table = stored.table();
            let rows = all_of(Source::Arrow(0), &table.name, &table.columns);
            planner.load(rows, WritePlan::of(table), stored)
        })?;
        saved.parts.iter().try_for_each(|part| self.pour(part, &inlet, &mut run))?;
        drop(inlet);
        // The rows have passed the table's constraints once.
        let load = Load { table: id, run, may_repeat_keys: false };
        match load.finish(self.engine, transaction, self.deadline, metrics)? == saved.rows() {
            true => Ok(()),
            false => {
                Err(damaged(&self.place, format_args!("rows of table \"{name}\" are missing")))
            }
        }
    }

    fn pour(&self, part: &Part, inlet: &Inlet, run: &mut Run) -> Result<()> {
        let (mut claim, name) = (Claim::empty(&self.memory), &part.name);
        let bytes = self.get(name, part.bytes, &mut claim)?;
        if bytes.len() as u64 != part.bytes || crc32fast::hash(&bytes) != part.crc32 {
            return Err(damaged(&self.place, format_args!("\"{name}\" fails its checksum")));
        }
        let malformed = || damaged(&self.place, format_args!("\"{name}\" is malformed"));
        for batch in part::decode(bytes).map_err(|_| malformed())? {
            let batch = batch.ok().filter(|batch| inlet.takes(batch)).ok_or_else(malformed)?;
            self.deadline.check()?;
            self.deadline.wait(async {
                match select(pin!(inlet.send(batch)), pin!(run.finish())).await {
                    Either::Left((true, _)) => Ok(()),
                    Either::Left((false, ended)) => ended.await.and(Err(ended_early())),
                    Either::Right((ended, _)) => ended.and(Err(ended_early())),
                }
            })?;
        }
        Ok(())
    }

    /// Stops soon after the `expected` bytes.
    fn get(&self, name: &str, expected: u64, claim: &mut Claim) -> Result<Vec<u8>> {
        self.deadline.beside(|stop| {
            let (mut file, mut bytes) = (self.objects.get(name)?, Vec::new());
            let failed = |cause| {
                let message = format!("could not read \"{}/{name}\": {cause}", self.place);
                Error::new(SqlState::IO_ERROR, message)
            };
            while bytes.len() as u64 <= expected
                && (&mut file).take(CHUNK_BYTES).read_to_end(&mut bytes).map_err(failed)? > 0
            {
                stop.check().and_then(|()| claim.grow_to(bytes.len()))?;
            }
            Ok(bytes)
        })
    }
}

fn ended_early() -> Error {
    Error::internal("a write ended before its rows")
}

/// Everything but the rows.
fn define(planner: &Planner, manifest: &Manifest) -> Result<Work> {
    let (mut editor, snapshot) = (Editor::new(planner, Tag::Plain("")), planner.snapshot());
    for name in manifest.schemas.iter().filter(|name| !snapshot.has_schema(name)) {
        editor.create_schema(name, false)?;
    }
    for SavedTable { definition, .. } in &manifest.tables {
        let definition = (**definition).clone();
        editor.create_table(CreateTable {
            definition,
            when_exists: WhenExists::Fail,
            query: None,
        })?;
    }
    // A view needs the names of those that it uses, so all names are taken first.
    for view in &manifest.views {
        let unconnected = ViewDefinition { uses: Vec::new(), ..(**view).clone() };
        editor.create_view(unconnected, WhenExists::Fail)?;
    }
    for view in &manifest.views {
        editor.create_view((**view).clone(), WhenExists::Replace)?;
    }
    let taken = |what: &str, name: &str| {
        Err(Error::new(SqlState::DUPLICATE_OBJECT, format!("{what} \"{name}\" already exists")))
    };
    for (name, account) in &manifest.accounts {
        match snapshot.accounts().get(name) {
            None => editor.change(Change::account(name, None, Some(account.clone())))?,
            Some(own) if own == account => {}
            Some(_) => return taken("user", name),
        }
    }
    let unaltered = ResourceGroup::new(DEFAULT_GROUP);
    for group in manifest.resource_groups.iter().filter(|group| ***group != unaltered) {
        match snapshot.groups().named(group.name()).filter(|own| ***own != unaltered) {
            None => {
                editor.change(Change::set_group(snapshot, group.name(), Some((**group).clone())))?
            }
            Some(own) if own == group => {}
            Some(_) => return taken("resource group", group.name()),
        }
    }
    Ok(editor.work)
}
