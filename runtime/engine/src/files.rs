//! The files that one statement reads.

use std::cell::{Cell, Ref, RefCell};
use std::sync::Arc;

use shardlift_node::pool::Pool;
use shardlift_plan::{FileRequest, Scan, Source, TableStats};
use shardlift_sql::File;
use shardlift_storage::{FileAccess, FileSet, Sampling, as_misfit, is_misfit};

use crate::{Error, Response, Result, SqlState};

/// Each set is opened once, so that all who ask see the same files.
pub(crate) struct Files {
    pub access: FileAccess,
    /// The workers, one of which is planning the statement.
    pool: Pool,
    pub sampling: Cell<Sampling>,
    has_promises: Cell<bool>,
    opened: RefCell<Vec<Opened>>,
}

struct Opened {
    request: FileRequest,
    set: FileSet,
}

/// What planning has assumed about a statement's files.
#[derive(Default)]
pub(crate) struct Assumptions {
    notices: Vec<String>,
    /// Whether a scan may meet a value that its column's type or statistics do not hold.
    pub are_guesses: bool,
}

impl Files {
    pub fn new(access: FileAccess, pool: Pool) -> Self {
        let (sampling, has_promises, opened) = Default::default();
        Self { access, pool, sampling, has_promises, opened }
    }

    pub fn open(&self, request: &FileRequest) -> Result<File> {
        let mut opened = self.opened.borrow_mut();
        let position = opened.iter().position(|it| it.request == *request).unwrap_or(opened.len());
        if position == opened.len() {
            if FileSet::may_wait(request, self.sampling.get()) {
                self.give_way();
            }
            let set = FileSet::open(request, self.sampling.get(), &self.access)?;
            opened.push(Opened { request: request.clone(), set });
        }
        let set = &opened[position].set;
        Ok(File { source: set.source().clone(), columns: set.columns() })
    }

    /// Forgets the files that were opened.
    pub fn start_over(&self, sampling: Sampling) {
        self.opened.borrow_mut().clear();
        self.sampling.set(sampling);
    }

    /// Comes before the planner waits for anything.
    pub fn give_way(&self) {
        self.pool.give_way();
    }

    pub fn stats(&self, source: &Source) -> Result<Arc<TableStats>> {
        self.set_of(source).map(|set| Arc::new(set.stats()))
    }

    pub fn are_local(&self, source: &Source) -> bool {
        self.set_of(source).is_ok_and(|set| set.has_local_files())
    }

    pub fn examine(&self, scan: &mut Scan) -> Result<Arc<TableStats>> {
        let (stats, promise) = self.set_of(&scan.source)?.examine(scan);
        self.has_promises.update(|has| has || promise.is_some());
        scan.promise = promise.map(Arc::new);
        Ok(Arc::new(stats))
    }

    fn set_of(&self, source: &Source) -> Result<Ref<'_, FileSet>> {
        let found = Ref::filter_map(self.opened.borrow(), |opened| {
            opened.iter().map(|it| &it.set).find(|set| set.source() == source)
        });
        found.map_err(|_| Error::internal("a plan reads files that were not opened"))
    }

    /// The binder takes a column that is unreadable or seems empty for text, and may stumble over
    /// that, or over a key that the sample did not have.
    pub fn cause_of(&self, error: Error, sql: &str) -> Error {
        let codes = [SqlState::UNDEFINED_FUNCTION, SqlState::TYPE_MISMATCH, SqlState::CANNOT_CAST];
        let is_about_text = codes.contains(&error.code()) && error.message().contains("text");
        if !is_about_text && error.code() != SqlState::UNDEFINED_COLUMN {
            return error;
        }
        let (opened, sql) = (self.opened.borrow(), sql.to_lowercase());
        if opened.iter().any(|it| it.set.has_gaps()) {
            return as_misfit(error);
        }
        let mut unreadable = opened.iter().flat_map(|it| it.set.unreadable());
        let cause = unreadable.find(|(name, _)| sql.contains(&name.to_lowercase()));
        cause.filter(|_| is_about_text).map_or(error, |(_, cause)| cause.clone())
    }

    pub fn assumptions(&self) -> Assumptions {
        let opened = self.opened.borrow();
        Assumptions {
            notices: opened.iter().flat_map(|it| it.set.notices()).cloned().collect(),
            are_guesses: self.has_promises.get() || opened.iter().any(|it| it.set.is_guessed()),
        }
    }
}

impl Assumptions {
    /// Adds the notices to a response. A guess that proves wrong before the first row is an error
    /// here, while the statement can still be run again.
    pub fn confirm(self, mut response: Response) -> Result<Response> {
        match &mut response {
            Response::Done(done) => done.notices.extend(self.notices),
            Response::Rows(rows) => {
                rows.notices = self.notices;
                if self.are_guesses
                    && let Some(error) = rows.first_error().filter(|it| is_misfit(it))
                {
                    return Err(error.clone());
                }
            }
        }
        Ok(response)
    }
}
