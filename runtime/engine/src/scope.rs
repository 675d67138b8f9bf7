//! What one statement can read: a snapshot of the catalog, and files.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use shardlift_optimizer::Statistics;
use shardlift_plan::{ColumnDef, Distribution, RelationName, Source, TableStats};
use shardlift_sql::{Catalog, File, PreparedStatements, Relation};
use shardlift_storage::tpch::{self, TpchTable};
use shardlift_storage::{self as storage, ParquetFile, Snapshot};

use crate::{Error, Result};

pub(crate) struct Scope {
    pub snapshot: Arc<Snapshot>,
    pub prepared: Option<Arc<PreparedStatements>>,
    search_path: Arc<[String]>,
    /// So that the binder and the optimizer read each footer once, and see the same one.
    files: RefCell<HashMap<String, Rc<ParquetFile>>>,
}

impl Scope {
    pub fn new(snapshot: Arc<Snapshot>, search_path: Arc<[String]>) -> Self {
        Self { snapshot, prepared: None, search_path, files: RefCell::default() }
    }

    fn open(&self, path: &str) -> Result<Rc<ParquetFile>> {
        if let Some(file) = self.files.borrow().get(path) {
            return Ok(file.clone());
        }
        let file = Rc::new(ParquetFile::open(path)?);
        self.files.borrow_mut().insert(path.to_owned(), file.clone());
        Ok(file)
    }
}

impl Catalog for Scope {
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
        self.prepared.as_deref()
    }

    fn relation_names(&self) -> Vec<String> {
        self.snapshot.relations().map(|(name, _)| name.name.clone()).collect()
    }

    fn file(&self, path: &str) -> Result<File> {
        // The nodes keep the working directory that they started in.
        let absolute = std::path::absolute(path).ok();
        let path = absolute.as_deref().and_then(|path| path.to_str()).unwrap_or(path);
        let file = self.open(path)?;
        let columns = file.columns().iter().map(|column| {
            Ok(ColumnDef { name: column.name.clone(), ty: column.ty.clone()?, not_null: false })
        });
        let columns = columns.collect::<Result<_>>()?;
        Ok(File { source: Source::Parquet { path: path.to_owned() }, columns })
    }
}

impl Statistics for Scope {
    fn describe(&self, source: &Source) -> Result<(Distribution, Arc<TableStats>)> {
        let stats = match source {
            Source::Table(id) => {
                let table = self.snapshot.table(*id)?;
                return Ok((table.table().distribution.clone(), table.stats()?));
            }
            Source::Parquet { path } => self.open(path)?.stats(),
            Source::Shared { .. } => return Err(Error::internal("a WITH query is not stored")),
            Source::Tpch { table, scale } => TpchTable::named(table)?.stats(tpch::scale(scale)?),
        };
        Ok((Distribution::Random, Arc::new(stats)))
    }
}
