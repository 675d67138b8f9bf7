//! Writes rows as a file, or as a folder of partitions. Either is built under a hidden name, and
//! gets its own only when it is complete.

mod parquet;
mod partition;
mod target;
mod text;

use std::collections::BTreeMap;
use std::io::Write;

use ::parquet::arrow::arrow_writer::ArrowColumnChunk;
use arrow_array::RecordBatch;
use parking_lot::Mutex;
use shardlift_builtins::workers::Stop;
use shardlift_plan::{DataType, Error, FileOption, Result, shown_path};

use self::parquet::{ParquetEncoder, ParquetWriter};
use self::partition::Partitioning;
use self::target::{Output, Target};
pub(super) use self::target::{occupied, unwritable};
use self::text::TextEncoder;
use super::address::Address;
use super::options::{Compression, Format, Options, Purpose};
use super::{FileAccess, invalid_option};

const TEXT_RUN_ROWS: usize = 8192;
const ROW_GROUP_ROWS: usize = 120_000;
/// Each run gives every partition a row group.
const PARTITIONED_RUN_ROWS: usize = 1 << 20;

/// A name and a type.
type Column = (String, DataType);

/// Dropping it before [`finish`](Self::finish) leaves nothing behind.
pub struct Export {
    encoder: Encoder,
    partitioning: Partitioning,
    /// By the folder of their partition, which is empty if there are no partitions.
    files: Mutex<BTreeMap<String, Writer>>,
    target: Target,
}

enum Encoder {
    Parquet(ParquetEncoder),
    Text(TextEncoder),
}

enum Writer {
    Parquet(Box<ParquetWriter>),
    Text(Output),
}

/// A run of rows, ready to be appended to the files of its partitions.
pub struct Encoded(Vec<(String, Part)>);

enum Part {
    RowGroup(Vec<ArrowColumnChunk>),
    Text(Vec<u8>),
}

impl Export {
    pub fn create(
        path: &str,
        options: &[FileOption],
        columns: Vec<Column>,
        access: &FileAccess,
    ) -> Result<Self> {
        let address = access.admit(path)?;
        let name = &*shown_path(path);
        let options = Options::parse(options, Purpose::Write)?;
        let partitioning = Partitioning::new(&options.partition_by, &columns)?;
        let columns = partitioning.stored(columns);
        let usual = if partitioning.is_empty() { Format::Text } else { Format::Parquet };
        let format = options.format.or(Format::of_name(name)).unwrap_or(usual);
        let compression =
            options.compression.or(match name.to_ascii_lowercase().rsplit_once('.') {
                Some((_, "gz")) => Some(Compression::Gzip),
                Some((_, "zst")) => Some(Compression::Zstd),
                _ => None,
            });
        let encoder = match (format, compression) {
            (Format::Arrow, _) => return Err(Error::unsupported("writing Arrow files")),
            (Format::Parquet, _) => {
                options.refuse_those_of_text()?;
                Encoder::Parquet(ParquetEncoder::new(columns, compression)?)
            }
            (_, Some(Compression::Snappy)) => {
                return Err(invalid_option("only Parquet files can be compressed with snappy"));
            }
            _ => Encoder::Text(TextEncoder::new(columns, &options, format, name, compression)?),
        };
        let file_name = (!partitioning.is_empty()).then(|| file_name(format, compression));
        let target = match address {
            Some(address) => Target::remote(path, address, file_name, access)?,
            None => Target::local(path, file_name)?,
        };
        Ok(Self { encoder, partitioning, files: Mutex::default(), target })
    }

    /// Whether [`create`](Self::create) may wait for the network.
    pub fn may_wait(path: &str) -> bool {
        matches!(Address::parse(path), Ok(Some(_)))
    }

    /// How many rows one call of `encode` should get, if memory allows.
    pub fn run_rows(&self) -> usize {
        match self.encoder {
            _ if !self.partitioning.is_empty() => PARTITIONED_RUN_ROWS,
            Encoder::Parquet(_) => ROW_GROUP_ROWS,
            Encoder::Text(_) => TEXT_RUN_ROWS,
        }
    }

    /// Does most of the work, and may run on many threads at once.
    pub fn encode(&self, batches: &[RecordBatch]) -> Result<Encoded> {
        let parts = self.partitioning.split(batches)?.into_iter().map(|(folder, batches)| {
            Ok((
                folder,
                match &self.encoder {
                    Encoder::Parquet(encoder) => Part::RowGroup(encoder.encode(&batches)?),
                    Encoder::Text(encoder) => Part::Text(encoder.encode(&batches)?),
                },
            ))
        });
        parts.collect::<Result<_>>().map(Encoded)
    }

    pub fn append(&self, Encoded(parts): Encoded) -> Result<()> {
        let mut files = self.files.lock();
        for (folder, part) in parts {
            let mut writer = files.remove(&folder).map_or_else(|| self.start(&folder), Ok)?;
            let written = match (&mut writer, part) {
                (Writer::Parquet(writer), Part::RowGroup(chunks)) => writer.append(chunks),
                (Writer::Text(output), Part::Text(bytes)) => output.write_all(&bytes),
                _ => return Err(Error::internal("rows were encoded for another file")),
            };
            written.map_err(|error| self.target.failed(&error))?;
            files.insert(folder, writer);
        }
        Ok(())
    }

    fn start(&self, folder: &str) -> Result<Writer> {
        let mut output = self.target.output(folder)?;
        let writer = match &self.encoder {
            Encoder::Parquet(encoder) => {
                encoder.start(output).map(|it| Writer::Parquet(Box::new(it)))
            }
            Encoder::Text(encoder) => {
                output.write_all(&encoder.header()?).map(|()| Writer::Text(output))
            }
        };
        writer.map_err(|error| self.target.failed(&error))
    }

    /// May wait for the network, until `stop` is raised.
    pub fn finish(self, stop: &Stop) -> Result<()> {
        let mut files = std::mem::take(&mut *self.files.lock());
        if files.is_empty() && self.partitioning.is_empty() {
            files.insert(String::new(), self.start("")?);
        }
        for writer in files.into_values() {
            let output = match writer {
                Writer::Parquet(writer) => writer.finish(),
                Writer::Text(output) => Ok(output),
            };
            output.and_then(Output::sync).map_err(|error| self.target.failed(&error))?;
        }
        self.target.publish(stop)
    }
}

/// Of each partition's file.
fn file_name(format: Format, compression: Option<Compression>) -> String {
    let extension = match format {
        Format::Parquet => return "data.parquet".to_owned(),
        Format::Json => "jsonl",
        Format::Tbl => "tbl",
        Format::Text => "txt",
        _ => "csv",
    };
    match compression {
        Some(Compression::Gzip) => format!("data.{extension}.gz"),
        Some(Compression::Zstd) => format!("data.{extension}.zst"),
        _ => format!("data.{extension}"),
    }
}
