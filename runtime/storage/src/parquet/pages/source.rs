//! The pages of a column chunk. The library reads them, and decompresses all but Snappy.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{Compression, CompressionCodec, Encoding};
use parquet::column::page::{Page, PageReader};
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;
use shardlift_plan::Result;

use super::snappy;
use crate::files::{Contents, Cursor};
use crate::parquet::ParquetFile;

pub struct Pages {
    pub reader: SerializedPageReader<Contents>,
    is_snappy: bool,
    is_optional: bool,
}

impl Pages {
    pub fn open(
        file: &ParquetFile,
        contents: &Contents,
        chunk: &ColumnChunkMetaData,
        rows: usize,
    ) -> Result<Self> {
        let is_snappy = chunk.compression_codec() == CompressionCodec::SNAPPY;
        let reader = file.decode(|| {
            let raw = is_snappy.then(|| left_packed(chunk)).transpose()?;
            SerializedPageReader::new(
                Arc::new(contents.clone()),
                raw.as_ref().unwrap_or(chunk),
                rows,
                None,
            )
        })?;
        Ok(Self { reader, is_snappy, is_optional: chunk.column_descr().max_def_level() == 1 })
    }

    /// Reads no more than the header of the chunk's dictionary page.
    pub fn dictionary_entries(file: &ParquetFile, chunk: &ColumnChunkMetaData) -> Option<u64> {
        let headers = Arc::new(Headers(Contents::open(&file.location, [].into_iter()).ok()?));
        let page = file.decode(|| {
            SerializedPageReader::new(headers, &left_packed(chunk)?, 0, None)?.get_next_page()
        });
        page.ok()?.filter(Page::is_dictionary_page).map(|page| page.num_values().into())
    }

    /// A page's definition levels, if it has any, and its values. `None` if it is damaged.
    pub fn unpack(&self, page: &Page) -> Option<(Option<Bytes>, Bytes)> {
        let unpacked = |bytes: Bytes| match self.is_snappy && !bytes.is_empty() {
            true => snappy::decompress(&bytes),
            false => Some(bytes),
        };
        let split = |bytes: &Bytes, levels: Range<usize>| {
            bytes.get(levels.clone())?;
            Some((self.is_optional.then(|| bytes.slice(levels.clone())), bytes.slice(levels.end..)))
        };
        match *page {
            Page::DataPageV2 {
                ref buf,
                def_levels_byte_len,
                rep_levels_byte_len,
                is_compressed,
                ..
            } => {
                let start = rep_levels_byte_len as usize;
                let (levels, values) = split(buf, start..start + def_levels_byte_len as usize)?;
                Some((levels, if is_compressed { unpacked(values)? } else { values }))
            }
            Page::DataPage { ref buf, def_level_encoding, .. } if self.is_optional => {
                let bytes = unpacked(buf.clone())?;
                let length = bytes.first_chunk().filter(|_| def_level_encoding == Encoding::RLE)?;
                split(&bytes, 4..4 + u32::from_le_bytes(*length) as usize)
            }
            _ => Some((None, unpacked(page.buffer().clone())?)),
        }
    }
}

/// A chunk whose pages the library hands over as they are stored.
fn left_packed(chunk: &ColumnChunkMetaData) -> Result<ColumnChunkMetaData, ParquetError> {
    chunk.clone().into_builder().set_compression(Compression::UNCOMPRESSED).build()
}

/// A file whose pages seem empty.
struct Headers(Contents);

impl Length for Headers {
    fn len(&self) -> u64 {
        self.0.len()
    }
}

impl ChunkReader for Headers {
    type T = Cursor;

    fn get_read(&self, start: u64) -> Result<Cursor, ParquetError> {
        self.0.get_read(start)
    }

    fn get_bytes(&self, _: u64, _: usize) -> Result<Bytes, ParquetError> {
        Ok(Bytes::new())
    }
}
