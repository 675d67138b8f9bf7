//! Reads the sources that are not tables. A source is cut into pieces, which are dealt out to the
//! nodes; within a node, each driver takes the next piece when it has finished its last.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_schema::SchemaRef;
use shardlift_builtins::arrow::schema;
use shardlift_builtins::scan::Predicate;
use shardlift_plan::{DataType, Error, Result, Scan, Source};

use crate::files::FileScan;
use crate::tpch::TpchScan;

/// Says that this is number `node`, from 0, of the `nodes` that read a source together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Share {
    pub node: usize,
    pub nodes: usize,
}

/// The columns wanted, each by its position in the source and its type in the plan.
pub(crate) type Projection = Vec<(usize, DataType)>;

/// Batches as their number of rows and their columns.
pub(crate) type Batches = Box<dyn Iterator<Item = Result<(usize, Vec<ArrayRef>)>> + Send>;

/// A source that every node cuts in the same way.
pub(crate) trait Pieces: Send + Sync {
    fn count(&self) -> usize;

    fn read(self: Arc<Self>, piece: usize) -> Result<Batches>;
}

/// One node's share of a source.
#[derive(Clone)]
pub struct Feed {
    pieces: Arc<dyn Pieces>,
    schema: SchemaRef,
    next_piece: Arc<AtomicUsize>,
    stride: usize,
}

/// One driver's batches.
pub struct FeedReader {
    feed: Feed,
    piece: Batches,
}

impl Feed {
    /// Reads the columns of `scan`, and leaves its filters to the caller. Rows that fail
    /// `predicates` may be left out.
    pub fn open(scan: &Scan, predicates: &[Predicate], share: Share) -> Result<Self> {
        let columns: Projection =
            scan.columns.iter().map(|(column, at)| (*at, column.ty)).collect();
        match &scan.source {
            Source::Files(layout) => {
                // Its pieces are this node's alone.
                let own = FileScan::new(layout, scan, predicates, share)?;
                Ok(Self::of(own, &columns, Share { node: 0, nodes: 1 }))
            }
            Source::Tpch { table, scale } => {
                Ok(Self::of(TpchScan::new(table, scale, columns.clone())?, &columns, share))
            }
            Source::Table(_) | Source::Shared { .. } | Source::Arrow(_) => {
                Err(Error::internal("a table was read as a feed"))
            }
        }
    }

    pub(crate) fn of(pieces: impl Pieces + 'static, columns: &Projection, share: Share) -> Self {
        let (pieces, schema) = (Arc::new(pieces), schema(columns.iter().map(|&(_, ty)| ty)));
        Self { pieces, schema, next_piece: Arc::new(share.node.into()), stride: share.nodes }
    }

    /// Each batch goes to exactly one reader.
    pub fn reader(&self) -> FeedReader {
        FeedReader { feed: self.clone(), piece: Box::new(std::iter::empty()) }
    }
}

impl FeedReader {
    /// The share of the pieces that readers have taken.
    pub fn taken(&self) -> f64 {
        let Feed { pieces, next_piece, .. } = &self.feed;
        (next_piece.load(Ordering::Relaxed) as f64 / (pieces.count() + 1) as f64).min(1.0)
    }

    fn read(&mut self) -> Result<Option<RecordBatch>> {
        let Feed { pieces, schema, next_piece, stride } = &self.feed;
        loop {
            if let Some((rows, columns)) = self.piece.next().transpose()? {
                let options = RecordBatchOptions::new().with_row_count(Some(rows));
                let batch = RecordBatch::try_new_with_options(schema.clone(), columns, &options);
                return batch.map(Some).map_err(Error::internal);
            }
            let piece = next_piece.fetch_add(*stride, Ordering::Relaxed);
            if piece >= pieces.count() {
                return Ok(None);
            }
            self.piece = pieces.clone().read(piece)?;
        }
    }
}

impl Iterator for FeedReader {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().transpose()
    }
}
