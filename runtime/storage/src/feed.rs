//! Reads the sources that are not tables. A source is cut into pieces. When a driver has finished
//! one, it joins its node's current piece if that has room, and otherwise the node gets another.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_schema::SchemaRef;
use futures_util::future::BoxFuture;
use shardlift_builtins::arrow::schema;
use shardlift_builtins::memory::Memory;
use shardlift_builtins::scan::Sift;
use shardlift_plan::{DataType, Error, Result, Scan, Source};
use tokio::sync::Mutex;

use crate::files::{FileScan, aside};
use crate::tpch::TpchScan;

/// Says that this is number `node`, from 0, of the `nodes` that read a source together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Share {
    pub node: usize,
    pub nodes: usize,
}

/// Counts the pieces of one source that the nodes have asked for.
pub trait Dealer: Send + Sync {
    /// How many were asked for before, on any node.
    fn next(&self) -> BoxFuture<'_, Result<usize>>;
}

/// The columns wanted, each by its position in the source and its type in the plan.
pub(crate) type Projection = Vec<(usize, DataType)>;

/// A number of rows and their columns. Without rows, the columns may be left out.
pub(crate) type Batch = (usize, Vec<ArrayRef>);
pub(crate) type Batches = Box<dyn Iterator<Item = Result<Batch>> + Send>;

/// A source that every node cuts in the same way.
pub(crate) trait Pieces: Send + Sync {
    fn count(&self) -> usize;

    /// Notes that a piece is this node's, and says how many drivers may read it. A node claims its
    /// pieces in their order.
    fn claim(&self, _piece: usize) -> usize {
        1
    }

    fn read(self: Arc<Self>, piece: usize) -> Result<Batches>;

    /// Whether reading waits for the network.
    fn is_remote(&self) -> bool {
        false
    }
}

/// One node's share of a source.
pub struct Feed {
    pieces: Arc<dyn Pieces>,
    schema: SchemaRef,
    share: Share,
    /// Without one, the pieces go to the nodes in turn.
    dealer: Option<Box<dyn Dealer>>,
    /// The last piece that this node got, and how many more drivers may read it.
    current: Mutex<Option<(usize, usize)>>,
}

/// One driver's batches.
pub struct FeedReader {
    feed: Arc<Feed>,
    piece: Option<Batches>,
    taken: usize,
}

impl Feed {
    /// Reads the columns of `scan`. Of files it gives only what `sift` asks for.
    pub fn open(scan: &Scan, sift: &Sift, share: Share, memory: &Memory) -> Result<Self> {
        match &scan.source {
            Source::Files(layout) => {
                let files = FileScan::new(layout, scan, sift, share.nodes, memory)?;
                Ok(Self::new(files.schema(), files, share))
            }
            Source::Tpch { table, scale } => {
                let columns: Projection =
                    scan.columns.iter().map(|(it, at)| (*at, it.ty)).collect();
                Ok(Self::of(TpchScan::new(table, scale, columns.clone())?, &columns, share))
            }
            Source::Table(_) | Source::Shared { .. } | Source::Arrow(_) => {
                Err(Error::internal("a table was read as a feed"))
            }
        }
    }

    pub(crate) fn of(pieces: impl Pieces + 'static, columns: &Projection, share: Share) -> Self {
        Self::new(schema(columns.iter().map(|&(_, ty)| ty)), pieces, share)
    }

    fn new(schema: SchemaRef, pieces: impl Pieces + 'static, share: Share) -> Self {
        Self { pieces: Arc::new(pieces), schema, share, dealer: None, current: Mutex::default() }
    }

    /// Each node starts with the piece of its own number, and then asks `dealer` for the others.
    pub fn dealt_by(self, dealer: Box<dyn Dealer>) -> Self {
        Self { dealer: (self.pieces.count() > self.share.nodes).then_some(dealer), ..self }
    }

    /// Each batch goes to exactly one reader.
    pub fn reader(self: Arc<Self>) -> FeedReader {
        FeedReader { feed: self, piece: None, taken: 0 }
    }

    async fn next_piece(&self) -> Result<Option<usize>> {
        let (mut current, count) = (self.current.lock().await, self.pieces.count());
        let (piece, seats) = match *current {
            Some((last, _)) if last >= count => return Ok(None),
            Some((piece, seats)) if seats > 0 => (piece, seats),
            last => {
                let piece = match (last, &self.dealer) {
                    (None, _) => self.share.node,
                    (_, Some(dealer)) => self.share.nodes + dealer.next().await?,
                    (Some((last, _)), None) => last + self.share.nodes,
                };
                (piece, if piece < count { self.pieces.claim(piece) } else { 1 })
            }
        };
        *current = Some((piece, seats - 1));
        Ok((piece < count).then_some(piece))
    }

    async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
        if self.pieces.is_remote() { aside(work).await } else { Ok(work()) }
    }

    /// All batches of a local source that has no dealer.
    #[cfg(test)]
    pub(crate) fn batches(self) -> impl Iterator<Item = Result<RecordBatch>> {
        use futures_util::FutureExt;
        let mut reader = Arc::new(self).reader();
        let all = std::iter::from_fn(move || reader.read().now_or_never().unwrap().transpose());
        all.filter(|batch| !batch.as_ref().is_ok_and(|batch| batch.num_rows() == 0))
    }
}

impl FeedReader {
    /// The share of the pieces that had been taken when it took its last.
    pub fn taken(&self) -> f64 {
        self.taken as f64 / (self.feed.pieces.count() + 1) as f64
    }

    /// A batch may be empty, so that a driver can yield while it finds no rows.
    pub async fn read(&mut self) -> Result<Option<RecordBatch>> {
        let feed = &*self.feed;
        let mut batches = match self.piece.take() {
            Some(batches) => batches,
            None => {
                let piece = feed.next_piece().await?;
                self.taken = 1 + piece.unwrap_or(feed.pieces.count());
                let Some(piece) = piece else { return Ok(None) };
                let pieces = feed.pieces.clone();
                feed.run(move || pieces.read(piece)).await??
            }
        };
        let next = feed.run(move || batches.next().map(|batch| (batch, batches))).await?;
        let (batch, rest) = next.unzip();
        self.piece = rest;
        let Some((rows @ 1.., columns)) = batch.transpose()? else {
            return Ok(Some(RecordBatch::new_empty(feed.schema.clone())));
        };
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch = RecordBatch::try_new_with_options(feed.schema.clone(), columns, &options);
        batch.map(Some).map_err(Error::internal)
    }
}
