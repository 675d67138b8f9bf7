//! Tests a scan's predicates on decoded pages, by putting them into the codings of segments.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, StringArray, UInt32Array};
use arrow_buffer::{ArrowNativeType, Buffer};
use shardlift_builtins::arrow::Values;
use shardlift_builtins::column::{BLOCK_ROWS, CodedColumn, Coding};
use shardlift_builtins::scan::{Block, Predicate, Scanner, Test};
use shardlift_builtins::simd::Simd;
use shardlift_plan::{DataType, Result};

use super::column::Piece;

/// A text test is run on each entry of a dictionary that has no more than these.
const MOST_ENTRIES: usize = 4096;

pub struct Sieve {
    predicates: Vec<Predicate>,
    scanner: Scanner,
    /// For each column, whether a predicate reads it.
    tested: Vec<bool>,
    /// For each column, the dictionary whose codes its text tests know.
    dictionaries: Vec<Option<ArrayRef>>,
}

impl Sieve {
    pub fn new(predicates: &[Predicate], columns: usize) -> Self {
        let mut tested = vec![false; columns];
        predicates.iter().flat_map(Predicate::columns).for_each(|column| tested[column] = true);
        let scanner = Scanner::new(predicates, Simd::detect());
        Self { predicates: predicates.to_vec(), scanner, tested, dictionaries: vec![None; columns] }
    }

    pub fn tested(&self) -> &[bool] {
        &self.tested
    }

    /// The rows that pass, or `None` for all. Leaves decoded the pieces that it had to decode.
    pub fn select(
        &mut self,
        pieces: &mut [Option<(Piece, DataType)>],
        rows: usize,
    ) -> Result<Option<UInt32Array>> {
        if self.predicates.is_empty() {
            return Ok(None);
        }
        let coded = pieces.iter_mut().enumerate().map(|(column, piece)| {
            piece.as_mut().map(|(piece, ty)| self.coded(column, piece, *ty)).transpose()
        });
        let coded = coded.collect::<Result<Vec<_>>>()?;
        let mut wanted = Vec::with_capacity(rows);
        for (number, first) in (0..rows).step_by(BLOCK_ROWS).enumerate() {
            let rows = BLOCK_ROWS.min(rows - first);
            let block = |column: usize| {
                let (coding, column) = coded[column].as_ref().expect("a tested column is decoded");
                Block { coding: *coding, column, number, rows }
            };
            let passed = self.scanner.select(&self.predicates, rows, block);
            wanted.extend(passed.iter().map(|&row| first as u32 + u32::from(row)));
        }
        // Picking nearly all rows costs more than the kernel takes to drop the few.
        Ok((16 * wanted.len() < 15 * rows).then(|| wanted.into()))
    }

    fn coded(
        &mut self,
        column: usize,
        piece: &mut Piece,
        ty: DataType,
    ) -> Result<(Coding, CodedColumn)> {
        if let Piece::Places { pool, places, is_dictionary: true } = piece
            && self.learn_codes(column, pool)
        {
            let codes: Vec<u16> = places.values().iter().map(|&place| place as u16).collect();
            return Ok((
                Coding::Dictionary { width: 2 },
                coded_column(places, Buffer::from_vec(codes), Vec::new()),
            ));
        }
        let array = piece.values(None)?;
        *piece = Piece::Values(array.clone());
        Ok(match Values::of(&array, ty) {
            Values::I16(values) => offsets(&array, values),
            Values::I32(values) => offsets(&array, values),
            Values::I64(values) => offsets(&array, values),
            _ => match array.as_string_opt() {
                Some(texts) => lengths(texts),
                // Only its NULLs are tested.
                None => (
                    Coding::Plain { width: 0 },
                    coded_column(&array, Buffer::default(), Vec::new()),
                ),
            },
        })
    }

    /// Turns a column's text tests into tests of a dictionary's codes, if that pays.
    fn learn_codes(&mut self, column: usize, dictionary: &ArrayRef) -> bool {
        let Some(texts) =
            dictionary.as_string_opt::<i32>().filter(|texts| texts.len() <= MOST_ENTRIES)
        else {
            return false;
        };
        let known = self.dictionaries[column].replace(dictionary.clone());
        let is_new = known.is_none_or(|known| !Arc::ptr_eq(&known, dictionary));
        self.predicates.iter_mut().filter(|predicate| predicate.column == column).all(|predicate| {
            let Test::Text { test, by_code } = &mut predicate.test else { return true };
            if is_new {
                *by_code = test.by_code(texts.iter().flatten()).map(Box::new);
            }
            by_code.is_some()
        })
    }
}

fn coded_column(array: &dyn Array, data: Buffer, blocks: Vec<u64>) -> CodedColumn {
    let validity = array.nulls().map(|nulls| nulls.inner().sliced());
    CodedColumn { data, validity, blocks: blocks.into(), text: Buffer::default() }
}

fn offsets<T: Copy + Ord + Into<i64>>(array: &dyn Array, values: &[T]) -> (Coding, CodedColumn) {
    Simd::detect().run(
        #[inline(always)]
        || {
            let (min, max) = values
                .iter()
                .fold((values[0], values[0]), |(min, max), &it| (min.min(it), max.max(it)));
            let (base, span) = (min.into(), max.into().abs_diff(min.into()));
            let (width, data) = match span {
                ..=0xffff => (2, codes(values, |value| value.wrapping_sub(base) as u16)),
                0x1_0000..=0xffff_ffff => {
                    (4, codes(values, |value| value.wrapping_sub(base) as u32))
                }
                _ => (8, codes(values, |value| value.wrapping_sub(base))),
            };
            let blocks = [0, span].repeat(values.len().div_ceil(BLOCK_ROWS));
            (Coding::Offset { width, base }, coded_column(array, data, blocks))
        },
    )
}

/// A loop that is inlined, and so gets its caller's instructions, as `collect` would not.
#[inline(always)]
fn codes<T: Copy + Into<i64>, C: ArrowNativeType>(values: &[T], code: impl Fn(i64) -> C) -> Buffer {
    let mut codes = vec![C::default(); values.len()];
    codes.iter_mut().zip(values).for_each(|(to, &value)| *to = code(value.into()));
    Buffer::from_vec(codes)
}

fn lengths(texts: &StringArray) -> (Coding, CodedColumn) {
    let ends = texts.value_offsets();
    let lengths: Vec<u32> =
        ends.iter().zip(&ends[1..]).map(|(start, end)| (end - start) as u32).collect();
    let blocks = ends[..texts.len()]
        .iter()
        .step_by(BLOCK_ROWS)
        .chain(ends.last())
        .map(|&start| start as u64);
    let column = coded_column(texts, Buffer::from_vec(lengths), blocks.collect());
    (Coding::Text { width: 4 }, CodedColumn { text: texts.values().clone(), ..column })
}
