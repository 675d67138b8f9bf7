//! What finished pipelines hand to later ones, and the text that their rows point into.

use std::any::Any;
use std::sync::Arc;

use shardlift_builtins::call::TextArena;
use shardlift_builtins::join::JoinTable;
use shardlift_codegen::{Pipeline, PipelineId};

use crate::sink::Product;

/// Computed and received text. A row may pass on a pointer that it got from an earlier table.
#[derive(Default)]
pub(crate) struct Texts {
    pub own: Vec<TextArena>,
    pub earlier: Vec<Arc<Texts>>,
}

impl Texts {
    pub fn join(mut self, other: Self) -> Self {
        self.own.extend(other.own);
        self.earlier.extend(other.earlier);
        self
    }
}

#[derive(Clone)]
pub(crate) struct Finished {
    pub id: PipelineId,
    pub product: Product,
    pub texts: Arc<Texts>,
}

/// The results that one pipeline reads. Each is freed with the last pipeline that holds it.
#[derive(Clone, Default)]
pub struct Needed(pub(crate) Vec<Finished>);

impl Needed {
    pub(crate) fn product(&self, pipeline: PipelineId) -> Option<&Product> {
        self.0.iter().find(|it| it.id == pipeline).map(|it| &it.product)
    }

    pub(crate) fn join_table(&self, pipeline: PipelineId) -> Option<&JoinTable> {
        self.product(pipeline)?.join_table()
    }

    /// What the host [left](crate::FragmentRun::finish_spilled) in place of a pipeline's result.
    pub fn spilled<T: Any + Send + Sync>(&self, pipeline: PipelineId) -> Option<Arc<T>> {
        match self.product(pipeline)? {
            Product::Spilled(rows) => rows.clone().downcast().ok(),
            _ => None,
        }
    }

    /// Lets go of all that `pipeline` does not need.
    pub fn keep_for(&mut self, pipeline: &Pipeline) {
        self.0.retain(|it| pipeline.needs.contains(&it.id));
    }

    /// What the rows that `pipeline` keeps may point into.
    pub(crate) fn texts_for(&self, pipeline: &Pipeline) -> Vec<Arc<Texts>> {
        let has_text = || pipeline.sink.layout().columns.iter().any(|it| it.ty.is_held_as_text());
        match !self.0.is_empty() && has_text() {
            true => self.0.iter().map(|it| it.texts.clone()).collect(),
            false => Vec::new(),
        }
    }
}
