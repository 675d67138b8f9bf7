//! A compiled query.

use std::fmt;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{Schema, SchemaRef};
use shardlift_builtins::arrow::export;
use shardlift_pipeline::{Detail, list};
use shardlift_plan::{Error, Result, SqlState};
use shardlift_sql::{Argument, Query};

use crate::aggregation::{Grouping, aggregates_input};
use crate::plan::Template;
use crate::runner::fragment;
use crate::streaming::Streaming;
use crate::{Aggregation, Function};

/// A SELECT over one table, `input`, as machine code.
///
/// Any number of threads may run it at once. Clones share the code, which is freed with the last.
#[derive(Clone)]
pub struct Kernel {
    code: Code,
    template: Arc<Template>,
    schema: SchemaRef,
    parameters: usize,
    columns_read: Arc<[usize]>,
}

#[derive(Clone)]
enum Code {
    /// Its parameters have no values yet.
    Unbound,
    Streaming(Arc<Streaming>),
    Grouping(Arc<Grouping>),
}

impl Kernel {
    /// Compiles `sql` for batches of this schema. If it has parameters, [`bind`](Self::bind) them.
    pub fn compile(sql: &str, schema: &Schema) -> Result<Self> {
        Self::compile_with(sql, schema, &[])
    }

    /// As [`compile`](Self::compile), for a query that may call these functions too.
    pub fn compile_with(sql: &str, schema: &Schema, functions: &[Function]) -> Result<Self> {
        let template = Arc::new(Template::new(sql, schema, functions)?);
        template.compiling(|| {
            let (query, parameters) = template.describe()?;
            Self::new(&template, query, parameters, parameters == 0)
        })
    }

    /// The kernel for these values of `$1`, `$2` and so on. They are compiled in as literals are,
    /// so a value that changes with every batch is better passed as a column.
    pub fn bind(&self, values: &[Argument]) -> Result<Self> {
        if values.len() != self.parameters {
            return Err(self.wrong_parameters(values.len()));
        }
        let template = &self.template;
        template.compiling(|| Self::new(template, template.bind(values)?, self.parameters, true))
    }

    fn new(
        template: &Arc<Template>,
        query: Query,
        parameters: usize,
        is_bound: bool,
    ) -> Result<Self> {
        let fields = query.output.iter().map(|(name, column)| export::field(name, column.ty));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let planned = is_bound.then(|| template.plan(query)).transpose()?;
        let columns_read = match &planned {
            Some(planned) => planned.positions.as_slice().into(),
            None => (0..template.input.schema().fields().len()).collect(),
        };
        let code = match planned {
            None => Code::Unbound,
            Some(planned) if aggregates_input(&planned.query.plan) => {
                Code::Grouping(Grouping::new(template.clone(), planned, schema.clone())?.into())
            }
            Some(planned) => Code::Streaming(Streaming::new(template, planned)?.into()),
        };
        Ok(Self { code, template: template.clone(), schema, parameters, columns_read })
    }

    /// The query's result over this batch alone.
    ///
    /// The batch's columns must have the names, the order and the SQL types of those that the
    /// kernel was compiled for. Their layouts may differ.
    pub fn run(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let Code::Streaming(streaming) = &self.code else {
            let mut aggregation = self.aggregate()?;
            aggregation.update(batch)?;
            return aggregation.finish();
        };
        self.template.input.check(batch.schema_ref())?;
        streaming.run(&self.template, batch, &self.schema)
    }

    /// Starts to run a kernel with aggregates, GROUP BY or DISTINCT over many batches.
    pub fn aggregate(&self) -> Result<Aggregation> {
        match &self.code {
            Code::Unbound => Err(self.wrong_parameters(0)),
            Code::Streaming(_) => {
                Err(Error::new(SqlState::WRONG_OBJECT_TYPE, "the kernel has no aggregate"))
            }
            Code::Grouping(grouping) => Aggregation::new(grouping.clone()),
        }
    }

    pub fn sql(&self) -> &str {
        &self.template.sql
    }

    /// How many values [`bind`](Self::bind) takes.
    pub fn parameters(&self) -> usize {
        self.parameters
    }

    pub fn input_schema(&self) -> &SchemaRef {
        self.template.input.schema()
    }

    /// The positions of the input's columns whose values matter.
    pub fn columns_read(&self) -> &[usize] {
        &self.columns_read
    }

    /// Of the result. Until parameters have values, each is taken to be like its neighbour.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// Of the [states](Aggregation::into_state), if the kernel aggregates.
    pub fn state_schema(&self) -> Option<&SchemaRef> {
        match &self.code {
            Code::Grouping(grouping) => Some(grouping.state_schema()),
            _ => None,
        }
    }

    /// The generated code, in Cranelift's intermediate form.
    pub fn clif(&self) -> Result<String> {
        self.list(Detail::Clif)
    }

    /// The generated code, in this processor's instructions.
    pub fn assembly(&self) -> Result<String> {
        self.list(Detail::Assembly)
    }

    fn list(&self, detail: Detail) -> Result<String> {
        let plans = match &self.code {
            Code::Unbound => return Err(self.wrong_parameters(0)),
            Code::Streaming(streaming) => vec![&streaming.plan],
            Code::Grouping(grouping) => grouping.plans().into(),
        };
        let listing = |plan| list(&*fragment(plan, self.template.environment())?, detail);
        self.template.compiling(|| plans.into_iter().map(listing).collect())
    }

    fn wrong_parameters(&self, given: usize) -> Error {
        let message =
            format!("the kernel takes {} parameters, but was given {given}", self.parameters);
        Error::new(SqlState::UNDEFINED_PARAMETER, message)
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Kernel").field(&self.sql()).finish()
    }
}
