//! Reads a row group from its pages. The columns that the scan's predicates test are decoded first,
//! and the others only for the rows that pass.
//!
//! This covers flat columns with plain and dictionary pages, which is nearly all that is written.
//! The library reads the others.

mod column;
mod plain;
mod runs;
mod sieve;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use arrow_array::{ArrayRef, new_empty_array};
use parquet::basic::Encoding;
use parquet::file::serialized_reader::SerializedPageReader;
use shardlift_builtins::arrow::arrow_type;
use shardlift_plan::Result;

use super::{ParquetScan, decode};
use column::ColumnReader;
use plain::Plain;
use sieve::Sieve;

pub(super) struct PagedGroup {
    columns: Vec<ColumnReader>,
    sieve: Sieve,
    next_row: usize,
    rows: usize,
    batch_rows: usize,
}

impl PagedGroup {
    /// `None` if the group must be left to the library.
    pub fn open(scan: &ParquetScan, number: usize, batch_rows: usize) -> Result<Option<Self>> {
        let (group, schema) =
            (scan.footer.metadata().row_group(number), scan.footer.parquet_schema());
        let (file, path, rows) =
            (Arc::new(scan.file.reopen()?), &scan.file.path, group.num_rows() as usize);
        let mut columns = Vec::new();
        for &(position, ty) in &scan.columns {
            let field = scan.footer.schema().field(position);
            let leaf = (0..schema.num_columns())
                .find(|&leaf| schema.get_column_root_idx(leaf) == position);
            let chunk = leaf.and_then(|leaf| group.columns().get(leaf)).filter(|chunk| {
                use Encoding::{PLAIN, PLAIN_DICTIONARY, RLE, RLE_DICTIONARY};
                // Some writers also name the encoding of the levels that a flat column lacks.
                #[expect(deprecated)]
                let is_idle =
                    |it| it == Encoding::BIT_PACKED && chunk.encodings().any(|it| it == RLE);
                chunk.encodings().all(|it| {
                    matches!(it, PLAIN | PLAIN_DICTIONARY | RLE_DICTIONARY | RLE) || is_idle(it)
                })
            });
            let plain = chunk.and_then(|chunk| Plain::of(chunk.column_descr(), field.data_type()));
            let Some((chunk, plain)) = chunk.zip(plain) else { return Ok(None) };
            columns.push(ColumnReader {
                pages: Box::new(decode(path, || {
                    SerializedPageReader::new(file.clone(), chunk, rows, None)
                })?),
                plain,
                is_optional: chunk.column_descr().max_def_level() == 1,
                ty,
                name: field.name().clone(),
                path: path.clone(),
                state: Default::default(),
            });
        }
        let sieve = Sieve::new(&scan.predicates, columns.len());
        Ok(Some(Self { columns, sieve, next_row: 0, rows, batch_rows }))
    }

    /// The next batch, which may have no rows.
    pub fn read(&mut self) -> Result<Option<(usize, Vec<ArrayRef>)>> {
        let start = self.next_row;
        if start == self.rows {
            return Ok(None);
        }
        let mut end = self.rows.min(start + self.batch_rows);
        let is_tested = self.sieve.tested().to_vec();
        for (column, _) in
            self.columns.iter_mut().zip(&is_tested).filter(|(_, is_tested)| **is_tested)
        {
            end = end.min(column.seek(start)?);
        }
        self.next_row = end;
        let tested = self.columns.iter_mut().zip(is_tested).map(|(column, is_tested)| {
            is_tested.then(|| Ok((column.read(end - start)?, column.ty))).transpose()
        });
        let mut tested = tested.collect::<Result<Vec<_>>>()?;
        let wanted = self.sieve.select(&mut tested, end - start)?;
        let rows = wanted.as_ref().map_or(end - start, |wanted| wanted.len());
        let arrays = self.columns.iter_mut().zip(tested).map(|(column, tested)| match tested {
            _ if rows == 0 => Ok(new_empty_array(&arrow_type(column.ty))),
            Some((piece, _)) => piece.values(wanted.as_ref()),
            None => column.values(start..end, wanted.as_ref()),
        });
        Ok(Some((rows, arrays.collect::<Result<_>>()?)))
    }
}
