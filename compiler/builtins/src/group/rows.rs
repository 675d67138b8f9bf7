//! The rows of one driver's hashed groups. Each is made in the partition that its hash names, and
//! never moves.

use shardlift_plan::Result;

use super::GroupSpec;
use crate::call::{TextArena, TextView};
use crate::hash;
use crate::memory::{Address, Arena, Memory, copy_row};
use crate::row::{Domain, read, write};
use crate::simd::prefetch;

const SKETCH_REGISTERS: usize = 64;

pub struct Rows {
    pub partitions: Vec<Partition>,
    partition_bits: u32,
    pub arena: Arena,
    pub len: usize,
    /// HyperLogLog registers over the rows' hashes.
    sketch: [u8; SKETCH_REGISTERS],
}

#[derive(Clone, Default)]
pub struct Partition {
    /// The start and the end of each run of rows. The last is filled as far as `next`.
    runs: Vec<(Address, Address)>,
    next: Address,
    end: Address,
}

impl Partition {
    pub fn list(&self, stride: usize, rows: &mut Vec<Address>) {
        for &(start, end) in &self.runs {
            rows.extend((start..if end == self.end { self.next } else { end }).step_by(stride));
        }
    }

    #[cold]
    fn grow(&mut self, arena: &mut Arena, stride: usize) -> Result<()> {
        let bytes = stride * (16 << self.runs.len().min(6));
        self.next = arena.take(bytes)?;
        self.end = self.next + bytes;
        self.runs.push((self.next, self.end));
        Ok(())
    }
}

impl Rows {
    pub fn new(partitions: usize, memory: &Memory) -> Self {
        Self {
            partitions: vec![Partition::default(); partitions],
            partition_bits: partitions.ilog2(),
            arena: Arena::new(memory),
            len: 0,
            sketch: [0; SKETCH_REGISTERS],
        }
    }

    /// Makes a row for `key`, copying its passing text into `texts`.
    ///
    /// # Safety
    /// `key` must be a key of `spec`, and with `EXACT` just a word.
    #[inline(always)]
    pub unsafe fn add<const EXACT: bool>(
        &mut self,
        hash: u64,
        key: Address,
        spec: &GroupSpec,
        texts: &mut TextArena,
    ) -> Result<Address> {
        let (partition, stride) =
            (&mut self.partitions[hash::partition(hash, self.partition_bits)], spec.stride());
        if partition.next == partition.end {
            partition.grow(&mut self.arena, stride)?;
        }
        let row = partition.next;
        partition.next += stride;
        self.len += 1;
        let register = &mut self.sketch[(hash >> 48) as usize % SKETCH_REGISTERS];
        *register = (*register).max((hash >> 16).trailing_zeros() as u8 + 1);
        prefetch(row + 128);
        // SAFETY: the caller's promise; the row is new.
        unsafe {
            copy_row(spec.initial.as_ptr() as Address, row, stride);
            copy_row(key, row, if EXACT { 8 } else { spec.key_bytes });
            for field in if EXACT { &[][..] } else { &spec.other_keys } {
                if matches!(field.packing.domain, Domain::Text { lasting: false })
                    && !field.is_null(row)
                {
                    write(
                        row + field.offset,
                        texts.keep(read::<TextView>(row + field.offset).as_str())?,
                    );
                }
            }
        }
        Ok(row)
    }

    /// About how many different keys the rows have.
    pub fn different(&self) -> f64 {
        let inverse: f64 = self.sketch.iter().map(|&rank| 1.0 / (1_u128 << rank) as f64).sum();
        0.709 * SKETCH_REGISTERS.pow(2) as f64 / inverse
    }
}
