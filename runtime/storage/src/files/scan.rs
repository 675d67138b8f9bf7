//! A scan of a set of files, as one node sees it. Making it opens no file.

use std::iter::repeat_n;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::{DataType as ArrowType, Field, Schema, SchemaRef};
use shardlift_builtins::arrow::{array_of, arrow_type};
use shardlift_builtins::memory::Memory;
use shardlift_builtins::scan::{Predicate, Sift};
use shardlift_plan::{DataType, Error, Expr, Result, Scan, Value};

use super::location::Location;
use super::parquet::RowGroups;
use super::promise::Warden;
use super::text::TextScan;
use super::{Column, Input, Kind, Layout, Origin, ipc, prune};
use crate::codec;
use crate::feed::{Batch, Batches, Pieces};
use crate::sieve::Sieve;

/// One of a scan's columns, in all its files.
pub(super) struct Scanned {
    pub ty: DataType,
    pub column: Column,
    /// If not, only predicates read it.
    pub is_used: bool,
    pub warden: Option<Arc<Warden>>,
}

/// A field of one file that a scan wants, and the column that it is to become.
#[derive(Clone)]
pub(super) struct Wanted {
    pub field: usize,
    pub scanned: Arc<Scanned>,
}

pub struct FileScan {
    columns: Arc<[Arc<Scanned>]>,
    /// Each is a file and one of its pieces.
    pieces: Vec<(Arc<Member>, usize)>,
    is_remote: bool,
}

/// One file of the scan.
struct Member {
    location: Location,
    fields: Arc<dyn Pieces>,
    /// For each of the scan's columns. `None` stands for the next of the fields.
    constants: Vec<Option<Value>>,
    /// Those that the reader of its fields does not test.
    predicates: Vec<Predicate>,
}

impl FileScan {
    pub fn new(
        layout: &[u8],
        scan: &Scan,
        sift: &Sift,
        nodes: usize,
        memory: &Memory,
    ) -> Result<Self> {
        let Layout { inputs, columns, uses_statistics } =
            codec::decode(layout).ok_or_else(|| Error::internal("a plan's files are garbled"))?;
        let columns = scan.columns.iter().enumerate().map(|(number, &(own, position))| {
            let column = columns[position].clone();
            column.ty.clone()?;
            let promised = scan.promised(position);
            let warden =
                promised.map(|it| Arc::new(Warden::new(it, &column.name, own.ty, sift.is_coded)));
            Ok(Arc::new(Scanned {
                ty: own.ty,
                column,
                is_used: !sift.unused.contains(&number),
                warden,
            }))
        });
        let columns = columns.collect::<Result<Arc<[_]>>>()?;

        let (mut pieces, files, mut is_remote) = (Vec::new(), inputs.len(), false);
        for Input { location, kind, origins } in inputs {
            if is_excluded(scan, &origins) {
                continue;
            }
            let (mut wanted, mut constants, mut places) = (Vec::new(), Vec::new(), Vec::new());
            for (&(_, position), scanned) in scan.columns.iter().zip(&*columns) {
                let (constant, field) = match &origins[position] {
                    Origin::Constant(value) => (Some(value.clone()), None),
                    &Origin::Field(field) => (None, Some(field)),
                };
                constants.push(constant);
                places.push(field.map(|_| wanted.len()));
                wanted.extend(field.map(|field| Wanted { field, scanned: scanned.clone() }));
            }
            let (mut predicates, own, memory) =
                (sift.predicates.clone(), location.clone(), memory.clone());
            let fields: Arc<dyn Pieces> = match kind {
                Kind::Parquet(shape) => {
                    let mut groups = RowGroups::new(own, &shape, wanted, uses_statistics, memory);
                    predicates
                        .retain(|predicate| !groups.adopt(predicate, |column| places[column]));
                    Arc::new(groups)
                }
                Kind::Arrow => Arc::new(ipc::IpcScan { location: own, wanted, memory }),
                Kind::Text(file) => {
                    Arc::new(TextScan::new(own, file, wanted, (nodes, files), memory))
                }
            };
            is_remote |= location.is_remote();
            let member = Arc::new(Member { location, fields, constants, predicates });
            pieces.extend((0..member.fields.count()).map(|piece| (member.clone(), piece)));
        }
        Ok(Self { columns, pieces, is_remote })
    }

    pub fn schema(&self) -> SchemaRef {
        let ty = |column: &Arc<Scanned>| match &column.warden {
            _ if !column.is_used => ArrowType::Null,
            Some(warden) if warden.codes() => ArrowType::UInt16,
            _ => arrow_type(column.ty),
        };
        let fields = self.columns.iter().map(|column| Field::new("", ty(column), true));
        Arc::new(Schema::new(fields.collect::<Vec<_>>()))
    }
}

/// Whether no row of a file can pass the scan's filter.
fn is_excluded(scan: &Scan, origins: &[Origin]) -> bool {
    let constant = |expr: &Expr| {
        let (_, position) = scan.columns.iter().find(|(own, _)| Some(*own) == expr.as_column())?;
        match &origins[*position] {
            Origin::Constant(value) => Some(value),
            Origin::Field(_) => None,
        }
    };
    scan.filter.iter().any(|term| matches!(prune::truth(term, &constant), Some(None | Some(false))))
}

impl Pieces for FileScan {
    fn count(&self) -> usize {
        self.pieces.len()
    }

    fn claim(&self, piece: usize) -> usize {
        let (member, piece) = &self.pieces[piece];
        member.fields.claim(*piece)
    }

    fn read(self: Arc<Self>, piece: usize) -> Result<Batches> {
        let (member, piece) = self.pieces[piece].clone();
        let (batches, columns) = (member.fields.clone().read(piece)?, self.columns.clone());
        let mut sieve =
            Sieve::new(&member.predicates, columns.iter().map(|it| (it.ty, it.is_used)));
        Ok(Box::new(batches.map(move |batch| member.finish(batch?, &columns, &mut sieve))))
    }

    fn is_remote(&self) -> bool {
        self.is_remote
    }
}

impl Member {
    /// Makes a batch of the scan from one of the file's fields.
    fn finish(
        &self,
        (rows, fields): Batch,
        columns: &[Arc<Scanned>],
        sieve: &mut Sieve,
    ) -> Result<Batch> {
        if rows == 0 {
            return Ok((0, Vec::new()));
        }
        let mut fields = fields.into_iter();
        let arrays =
            self.constants.iter().zip(columns).filter_map(|(constant, column)| match constant {
                Some(value) => Some(array_of(repeat_n(value, rows), column.ty)),
                None => fields.next(),
            });
        let (rows, arrays) = sieve.filter((rows, arrays.collect()))?;
        let checked = |(array, column): (ArrayRef, &Arc<Scanned>)| match &column.warden {
            Some(warden) if column.is_used && rows > 0 => warden.admit(array, &self.location),
            _ => Ok(array),
        };
        Ok((rows, arrays.into_iter().zip(columns).map(checked).collect::<Result<_>>()?))
    }
}
