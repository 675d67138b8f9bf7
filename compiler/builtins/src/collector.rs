//! Keeps the rows that a kernel writes for a join table or a sort, each with its key word.

use shardlift_plan::Result;

use crate::memory::{Address, Arena, Memory};

/// Rows that lie one after another, and their key words.
#[derive(Clone, Copy, Debug)]
pub struct Chunk {
    words: Address,
    pub rows: Address,
    pub len: usize,
    /// How many collected rows come before it.
    first: usize,
}

/// One driver's rows. They never move.
pub struct Collector {
    arena: Arena,
    stride: usize,
    chunks: Vec<Chunk>,
    /// Rows that the last chunk has room for.
    capacity: usize,
    len: usize,
}

impl Collector {
    const LARGEST_CHUNK: usize = 16_384;
    const LARGEST_CHUNK_BYTES: usize = 512 << 10;

    pub fn new(memory: &Memory, stride: usize) -> Self {
        Self { arena: Arena::new(memory), stride, chunks: Vec::new(), capacity: 0, len: 0 }
    }

    /// Where up to `rows` more words and rows may be written.
    pub fn reserve(&mut self, rows: usize) -> Result<(Address, Address)> {
        if self.chunks.last().is_none_or(|chunk| self.capacity - chunk.len < rows) {
            let most = (Self::LARGEST_CHUNK_BYTES / (8 + self.stride)).min(Self::LARGEST_CHUNK);
            self.capacity = (4 * self.capacity).min(most.max(4 * rows)).max(rows);
            let words = self.arena.take(self.capacity * (8 + self.stride))?;
            self.chunks.push(Chunk { words, rows: words + 8 * self.capacity, len: 0, first: 0 });
        }
        let chunk = self.chunks[self.chunks.len() - 1];
        Ok((chunk.words + 8 * chunk.len, chunk.rows + self.stride * chunk.len))
    }

    /// # Safety
    /// So many of the rows last reserved must have been written.
    pub unsafe fn commit(&mut self, rows: usize) {
        if let Some(chunk) = self.chunks.last_mut() {
            chunk.len += rows;
            self.len += rows;
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn memory(&self) -> &Memory {
        self.arena.memory()
    }
}

/// The rows of all of a pipeline's drivers.
pub struct Collected {
    _owners: Vec<Collector>,
    chunks: Vec<Chunk>,
    stride: usize,
    len: usize,
}

impl From<Collector> for Collected {
    fn from(collector: Collector) -> Self {
        let stride = collector.stride;
        Self::new(vec![collector], stride)
    }
}

impl Collected {
    pub fn new(collectors: Vec<Collector>, stride: usize) -> Self {
        let chunks = collectors.iter().flat_map(|collector| &collector.chunks);
        let (mut chunks, mut len): (Vec<Chunk>, _) =
            (chunks.filter(|chunk| chunk.len > 0).copied().collect(), 0);
        for chunk in &mut chunks {
            chunk.first = len;
            len += chunk.len;
        }
        Self { _owners: collectors, chunks, stride, len }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn stride(&self) -> usize {
        self.stride
    }

    pub fn chunks(&self) -> &[Chunk] {
        &self.chunks
    }

    /// The number of a chunk's first row among all.
    pub fn first_of(&self, chunk: usize) -> usize {
        self.chunks[chunk].first
    }

    /// The word and the address of the row with this number.
    pub fn entry(&self, row: usize) -> (u64, Address) {
        let chunk = self.chunks.partition_point(|chunk| chunk.first <= row) - 1;
        let within = row - self.chunks[chunk].first;
        (self.words(chunk)[within], self.chunks[chunk].rows + within * self.stride)
    }

    pub fn words(&self, chunk: usize) -> &[u64] {
        let Chunk { words, len, .. } = self.chunks[chunk];
        // SAFETY: committed words, in an arena that `self` owns.
        unsafe { std::slice::from_raw_parts(words as *const u64, len) }
    }

    /// The word and the address of each row of a chunk.
    pub fn entries(&self, chunk: usize) -> impl Iterator<Item = (u64, Address)> {
        let (rows, stride) = (self.chunks[chunk].rows, self.stride);
        self.words(chunk).iter().enumerate().map(move |(i, &word)| (word, rows + i * stride))
    }
}
