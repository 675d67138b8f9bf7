//! What one statement can read: a snapshot of the catalog, and files.

use std::sync::Arc;

use shardlift_optimizer::Statistics;
use shardlift_plan::{
    ColumnStats, Distribution, Expr, FileRequest, RelationName, Scan, Source, TableStats, Value,
};
use shardlift_sql::{Catalog, File, PreparedStatements, Relation, VirtualTable};
use shardlift_storage::tpch::{self, TpchTable};
use shardlift_storage::{self as storage, Snapshot};

use crate::caller::Caller;
use crate::database::Engine;
use crate::files::Files;
use crate::{Error, Result, system};

pub(crate) struct Scope<'a> {
    pub engine: &'a Engine,
    pub snapshot: Arc<Snapshot>,
    pub caller: Arc<Caller>,
    search_path: Arc<[String]>,
    pub files: Files,
}

impl<'a> Scope<'a> {
    pub fn new(
        engine: &'a Engine,
        snapshot: Arc<Snapshot>,
        search_path: Arc<[String]>,
        caller: Arc<Caller>,
    ) -> Self {
        Self { engine, snapshot, caller, search_path, files: Files::default() }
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
        self.search_path.iter().map(|it| &**it).filter(|it| self.snapshot.has_schema(it)).collect()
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
            Source::Arrow(position) => {
                let table = &self.caller.arrow[*position as usize];
                let columns = vec![ColumnStats::default(); table.layout.schema().fields().len()];
                TableStats { rows: table.rows(), exact: false, columns }
            }
            Source::Tpch { table, scale } => TpchTable::named(table)?.stats(tpch::scale(scale)?),
        };
        Ok((Distribution::Random, Arc::new(stats)))
    }

    fn examine(&self, scan: &mut Scan) -> Result<Arc<TableStats>> {
        self.files.examine(scan)
    }
}
