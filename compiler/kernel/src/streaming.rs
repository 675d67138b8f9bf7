//! A kernel without aggregates, which makes one batch of each batch.

use std::sync::OnceLock;

use arrow_array::cast::AsArray;
use arrow_array::types::Decimal128Type;
use arrow_array::{Array, ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_schema::{Field, SchemaRef};
use parking_lot::Mutex;
use shardlift_builtins::arrow::export;
use shardlift_plan::{
    Column, ColumnFacts, ColumnIds, DataType, Error, Expr, ExprKind, MAX_PRECISION, Operator, Plan,
    Result,
};
use shardlift_sql::Query;

use crate::plan::{Planned, Template, receive};
use crate::runner::{Opened, Runner};

pub struct Streaming {
    pub plan: Plan,
    /// The columns that the plan receives, and their positions in the input.
    received: Vec<(Column, usize)>,
    /// For each column of the result, its type, and its position in the input if it is just that.
    outputs: Vec<(DataType, Option<usize>)>,
    /// Compiled as they are needed. The first is for batches without a NULL in those columns. Each
    /// other allows NULLs in more of them, and the last in all.
    variants: [OnceLock<Variant>; 4],
}

struct Variant {
    /// For each received column.
    nullable: Vec<bool>,
    opened: Result<Opened>,
    /// A call takes one and puts it back, so it finds its buffers ready.
    #[expect(clippy::vec_box, reason = "a runner is large, and moves twice in each call")]
    idle: Mutex<Vec<Box<Runner>>>,
}

impl Streaming {
    pub fn new(template: &Template, Planned { query, positions }: Planned) -> Result<Self> {
        let Query { plan, mut ids, .. } = query;
        let (results, mut below): (Vec<Expr>, _) = match (plan.columns(), plan) {
            (_, Plan { operator: Operator::Project(outputs), mut inputs, .. }) => {
                (outputs.into_iter().map(|(_, expr)| expr).collect(), inputs.remove(0))
            }
            (columns, plan) => (columns.into_iter().map(Expr::from).collect(), plan),
        };
        let mut received: Vec<(Column, usize)> = Vec::new();
        below.walk(&mut |plan| {
            if let Operator::Receive { columns, .. } = &plan.operator {
                received.extend(columns.iter().copied().zip(positions.iter().copied()));
            }
        });
        let keeps_rows = below.inputs.is_empty();
        let (mut outputs, mut computed) = (Vec::new(), Vec::new());
        for expr in results {
            let same =
                received.iter().find(|(column, _)| keeps_rows && expr.as_column() == Some(*column));
            outputs.push((expr.ty, same.map(|(_, position)| *position)));
            computed.extend(same.is_none().then(|| widened(expr, &mut ids)));
        }
        if keeps_rows {
            let mut read = std::collections::BTreeSet::new();
            computed
                .iter()
                .for_each(|(_, expr)| expr.for_each_column(&mut |it| _ = read.insert(it.id)));
            received.retain(|(column, _)| read.contains(&column.id));
            below = receive(received.iter().map(|(column, _)| *column).collect());
        }
        let plan = below.then(Operator::Project(computed));
        let this = Self { plan, received, outputs, variants: Default::default() };
        this.variant(template, |_| false).opened.clone()?;
        Ok(this)
    }

    /// The first that allows for NULLs in the received columns that have them.
    fn variant(&self, template: &Template, has_nulls: impl Fn(usize) -> bool) -> &Variant {
        let (mut earlier, columns): (Option<&Variant>, _) = (None, 0..self.received.len());
        for (number, variant) in self.variants.iter().enumerate() {
            let is_last = number + 1 == self.variants.len();
            let nullable =
                |at| is_last || has_nulls(at) || earlier.is_some_and(|it| it.nullable[at]);
            let variant = variant
                .get_or_init(|| self.compile(template, columns.clone().map(nullable).collect()));
            if columns.clone().all(|at| variant.nullable[at] || !has_nulls(at)) {
                return variant;
            }
            earlier = Some(variant);
        }
        unreachable!("the last variant takes any batch")
    }

    fn compile(&self, template: &Template, nullable: Vec<bool>) -> Variant {
        let mut environment = template.environment();
        for ((column, _), &nullable) in self.received.iter().zip(&nullable) {
            environment.facts.insert(column.id, ColumnFacts { bounds: None, nullable });
        }
        let opened = template.compiling(|| Opened::new(&self.plan, environment)?.streaming(0));
        Variant { nullable, opened, idle: Mutex::default() }
    }

    /// `input` has been checked against the template.
    pub fn run(
        &self,
        template: &Template,
        input: &RecordBatch,
        schema: &SchemaRef,
    ) -> Result<RecordBatch> {
        let positions = self.received.iter().map(|(_, position)| *position);
        let (arrays, rows) = (template.input.read(input, positions)?, input.num_rows());
        let Variant { opened, idle, .. } = self.variant(template, |at| arrays[at].is_nullable());
        let runner = idle.lock().pop();
        let mut runner = runner.map_or_else(|| opened.clone()?.runner().map(Box::new), Ok)?;
        let (computed, rows) = runner.feed((arrays, rows), rows)?;
        idle.lock().push(runner);

        let (mut computed, mut columns) =
            (computed.into_iter(), Vec::with_capacity(self.outputs.len()));
        for (&(ty, position), field) in self.outputs.iter().zip(schema.fields()) {
            let array = match position {
                Some(at) if input.column(at).data_type() == field.data_type() => {
                    input.column(at).clone()
                }
                Some(at) => export::standard(template.input.normalized(input.column(at), at)?, ty)?,
                None => {
                    finished(computed.next().expect("each other result is computed"), ty, field)?
                }
            };
            columns.push(array);
        }
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        RecordBatch::try_new_with_options(schema.clone(), columns, &options)
            .map_err(Error::internal)
    }
}

/// Makes the kernel write a decimal in the 128 bits that the result has.
fn widened(expr: Expr, ids: &mut ColumnIds) -> (Column, Expr) {
    let expr = match expr.ty {
        DataType::Decimal { scale, .. } => Expr::new(
            ExprKind::Cast,
            vec![expr],
            DataType::Decimal { precision: MAX_PRECISION, scale },
        ),
        _ => expr,
    };
    (ids.add("result", expr.ty), expr)
}

fn finished(array: ArrayRef, ty: DataType, field: &Field) -> Result<ArrayRef> {
    if !ty.is_decimal() {
        return export::standard(array, ty);
    }
    let decimals = array.as_primitive::<Decimal128Type>().clone();
    Ok(std::sync::Arc::new(decimals.with_data_type(field.data_type().clone())))
}
