//! Tests a scan's predicates on the columns of files, by putting them into the codings of segments.

mod portion;

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt16Type;
use arrow_array::{Array, ArrayRef, NullArray, StringArray, UInt32Array};
use arrow_buffer::{ArrowNativeType, Buffer};
use shardlift_builtins::arrow::Values;
use shardlift_builtins::column::{BLOCK_ROWS, CodedColumn, Coding};
use shardlift_builtins::scan::{Block, Predicate, Scanner, Test};
use shardlift_builtins::simd::{Simd, extremes};
use shardlift_plan::{DataType, Result};

pub use self::portion::Portion;
use crate::feed::Batch;

/// A text test is run on each entry of a dictionary that has no more than these.
const MOST_ENTRIES: usize = 4096;

/// A text column may come as the 16-bit codes that its predicates' `by_code` are about.
pub struct Sieve {
    predicates: Vec<Predicate>,
    /// It is large, and not made without predicates.
    scanner: Option<Scanner>,
    columns: Vec<Column>,
}

struct Column {
    ty: DataType,
    is_tested: bool,
    is_used: bool,
    /// The last dictionary, and its entries in the form in which they are tested, if there is one.
    dictionary: Option<(ArrayRef, Option<Entries>)>,
}

enum Entries {
    /// The column's text tests know their places.
    Texts,
    Codes(Codes),
}

/// Integers of at most `span`.
struct Codes {
    coding: Coding,
    data: Buffer,
    span: u64,
}

/// What stands in a batch for a column that nobody reads.
pub fn unused(rows: usize) -> ArrayRef {
    Arc::new(NullArray::new(rows))
}

impl Sieve {
    /// Each column has a type, and says whether its values are used once the rows have passed.
    pub fn new(predicates: &[Predicate], columns: impl Iterator<Item = (DataType, bool)>) -> Self {
        let column = |(ty, is_used)| Column { ty, is_tested: false, is_used, dictionary: None };
        let mut columns: Vec<_> = columns.map(column).collect();
        predicates.iter().flat_map(Predicate::columns).for_each(|at| columns[at].is_tested = true);
        let scanner = (!predicates.is_empty()).then(|| Scanner::new(predicates, Simd::detect()));
        Self { predicates: predicates.to_vec(), scanner, columns }
    }

    pub fn tests(&self, column: usize) -> bool {
        self.columns[column].is_tested
    }

    pub fn uses(&self, column: usize) -> bool {
        self.columns[column].is_used
    }

    /// The rows of a batch that pass.
    pub fn filter(&mut self, (rows, arrays): Batch) -> Result<Batch> {
        if rows == 0 {
            return Ok((rows, arrays));
        }
        let mut portions: Vec<_> = arrays.into_iter().map(Portion::Values).map(Some).collect();
        let wanted = self.select(&mut portions, rows)?;
        let rows = wanted.as_ref().map_or(rows, |wanted| wanted.len());
        let arrays = portions.iter().flatten().zip(&self.columns).map(|(portion, column)| {
            if column.is_used { portion.values(wanted.as_ref()) } else { Ok(unused(rows)) }
        });
        Ok((rows, arrays.collect::<Result<_>>()?))
    }

    /// Those of at least one row that pass, or `None` for all. Each column that it tests must have
    /// a portion, which is left decoded if it had to be.
    pub fn select(
        &mut self,
        portions: &mut [Option<Portion>],
        rows: usize,
    ) -> Result<Option<UInt32Array>> {
        let coded = portions.iter_mut().enumerate().map(|(column, portion)| {
            let portion = portion.as_mut().filter(|_| self.columns[column].is_tested);
            portion.map(|portion| self.coded(column, portion)).transpose()
        });
        let coded = coded.collect::<Result<Vec<_>>>()?;
        let Some(scanner) = &mut self.scanner else { return Ok(None) };
        let mut wanted = Vec::with_capacity(rows);
        for (number, first) in (0..rows).step_by(BLOCK_ROWS).enumerate() {
            let rows = BLOCK_ROWS.min(rows - first);
            let block = |column: usize| {
                let (coding, column) = coded[column].as_ref().expect("a tested column is decoded");
                Block { coding: *coding, column, number, rows }
            };
            let passed = scanner.select(&self.predicates, rows, block);
            wanted.extend(passed.iter().map(|&row| first as u32 + u32::from(row)));
        }
        self.columns.iter_mut().for_each(|column| column.is_tested = false);
        let kept = scanner.kept().flat_map(|predicate| self.predicates[predicate].columns());
        kept.for_each(|at| self.columns[at].is_tested = true);
        Ok((wanted.len() < rows).then(|| wanted.into()))
    }

    fn coded(&mut self, column: usize, portion: &mut Portion) -> Result<(Coding, CodedColumn)> {
        if let Portion::Places { pool, places, is_dictionary: true } = portion {
            match self.entries(column, pool) {
                Some(Entries::Texts) => {
                    let data = narrowed(places.values(), |place| place as u16);
                    return Ok(Codes::of_texts(data).column(places));
                }
                Some(Entries::Codes(codes)) => return Ok(codes.at(places.values()).column(places)),
                None => {}
            }
        }
        let array = portion.values(None)?;
        *portion = Portion::Values(array.clone());
        Ok(match (Codes::of(&array, self.columns[column].ty), array.as_string_opt()) {
            (Some(codes), _) => codes.column(&array),
            (_, Some(texts)) => lengths(texts),
            // Only its NULLs are tested.
            _ => (Coding::Plain { width: 0 }, coded_column(&array, Buffer::default(), Vec::new())),
        })
    }

    fn entries(&mut self, column: usize, dictionary: &ArrayRef) -> Option<&Entries> {
        let Column { ty, dictionary: known, .. } = &mut self.columns[column];
        if known.as_ref().is_none_or(|(known, _)| !Arc::ptr_eq(known, dictionary)) {
            let texts = dictionary.as_string_opt::<i32>().filter(|it| it.len() <= MOST_ENTRIES);
            let learn = |texts: &&StringArray| {
                let mut own = self.predicates.iter_mut().filter(|it| it.column == column);
                own.all(|predicate| {
                    let Test::Text { test, by_code } = &mut predicate.test else { return true };
                    *by_code = test.by_code(texts.iter().flatten()).map(Box::new);
                    by_code.is_some()
                })
            };
            let entries = texts.filter(learn).map(|_| Entries::Texts);
            let entries = entries.or_else(|| Codes::of(dictionary, *ty).map(Entries::Codes));
            *known = Some((dictionary.clone(), entries));
        }
        known.as_ref()?.1.as_ref()
    }
}

impl Codes {
    /// `None` unless `array`, which is not empty, holds integers or the codes of texts.
    fn of(array: &dyn Array, ty: DataType) -> Option<Self> {
        if let Some(codes) = array.as_primitive_opt::<UInt16Type>() {
            return Some(Self::of_texts(codes.values().inner().clone()));
        }
        match Values::of(array, ty) {
            Values::I16(values) => Some(Self::offsets(values)),
            Values::I32(values) => Some(Self::offsets(values)),
            Values::I64(values) => Some(Self::offsets(values)),
            _ => None,
        }
    }

    fn of_texts(data: Buffer) -> Self {
        Self { coding: Coding::Dictionary { width: 2 }, data, span: u16::MAX.into() }
    }

    fn offsets<T: Copy + Ord + Into<i64>>(values: &[T]) -> Self {
        let (min, max) = extremes(values);
        let (base, span) = (min.into(), max.into().abs_diff(min.into()));
        let code = move |value: T| value.into().wrapping_sub(base);
        let (width, data) = match span {
            ..=0xffff => (2, narrowed(values, |value| code(value) as u16)),
            0x1_0000..=0xffff_ffff => (4, narrowed(values, |value| code(value) as u32)),
            _ => (8, narrowed(values, code)),
        };
        Self { coding: Coding::Offset { width, base }, data, span }
    }

    fn at(&self, places: &[u32]) -> Self {
        fn gather<C: ArrowNativeType>(codes: &Buffer, places: &[u32]) -> Buffer {
            let codes = codes.typed_data::<C>();
            Buffer::from_vec(places.iter().map(|&place| codes[place as usize]).collect())
        }
        let data = match self.coding.width() {
            2 => gather::<u16>(&self.data, places),
            4 => gather::<u32>(&self.data, places),
            _ => gather::<u64>(&self.data, places),
        };
        Self { data, ..*self }
    }

    /// With the length and the NULLs of `array`.
    fn column(self, array: &dyn Array) -> (Coding, CodedColumn) {
        let blocks = [0, self.span].repeat(array.len().div_ceil(BLOCK_ROWS));
        (self.coding, coded_column(array, self.data, blocks))
    }
}

fn narrowed<T: Copy, C: ArrowNativeType>(values: &[T], code: impl Fn(T) -> C) -> Buffer {
    let mut codes = vec![C::default(); values.len()];
    Simd::detect().run(
        #[inline(always)]
        || {
            for (to, &value) in codes.iter_mut().zip(values) {
                *to = code(value);
            }
        },
    );
    Buffer::from_vec(codes)
}

fn coded_column(array: &dyn Array, data: Buffer, blocks: Vec<u64>) -> CodedColumn {
    let validity = array.nulls().map(|nulls| nulls.inner().sliced());
    CodedColumn { data, validity, blocks: blocks.into(), text: Buffer::default() }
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
