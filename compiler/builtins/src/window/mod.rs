//! Computes window functions over sorted rows, into fields that the rows have ready.

mod divide;
mod frame;
mod running;
mod sketched;
mod sliding;
mod stacks;

use std::cell::Cell;
use std::ops::Range;

use shardlift_plan::{Error, Exclusion, Frame, FrameBound, Result, SqlState, WindowFunction};

use crate::call::TextArena;
use crate::group::Accumulator;
use crate::memory::{Address, Array, Memory};
use crate::row::{Field, OrderedField, write};
use crate::simd::fetch;
use crate::sort::{Agreement, Entry};
use crate::workers::Stop;

/// How many rows are fetched at once.
const FETCHED: usize = 128;
/// The rows of a longer partition would leave the cache before their turn, so each call fetches them.
const LONGEST_CACHED: usize = 4096;

#[derive(Clone, Debug)]
pub struct WindowSpec {
    pub stride: usize,
    pub partition: Agreement,
    pub peers: Agreement,
    pub peer_keys: Vec<OrderedField>,
    pub calls: Vec<Call>,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub function: WindowFunction,
    pub frame: Frame<Field>,
    /// The number of buckets, the distance, or the position.
    pub number: Option<Field>,
    /// For an aggregate.
    pub states: States,
    /// Where the result goes. It is an `i64` (zero for NULL), an `f64`, the address of the row
    /// that has the value (zero for none), or an aggregate's accumulators.
    pub result: usize,
}

impl Call {
    /// Whether a worker can start in the middle of a partition, without reading all rows before or
    /// after.
    fn can_start_anywhere(&self) -> bool {
        !matches!(self.function, WindowFunction::Aggregate(_))
            || stacks::suits(self) && !matches!(self.frame.bounds[1], FrameBound::Unbounded)
    }

    fn needs_peers(&self) -> bool {
        use WindowFunction::*;
        let counts_groups = |bound: &FrameBound<Field>| matches!(bound, FrameBound::Groups(_));
        match self.function {
            RowNumber | Ntile | Lag | Lead => false,
            Rank | DenseRank | PercentRank | CumeDist => true,
            NthValue | LastValue | Aggregate(_) => {
                self.frame.exclusion != Exclusion::Nothing
                    || self.frame.bounds.iter().any(counts_groups)
            }
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct States {
    pub accumulators: Vec<Accumulator>,
    /// The accumulators of no rows.
    pub initial: Vec<u8>,
    /// Where each row has the accumulators of itself alone.
    pub own: usize,
}

impl States {
    /// Folds each second state into the first, in turn.
    ///
    /// # Safety
    /// They must be states of these accumulators, which nothing else is using.
    #[inline]
    unsafe fn merge(
        &self,
        pairs: impl Iterator<Item = (Address, Address)> + Clone,
        texts: &mut TextArena,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        self.accumulators.iter().try_for_each(|it| unsafe { it.merge(pairs.clone(), texts) })
    }
}

/// The rows of one partition, and where each group of peers starts. The last start is its length.
struct Partition<'a> {
    rows: &'a [Entry],
    starts: &'a [usize],
    /// The rows whose results this worker computes.
    own: Range<usize>,
    peer_keys: &'a [OrderedField],
    stride: usize,
    stop: &'a Stop,
    /// Where the last frame that was bounded by values started and ended.
    edges: [Cell<usize>; 2],
}

/// A row's place in its partition.
#[derive(Clone, Copy)]
struct Place {
    row: usize,
    group: usize,
}

impl Partition<'_> {
    #[inline(always)]
    fn address(&self, row: usize) -> Address {
        self.rows[row][1] as Address
    }

    fn peers(&self, group: usize) -> Range<usize> {
        self.starts[group]..self.starts[group + 1]
    }

    /// Ends early if the query is stopped.
    fn places(&self) -> impl Iterator<Item = Place> {
        let mut group = match self.own.start {
            0 => 0,
            first => self.starts.partition_point(|&start| start <= first) - 1,
        };
        self.own.clone().map_while(move |row| {
            if row % FETCHED == 0 && self.rows.len() > LONGEST_CACHED {
                fetch_first(&self.rows[row..], self.stride);
                (!self.stop.is_raised()).then_some(())?;
            }
            group += usize::from(row == self.starts[group + 1]);
            Some(Place { row, group })
        })
    }

    /// # Safety
    /// The rows must have `call`'s fields. Nothing else may use the results of its own, or change
    /// anything but results.
    unsafe fn compute(
        &self,
        call: &Call,
        room: &mut Array<u8>,
        memory: &Memory,
        texts: &mut TextArena,
    ) -> Result<()> {
        use WindowFunction::*;
        if let Aggregate(_) = call.function {
            // SAFETY: the caller's promise.
            unsafe {
                if sketched::suits(call) {
                    sketched::aggregate(self, call, texts)?;
                } else if sliding::suits(call) {
                    sliding::aggregate(self, call);
                } else if stacks::suits(call) {
                    stacks::aggregate(self, call, room, memory, texts)?;
                } else {
                    running::aggregate(self, call, memory, texts)?;
                }
            }
            return Ok(());
        }
        let len = self.rows.len();
        let number = |row: usize| {
            // SAFETY: the caller's promise.
            let read = |field: &Field| unsafe {
                (!field.is_null(self.address(row))).then(|| field.int(self.address(row)))
            };
            call.number.as_ref().and_then(read)
        };
        let positive = |number: Option<i128>, function: &str, code| match number {
            Some(..=0) => {
                Err(Error::new(code, format!("argument of {function} must be greater than zero")))
            }
            _ => Ok(number.map(|number| number as usize)),
        };
        let address = |row: Option<usize>| {
            row.filter(|&row| row < len).map_or(0, |row| self.address(row) as u64)
        };
        for place @ Place { row, group } in self.places() {
            let result = match call.function {
                RowNumber => row as u64 + 1,
                Rank => self.starts[group] as u64 + 1,
                DenseRank => group as u64 + 1,
                PercentRank => (self.starts[group] as f64 / (len - 1).max(1) as f64).to_bits(),
                CumeDist => (self.starts[group + 1] as f64 / len as f64).to_bits(),
                Ntile => positive(number(0), "ntile", SqlState::INVALID_NTILE)?
                    .map_or(0, |tiles| tile(row, len, tiles)),
                Lag | Lead => {
                    let distance = number(row)
                        .map(|distance| if call.function == Lag { -distance } else { distance });
                    address(distance.and_then(|distance| (row as i128 + distance).try_into().ok()))
                }
                NthValue => {
                    let position = positive(number(row), "nth_value", SqlState::INVALID_NTH_VALUE)?;
                    // SAFETY: the caller's promise.
                    let mut frame = unsafe { self.frame(&call.frame, place) }.into_iter().flatten();
                    address(position.and_then(|position| frame.nth(position - 1)))
                }
                // SAFETY: the caller's promise.
                _ => address(
                    unsafe { self.frame(&call.frame, place) }.into_iter().flatten().next_back(),
                ),
            };
            // SAFETY: the caller's promise.
            unsafe { write(self.address(row) + call.result, result) };
        }
        Ok(())
    }
}

fn fetch_first(rows: &[Entry], stride: usize) {
    for &[_, row] in rows.iter().take(FETCHED) {
        // SAFETY: a row has at least its results.
        unsafe { fetch([row as Address, row as Address + stride - 1]) };
    }
}

/// The bucket, from 1, of a row among `len`. The first buckets take the rows that are left over.
fn tile(row: usize, len: usize, tiles: usize) -> u64 {
    let (size, larger) = (len / tiles, len % tiles);
    let in_larger = larger * (size + 1);
    1 + (if row < in_larger { row / (size + 1) } else { larger + (row - in_larger) / size }) as u64
}
