//! One node's share of a set of files.

use std::iter::repeat_n;
use std::sync::Arc;

use arrow_array::ArrayRef;
use shardlift_builtins::arrow::array_of;
use shardlift_builtins::scan::Predicate;
use shardlift_plan::{DataType, Error, Expr, Result, Scan, Value};

use super::parquet::RowGroups;
use super::text::TextScan;
use super::{Column, Input, Kind, Layout, Origin, ipc, prune};
use crate::codec;
use crate::feed::{Batches, Pieces, Share};

/// A field of one file that a scan wants, and the column that it is to become.
#[derive(Clone)]
pub(super) struct Wanted {
    pub field: usize,
    pub ty: DataType,
    pub column: Arc<Column>,
}

pub struct FileScan {
    /// Each is a file and one of its pieces.
    pieces: Vec<(Arc<OpenFile>, usize)>,
}

struct OpenFile {
    fields: Arc<dyn Pieces>,
    /// For each of the scan's columns. `None` stands for the next of the fields.
    constants: Vec<Option<(Value, DataType)>>,
}

impl FileScan {
    pub fn new(layout: &[u8], scan: &Scan, predicates: &[Predicate], share: Share) -> Result<Self> {
        let Layout { inputs, columns } =
            codec::decode(layout).ok_or_else(|| Error::internal("a plan's files are garbled"))?;
        let columns: Vec<_> = columns.into_iter().map(Arc::new).collect();
        scan.columns.iter().try_for_each(|&(_, at)| columns[at].ty.clone().map(drop))?;

        let (mut pieces, files) = (Vec::new(), inputs.len());
        for (turn, Input { location, kind, origins }) in inputs.into_iter().enumerate() {
            if is_excluded(scan, &origins) {
                continue;
            }
            let (mut wanted, mut constants) = (Vec::new(), Vec::new());
            for &(own, position) in &scan.columns {
                constants.push(match &origins[position] {
                    Origin::Constant(value) => Some((value.clone(), own.ty)),
                    &Origin::Field(field) => {
                        wanted.push(Wanted {
                            field,
                            ty: own.ty,
                            column: columns[position].clone(),
                        });
                        None
                    }
                });
            }
            // Each file's first piece goes to another node than the last file's.
            let share = Share { node: (share.node + turn) % share.nodes, ..share };
            let fields: Arc<dyn Pieces> = match kind {
                Kind::Parquet(types) => {
                    let field = |column: usize| {
                        constants[column]
                            .is_none()
                            .then(|| constants[..column].iter().filter(|it| it.is_none()).count())
                    };
                    let predicates: Vec<_> =
                        predicates.iter().filter_map(|it| it.renumbered(field)).collect();
                    Arc::new(RowGroups::new(location, &types, wanted, &predicates, share)?)
                }
                Kind::Arrow if share.node != 0 => continue,
                Kind::Arrow => Arc::new(ipc::IpcScan { location, wanted }),
                Kind::Text(file) => Arc::new(TextScan::new(location, file, wanted, share, files)?),
            };
            let file = Arc::new(OpenFile { fields, constants });
            pieces.extend((0..file.fields.count()).map(|piece| (file.clone(), piece)));
        }
        Ok(Self { pieces })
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

    fn read(self: Arc<Self>, piece: usize) -> Result<Batches> {
        let (file, piece) = self.pieces[piece].clone();
        let batches = file.fields.clone().read(piece)?;
        Ok(Box::new(
            batches.map(move |it| it.map(|(rows, fields)| (rows, file.complete(rows, fields)))),
        ))
    }
}

impl OpenFile {
    fn complete(&self, rows: usize, fields: Vec<ArrayRef>) -> Vec<ArrayRef> {
        let mut fields = fields.into_iter();
        let columns = self.constants.iter().filter_map(|constant| match constant {
            Some((value, ty)) => Some(array_of(repeat_n(value, rows), *ty)),
            None => fields.next(),
        });
        columns.collect()
    }
}
