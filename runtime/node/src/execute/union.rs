//! Carries batches from the branches of a union to the pipeline that reads it, within a fragment.

use std::sync::Arc;

use arrow_array::RecordBatch;
use futures_util::future::BoxFuture;
use shardlift_pipeline::{Pipeline, Sink, Source};
use shardlift_plan::Result;
use tokio::sync::{Mutex, mpsc};

use super::{BatchReader, BatchSource, BatchWriter, Demand};

/// Batches that may wait in one union.
const CAPACITY: usize = 16;

pub struct UnionReader(Mutex<Queue>);

struct Queue {
    batches: mpsc::Receiver<Option<RecordBatch>>,
    /// The branches that have not sent their end, which is `None`.
    open: usize,
}

/// One branch. If it is dropped without [`end`](Self::end), the reader waits to be cancelled.
pub struct UnionWriter {
    batches: mpsc::Sender<Option<RecordBatch>>,
    end: mpsc::OwnedPermit<Option<RecordBatch>>,
}

/// For each pipeline, the union that it reads and the one that it writes.
pub fn connect(pipelines: &[Pipeline]) -> Vec<(Option<Arc<UnionReader>>, Option<UnionWriter>)> {
    let mut ends: Vec<_> = pipelines.iter().map(|_| (None, None)).collect();
    for (reader, pipeline) in pipelines.iter().enumerate() {
        let Source::Union { number, .. } = pipeline.source else { continue };
        let is_branch = |&id: &usize| matches!(pipelines[id].sink, Sink::Output { union, .. } if union == Some(number));
        let branches: Vec<_> = (0..reader).filter(is_branch).collect();
        let (sender, batches) = mpsc::channel(CAPACITY + branches.len());
        ends[reader].0 =
            Some(Arc::new(UnionReader(Mutex::new(Queue { batches, open: branches.len() }))));
        for branch in branches {
            let end =
                sender.clone().try_reserve_owned().expect("there is room for each branch's end");
            ends[branch].1 = Some(UnionWriter { batches: sender.clone(), end });
        }
    }
    ends
}

impl UnionWriter {
    pub fn writer(&self) -> Box<dyn BatchWriter> {
        Box::new(self.batches.clone())
    }

    pub fn end(self) {
        self.end.send(None);
    }
}

impl BatchWriter for mpsc::Sender<Option<RecordBatch>> {
    fn write(&mut self, batch: RecordBatch) -> BoxFuture<'_, Result<Demand>> {
        Box::pin(async {
            Ok(self.send(Some(batch)).await.map_or(Demand::Enough, |()| Demand::More))
        })
    }

    fn finish(&mut self) -> BoxFuture<'_, Result<()>> {
        Box::pin(async { Ok(()) })
    }
}

impl BatchSource for UnionReader {
    fn reader(self: Arc<Self>) -> Box<dyn BatchReader> {
        Box::new(self)
    }
}

impl BatchReader for Arc<UnionReader> {
    fn next(&mut self) -> BoxFuture<'_, Result<Option<RecordBatch>>> {
        Box::pin(async {
            let mut queue = self.0.lock().await;
            while queue.open > 0 {
                match queue.batches.recv().await {
                    Some(Some(batch)) => return Ok(Some(batch)),
                    Some(None) => queue.open -= 1,
                    // A branch has failed, and its error is about to end the fragment.
                    None => std::future::pending().await,
                }
            }
            Ok(None)
        })
    }
}
