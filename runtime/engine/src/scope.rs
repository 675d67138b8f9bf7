//! What one statement can read: a snapshot of the catalog, and files.

use std::sync::Arc;

use shardlift_optimizer::Statistics;
use shardlift_plan::{
    Distribution, Expr, FileRequest, RelationName, Scan, Settings, Source, TableId, TableStats,
    User, Value,
};
use shardlift_sql::{
    Catalog, File, Identity, Inventory, PreparedStatements, Relation, Size, VirtualTable,
    is_system_schema,
};
use shardlift_storage::tpch::{self, TpchTable};
use shardlift_storage::{self as storage, Snapshot};

use crate::caller::Caller;
use crate::database::Engine;
use crate::files::Files;
use crate::{Error, Result, settings, system};

pub(crate) struct Scope<'a> {
    pub engine: &'a Engine,
    pub snapshot: Arc<Snapshot>,
    pub caller: Arc<Caller>,
    settings: &'a Settings,
    pub files: Files,
}

impl<'a> Scope<'a> {
    pub fn new(
        engine: &'a Engine,
        snapshot: Arc<Snapshot>,
        settings: &'a Settings,
        caller: Arc<Caller>,
    ) -> Self {
        let mut access = engine.file_access.clone();
        caller.client_file.iter().for_each(|file| access.trust(file.as_ref()));
        let files = Files::new(access, engine.cluster.executor().pool().clone());
        Self { engine, snapshot, caller, settings, files }
    }
}

impl Catalog for Scope<'_> {
    fn relation(&self, name: &RelationName) -> Option<Relation> {
        Some(match self.snapshot.relation(name)? {
            storage::Relation::Table(table) => Relation::Table(table.definition().clone()),
            storage::Relation::View(view) => Relation::View(view.clone()),
        })
    }

    fn search_path(&self) -> Vec<&str> {
        let exists = |name: &&str| self.snapshot.has_schema(name) || is_system_schema(name);
        self.settings.search_path.iter().map(|name| &**name).filter(exists).collect()
    }

    fn inventory(&self) -> Inventory {
        let accounts = self.snapshot.accounts().iter();
        let users = accounts.map(|(name, account)| User { name: name.clone(), role: account.role });
        Inventory {
            schemas: self.snapshot.schemas().map(String::from).collect(),
            relations: self
                .snapshot
                .relations()
                .filter_map(|(name, _)| self.relation(name))
                .collect(),
            users: [User::default()].into_iter().chain(users).collect(),
        }
    }

    fn size(&self, table: TableId) -> Option<Size> {
        let shards = self.snapshot.table(table).ok()?.sizes().ok()?;
        let (rows, bytes) = (shards.iter().map(|it| it.rows), shards.iter().map(|it| it.bytes));
        Some(Size { rows: rows.sum(), bytes: bytes.sum() })
    }

    fn identity(&self) -> Identity {
        let Caller { login, database, session, .. } = &*self.caller;
        Identity { user: login.user.name.clone(), database: database.clone(), session: *session }
    }

    fn settings(&self) -> Vec<(&'static str, String)> {
        settings::show_all(self.settings, &self.caller)
    }

    fn time_zone(&self) -> Option<Arc<str>> {
        self.settings.client.zone.clone()
    }

    fn client_file(&self) -> Option<&str> {
        self.caller.client_file.as_deref()
    }

    fn prepared_statements(&self) -> Option<&PreparedStatements> {
        Some(&self.caller.prepared)
    }

    fn relation_names(&self) -> Vec<String> {
        let registered = self.caller.arrow.iter().map(|table| table.layout.name().to_owned());
        self.snapshot.relations().map(|(name, _)| name.name.clone()).chain(registered).collect()
    }

    fn virtual_table(&self, schema: Option<&str>, name: &str) -> Result<Option<VirtualTable>> {
        system::find(self, schema, name)
    }

    fn arrow_table(&self, name: &str) -> Option<File> {
        let position = self.caller.arrow_position(name)?;
        let columns = self.caller.arrow[position].layout.columns();
        Some(File { source: Source::Arrow(position as u32), columns })
    }

    fn evaluate(&self, constant: &Expr) -> Result<Value> {
        self.engine.cluster.executor().value_of(constant)
    }

    fn file(&self, request: &FileRequest) -> Result<File> {
        self.files.open(request)
    }
}

impl Statistics for Scope<'_> {
    fn describe(&self, source: &Source) -> Result<(Distribution, Arc<TableStats>)> {
        let stats = match source {
            Source::Table(id) => {
                let table = self.snapshot.table(*id)?;
                return Ok((table.table().distribution.clone(), table.stats()?));
            }
            Source::Files(_) => return Ok((Distribution::Random, self.files.stats(source)?)),
            Source::Shared { .. } => return Err(Error::internal("a WITH query is not stored")),
            Source::Arrow(position) => self.caller.arrow[*position as usize].stats(),
            Source::Tpch { table, scale } => TpchTable::named(table)?.stats(tpch::scale(scale)?),
        };
        Ok((Distribution::Random, Arc::new(stats)))
    }

    /// The nodes of a configured cluster have disks of their own.
    fn is_on_coordinator(&self, source: &Source) -> bool {
        match source {
            Source::Files(_) => self.snapshot.layout().is_some() && self.files.are_local(source),
            _ => matches!(source, Source::Arrow(_)),
        }
    }

    fn examine(&self, scan: &mut Scan) -> Result<Arc<TableStats>> {
        match scan.source {
            Source::Arrow(position) => {
                Ok(self.caller.arrow[position as usize].examine(scan).into())
            }
            _ => self.files.examine(scan),
        }
    }
}
