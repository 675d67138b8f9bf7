//! Arrow batches from another program, seen as a table.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{Field, Schema, SchemaRef};
use shardlift_plan::{ColumnDef, DataType, Error, Result, SqlState};

use super::import::{field_type, is_plain, is_read_in_place, misfit, normalize, unreadable};

/// The name and the columns of such a table.
pub struct Foreign {
    name: String,
    schema: SchemaRef,
    /// `None` for a column that cannot be read.
    types: Vec<Option<DataType>>,
}

impl Foreign {
    pub fn new(name: &str, schema: &Schema) -> Self {
        let types = schema.fields().iter().map(|field| field_type(field)).collect();
        Self { name: name.to_owned(), schema: Arc::new(schema.clone()), types }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// A column without a SQL type stands as text, and only fails a query that reads it. No promise
    /// about NULLs is taken on trust.
    pub fn columns(&self) -> Vec<ColumnDef> {
        let column = |(field, ty): (&Arc<Field>, &Option<DataType>)| ColumnDef {
            name: field.name().clone(),
            ty: ty.unwrap_or(DataType::Text),
            not_null: false,
        };
        self.schema.fields().iter().zip(&self.types).map(column).collect()
    }

    pub fn ty(&self, position: usize) -> Result<DataType> {
        self.types[position].ok_or_else(|| unreadable(self.schema.field(position), &self.name))
    }

    /// Fails unless batches of this schema have the table's columns, in whatever layout.
    pub fn check(&self, schema: &Schema) -> Result<()> {
        let (own, other) = (self.schema.fields(), schema.fields());
        if std::ptr::eq(&own[..], &other[..]) {
            return Ok(());
        }
        let differs = |&at: &usize| {
            own[at].name() != other[at].name() || self.types[at] != field_type(&other[at])
        };
        let detail = if own.len() != other.len() {
            format!("It has {} columns instead of {}.", other.len(), own.len())
        } else if let Some(at) = (0..own.len()).find(differs) {
            let [found, wanted] = [&other[at], &own[at]]
                .map(|it| format!("\"{}\" of type {}", it.name(), it.data_type()));
            format!("Column {} is {found} instead of {wanted}.", at + 1)
        } else {
            return Ok(());
        };
        let message = format!("a batch does not have the schema of \"{}\"", self.name);
        Err(Error::new(SqlState::TYPE_MISMATCH, message).with_detail(detail))
    }

    /// A column of a batch that has been [checked](Self::check), in the engine's own layout.
    pub fn normalized(&self, array: &ArrayRef, position: usize) -> Result<ArrayRef> {
        let ty = self.ty(position)?;
        normalize(array, ty)
            .ok_or_else(|| misfit(ty, self.schema.field(position).name(), &self.name))
    }

    /// Such columns in layouts that pipelines read, which is mostly as they are.
    pub fn read(
        &self,
        batch: &RecordBatch,
        positions: impl ExactSizeIterator<Item = usize>,
    ) -> Result<Vec<ArrayRef>> {
        let mut arrays = Vec::with_capacity(positions.len());
        for position in positions {
            let array = batch.column(position);
            let layout = array.data_type();
            arrays.push(match is_plain(layout) || is_read_in_place(layout, self.ty(position)?) {
                true => array.clone(),
                false => self.normalized(array, position)?,
            });
        }
        Ok(arrays)
    }
}
