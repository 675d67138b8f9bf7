//! Arrow's own file and stream formats.

use std::io::BufReader;
use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_ipc::reader::{FileReader, StreamReader};
use arrow_schema::Field;
use shardlift_builtins::account::Claim;
use shardlift_builtins::memory::Memory;
use shardlift_plan::Result;

use super::columns::Found;
use super::contents::Contents;
use super::location::Location;
use super::scan::Wanted;
use super::{Description, Kind, types};
use crate::feed::{Batches, Pieces};

const FORMAT: &str = "an Arrow file";
const BATCH_ROWS: usize = 16_384;
/// A guess, since only the batches themselves tell their rows.
const BYTES_PER_VALUE: u64 = 8;

fn open(
    location: &Location,
    fields: Option<Vec<usize>>,
) -> Result<Box<dyn RecordBatchReader + Send>> {
    Ok(if location.start()?.starts_with(b"ARROW1") {
        let file = Contents::open(location, std::iter::once(0..location.size()))?.cursor(0);
        Box::new(location.decode(FORMAT, || FileReader::try_new(file, fields))?)
    } else {
        let stream = BufReader::new(location.stream()?.0);
        Box::new(location.decode(FORMAT, || StreamReader::try_new(stream, fields))?)
    })
}

pub(super) fn describe(location: &Location) -> Result<Description> {
    let schema = open(location, None)?.schema();
    let found = |field: &Field| match field.data_type().is_null() {
        true => Found::Nothing,
        false => Found::Type(types::column_type(field, &location.name)),
    };
    let fields: Vec<_> = schema.fields().iter().map(|it| (it.name().clone(), found(it))).collect();
    let rows = location.size() / (BYTES_PER_VALUE * fields.len().max(1) as u64);
    Ok(Description { kind: Kind::Arrow, fields, rows, is_partial: false, footer: None })
}

pub(super) struct IpcScan {
    pub location: Location,
    pub wanted: Vec<Wanted>,
    pub memory: Memory,
}

impl Pieces for IpcScan {
    fn count(&self) -> usize {
        1
    }

    fn read(self: Arc<Self>, _: usize) -> Result<Batches> {
        let mut reader =
            open(&self.location, Some(self.wanted.iter().map(|it| it.field).collect()))?;
        let (mut batch, mut done) = (RecordBatch::new_empty(reader.schema()), 0);
        let mut claim = Claim::empty(&self.memory);
        let mut read = move || {
            while done == batch.num_rows() {
                let Some(next) = self.location.decode(FORMAT, || reader.next().transpose())? else {
                    return self.location.check().map(|()| None);
                };
                // Its writer chose its size, and its columns may share one buffer.
                let sizes = next.columns().iter().map(|it| it.to_data().get_slice_memory_size());
                claim.grow_to(sizes.flatten().sum())?;
                (batch, done) = (next, 0);
            }
            let part = batch.slice(done, BATCH_ROWS.min(batch.num_rows() - done));
            done += part.num_rows();
            let schema = part.schema();
            let arrays = part.columns().iter().zip(schema.fields()).zip(&self.wanted);
            let arrays = arrays.map(|((array, field), wanted)| {
                let (name, file) = (field.name(), &self.location.name);
                let own = types::column_type(field, file)?;
                types::widen(
                    types::convert(array, own, name, file)?,
                    own,
                    wanted.scanned.ty,
                    name,
                    file,
                )
            });
            Ok(Some((part.num_rows(), arrays.collect::<Result<_>>()?)))
        };
        Ok(Box::new(std::iter::from_fn(move || read().transpose())))
    }
}
