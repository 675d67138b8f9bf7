//! Deals the pieces of a scan of files to the nodes, each time that one asks the coordinator. So a
//! slow node, or one whose pieces are costly, gets fewer.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use shardlift_plan::{Error, Fragment, FragmentId, Operator, Result, Scan, Source};
use shardlift_storage::Dealer;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::message::{COORDINATOR, Note};
use crate::query::Query;

/// A fragment, and a position among its scans of files.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct ScanId(FragmentId, usize);

#[derive(Serialize, Deserialize)]
pub(crate) enum Deal {
    Ask,
    /// How many pieces were asked for before.
    Answer(usize),
}

/// One node's part in the dealing for a query.
#[derive(Default)]
pub(crate) struct Deals {
    asked: Mutex<FxHashMap<ScanId, usize>>,
    answers: Mutex<FxHashMap<ScanId, UnboundedSender<usize>>>,
}

/// The layouts of a fragment's scans of files. Decoding has given each an allocation of its own,
/// by which its copy in a pipeline is known even if another scan is equal to it.
pub(crate) struct FileScans(FragmentId, Vec<Arc<[u8]>>);

struct Asker {
    query: Arc<Query>,
    scan: ScanId,
    answers: tokio::sync::Mutex<UnboundedReceiver<usize>>,
}

impl Query {
    pub fn deal(&self, from: usize, scan: ScanId, deal: Deal) {
        match deal {
            Deal::Ask => {
                let asked =
                    *self.deals.asked.lock().entry(scan).and_modify(|it| *it += 1).or_insert(0);
                self.send(from, Note::Deal(scan, Deal::Answer(asked)));
            }
            // A scan that has ended early wants none.
            Deal::Answer(asked) => {
                _ = self.deals.answers.lock().get(&scan).map(|it| it.send(asked))
            }
        }
    }
}

impl FileScans {
    pub fn of(fragment: &Fragment) -> Self {
        let mut layouts = Vec::new();
        fragment.plan.walk(&mut |plan| {
            if let Operator::Scan(Scan { source: Source::Files(layout), .. }) = &plan.operator {
                layouts.push(layout.clone());
            }
        });
        Self(fragment.id, layouts)
    }

    pub fn dealer(&self, layout: &Arc<[u8]>, query: &Arc<Query>) -> Result<Box<dyn Dealer>> {
        let (sender, answers) = unbounded_channel();
        let scan =
            self.1.iter().position(|own| Arc::ptr_eq(own, layout)).map(|at| ScanId(self.0, at));
        let scan = scan.filter(|&scan| query.deals.answers.lock().insert(scan, sender).is_none());
        let scan =
            scan.ok_or_else(|| Error::internal("a scan of files is unknown, or runs twice"))?;
        Ok(Box::new(Asker { query: query.clone(), scan, answers: answers.into() }))
    }
}

impl Dealer for Asker {
    fn next(&self) -> BoxFuture<'_, Result<usize>> {
        Box::pin(async {
            self.query.send(COORDINATOR, Note::Deal(self.scan, Deal::Ask));
            let answer = self.answers.lock().await.recv().await;
            answer.ok_or_else(|| Error::internal("a scan of files has outlived its query"))
        })
    }
}
