//! Parquet files as members of a set.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use shardlift_builtins::memory::Memory;
use shardlift_builtins::scan::Predicate;
use shardlift_plan::{DataType, Result};

use super::columns::Found;
use super::location::Location;
use super::scan::Wanted;
use super::{Description, Kind, types};
use crate::feed::{Batch, Batches, Pieces};
use crate::parquet::{ParquetFile, ParquetScan, ScanField};

/// What a node must know of a file before it opens it.
#[derive(Serialize, Deserialize)]
pub(super) struct Shape {
    /// Of each field that has one.
    pub types: Vec<Option<DataType>>,
    groups: usize,
}

pub(super) fn describe(file: ParquetFile) -> Description {
    let fields = file.columns().iter().enumerate().map(|(position, column)| {
        let found =
            if file.is_untyped(position) { Found::Nothing } else { Found::Type(column.ty.clone()) };
        (column.name.clone(), found)
    });
    let types = file.columns().iter().map(|column| column.ty.clone().ok()).collect();
    let kind = Kind::Parquet(Shape { types, groups: file.groups().len() });
    let (fields, rows) = (fields.collect(), file.rows());
    Description { kind, fields, rows, is_partial: false, footer: Some(Arc::new(file)) }
}

/// The row groups of one file, in the types of the set.
pub(super) struct RowGroups {
    location: Location,
    groups: usize,
    wanted: Vec<Wanted>,
    /// For each that is wanted.
    fields: Vec<ScanField>,
    predicates: Vec<Predicate>,
    uses_statistics: bool,
    memory: Memory,
    /// From the first row group that this node reads to the file's last.
    scan: Mutex<Option<Arc<ParquetScan>>>,
}

impl RowGroups {
    pub fn new(
        location: Location,
        shape: &Shape,
        wanted: Vec<Wanted>,
        uses_statistics: bool,
        memory: Memory,
    ) -> Self {
        let field = |Wanted { field, scanned }: &Wanted| {
            let ty = shape.types[*field].unwrap_or(scanned.ty);
            let warden = scanned.warden.clone().filter(|_| ty == scanned.ty);
            ScanField { position: *field, ty, is_used: scanned.is_used, warden }
        };
        let (fields, groups) = (wanted.iter().map(field).collect(), shape.groups);
        let (predicates, scan) = Default::default();
        Self { location, groups, wanted, fields, predicates, uses_statistics, memory, scan }
    }

    /// Says whether it will test `predicate`. If not, it delivers the fields for the caller to test.
    /// `place` tells which of the wanted fields a column is.
    pub fn adopt(&mut self, predicate: &Predicate, place: impl Fn(usize) -> Option<usize>) -> bool {
        // A predicate's constants are of the set's type.
        let unconverted = |at: &usize| self.fields[*at].ty == self.wanted[*at].scanned.ty;
        let Some(own) = predicate.renumbered(|column| place(column).filter(unconverted)) else {
            predicate.columns().filter_map(place).for_each(|at| self.fields[at].is_used = true);
            return false;
        };
        self.predicates.push(own);
        true
    }

    fn scan(&self, group: usize) -> Result<Arc<ParquetScan>> {
        let mut kept = self.scan.lock();
        let open = || {
            let file = Arc::new(ParquetFile::open(self.location.clone())?);
            if file.groups().len() != self.groups {
                return Err(self.location.changed());
            }
            let (fields, memory) = (self.fields.clone(), self.memory.clone());
            ParquetScan::new(file, fields, &self.predicates, self.uses_statistics, memory)
                .map(Arc::new)
        };
        let scan = kept.take().map_or_else(open, Ok)?;
        *kept = (group + 1 < self.groups).then(|| scan.clone());
        Ok(scan)
    }

    fn widen(&self, (rows, arrays): Batch) -> Result<Batch> {
        let arrays = arrays.into_iter().zip(&self.fields).zip(&self.wanted);
        let arrays = arrays.map(|((array, own), Wanted { scanned, .. })| match own.is_used {
            true => {
                types::widen(array, own.ty, scanned.ty, &scanned.column.name, &self.location.name)
            }
            false => Ok(array),
        });
        Ok((rows, arrays.collect::<Result<_>>()?))
    }
}

impl Pieces for RowGroups {
    fn count(&self) -> usize {
        self.groups
    }

    fn read(self: Arc<Self>, group: usize) -> Result<Batches> {
        let batches = self.scan(group)?.read(group)?;
        Ok(Box::new(batches.map(move |batch| self.widen(batch?))))
    }
}
