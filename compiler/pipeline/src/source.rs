//! Divides a pipeline's source into morsels, which drivers take one at a time.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow_array::{RecordBatch, RecordBatchOptions};
use shardlift_builtins::arrow::{array_of, schema};
use shardlift_builtins::column::{BLOCK_ROWS, Segment};
use shardlift_builtins::group::{DirectGroups, Groups, HashedGroups};
use shardlift_builtins::memory::Address;
use shardlift_builtins::row::read;
use shardlift_builtins::scan::Predicate;
use shardlift_codegen::{Feed, Source};
use shardlift_plan::{Column, Error, Result, Value};

use crate::fragment::FragmentRun;
use crate::needed::Needed;
use crate::sink::Product;

/// Fewer rows than this are not worth another driver.
const ROWS_PER_DRIVER: usize = 8192;
const MOST_BLOCKS: usize = 32;

type Blocks = (Arc<dyn Segment>, Range<usize>);

pub(crate) struct Morsels {
    kind: Kind,
    /// About how many there are, unless the host feeds them.
    rows: Option<usize>,
    next: AtomicUsize,
}

enum Kind {
    /// The host feeds Arrow batches.
    Fed,
    Blocks(Vec<Blocks>),
    Kept(Product),
    /// Runs of a join table's rows: their stride, where their mark is, and the mark wanted.
    Marked {
        runs: Vec<(Address, usize)>,
        stride: usize,
        mark: usize,
        matched: bool,
    },
}

impl Morsels {
    pub fn new(fragment: &FragmentRun, source: &Source, feed: &Feed, needed: &Needed) -> Self {
        let made_by = |earlier| needed.product(earlier).expect("a pipeline needs its source");
        let (kind, rows) = match source {
            Source::Table { table, .. } => {
                let segments = fragment.data(*table).segments.iter().enumerate();
                let wanted = segments.filter(|&(number, it)| !is_excluded(number, &**it, feed));
                let segments = Vec::from_iter(wanted.map(|(_, segment)| segment));
                let rows: usize = segments.iter().map(|segment| segment.rows()).sum();
                // Small enough that the drivers end together.
                let size =
                    (rows / BLOCK_ROWS / (32 * fragment.environment.drivers)).clamp(1, MOST_BLOCKS);
                let morsels = segments.into_iter().flat_map(|segment| {
                    let blocks = segment.rows().div_ceil(BLOCK_ROWS);
                    (0..blocks)
                        .step_by(size)
                        .map(move |first| (segment.clone(), first..blocks.min(first + size)))
                });
                (Kind::Blocks(in_best_order(morsels.collect(), feed)), Some(rows))
            }
            Source::Kept(earlier) => {
                (Kind::Kept(made_by(*earlier).clone()), Some(made_by(*earlier).rows() as usize))
            }
            Source::Marked { build, matched } => {
                let table = made_by(*build).join_table().expect("marks are in a join table");
                let (stride, mark) =
                    (table.spec.stride, table.spec.mark.expect("the table has marks"));
                (
                    Kind::Marked { runs: table.runs(), stride, mark, matched: *matched },
                    Some(table.len()),
                )
            }
            Source::Values { rows, .. } => (Kind::Fed, Some(rows.len())),
            Source::External { .. } | Source::Union { .. } | Source::Resumed { .. } => {
                (Kind::Fed, None)
            }
        };
        Self { kind, rows, next: AtomicUsize::new(0) }
    }

    pub fn rows(&self) -> Option<usize> {
        self.rows
    }

    pub fn count(&self) -> Option<usize> {
        match &self.kind {
            Kind::Fed => None,
            Kind::Blocks(morsels) => Some(morsels.len()),
            Kind::Marked { runs, .. } => Some(runs.len()),
            Kind::Kept(Product::Direct(_, tables)) => Some(tables[0].pieces()),
            Kind::Kept(Product::Hashed(_, tables)) => Some(tables[0].partitions()),
            Kind::Kept(Product::Sorted(sorted)) => Some(sorted.len.div_ceil(ROWS_PER_DRIVER)),
            Kind::Kept(Product::Rows(rows)) => Some(rows.chunks().len()),
            Kind::Kept(Product::Table(_) | Product::Spilled(_)) => Some(0),
        }
    }

    pub fn useful_drivers(&self) -> usize {
        let gatherers = match &self.kind {
            Kind::Kept(Product::Direct(spec, tables)) if spec.gathers() => tables.len(),
            Kind::Kept(Product::Hashed(spec, tables)) if spec.gathers() => tables.len(),
            _ => 0,
        };
        self.rows
            .map_or(usize::MAX, |rows| (rows / ROWS_PER_DRIVER).max(gatherers))
            .min(self.count().unwrap_or(usize::MAX))
    }

    /// Whether the rows that it lists lie in no order in memory.
    pub fn are_scattered(&self) -> bool {
        matches!(&self.kind, Kind::Kept(Product::Sorted(sorted)) if sorted.stride() > 0)
    }

    /// The share of the morsels that drivers have taken, unless the host feeds them.
    pub fn taken(&self) -> Option<f64> {
        self.count()
            .map(|count| ((self.next.load(Relaxed) + 1) as f64 / (count + 1) as f64).min(1.0))
    }

    fn take(&self) -> Option<usize> {
        Some(self.next.fetch_add(1, Relaxed)).filter(|&morsel| Some(morsel) < self.count())
    }

    pub fn next_blocks(&self) -> Option<&Blocks> {
        let Kind::Blocks(morsels) = &self.kind else { return None };
        Some(&morsels[self.take()?])
    }

    /// Lists the next morsel's rows. Says whether there was one.
    pub fn next_rows(&self, list: &mut Groups) -> Result<bool> {
        let Some(morsel) = self.take() else { return Ok(false) };
        list.rows.clear();
        match &self.kind {
            // SAFETY: the tables are complete, and `take` gives each morsel once.
            Kind::Kept(Product::Direct(spec, tables)) => unsafe {
                DirectGroups::merge(tables, spec, morsel, list)?
            },
            // SAFETY: as above.
            Kind::Kept(Product::Hashed(spec, tables)) => unsafe {
                HashedGroups::merge(tables, spec, morsel, list)?
            },
            Kind::Kept(Product::Sorted(sorted)) => {
                let entries =
                    sorted.entries().iter().skip(morsel * ROWS_PER_DRIVER).take(ROWS_PER_DRIVER);
                list.rows.extend(entries.map(|entry| entry[1] as Address));
            }
            Kind::Kept(Product::Rows(rows)) => {
                list.rows.extend(rows.entries(morsel).map(|(_, row)| row));
                rows.words(morsel).clone_into(&mut list.words);
            }
            &Kind::Marked { ref runs, stride, mark, matched } => {
                let (first, len) = runs[morsel];
                list.rows.resize(len, 0);
                let mut count = 0;
                for row in (0..len).map(|row| first + row * stride) {
                    list.rows[count] = row;
                    // SAFETY: the pipeline holds the table, whose rows have a mark there.
                    count += usize::from(unsafe { read::<u8>(row + mark) } == u8::from(matched));
                }
                list.rows.truncate(count);
            }
            _ => {}
        }
        Ok(true)
    }
}

/// Whether a segment's bounds show that none of its rows matters.
fn is_excluded(number: usize, segment: &dyn Segment, feed: &Feed) -> bool {
    let Feed::Table { columns, predicates, only_segments, .. } = feed else { return false };
    only_segments.as_ref().is_some_and(|only| !only.contains(&number))
        || predicates.iter().any(|Predicate { column, test }| {
            let bounds = segment.summary(columns[*column].position).bounds;
            bounds.is_some_and(|bounds| test.excludes(bounds))
        })
}

/// Under a sort with a limit, the sooner the first rows are met the more of the others are skipped.
/// Rows tend to be stored in rising order, if in any.
fn in_best_order(mut morsels: Vec<Blocks>, feed: &Feed) -> Vec<Blocks> {
    let Feed::Table { columns, top: Some((column, key)), .. } = feed else { return morsels };
    let bounds = |(segment, _): &Blocks| segment.summary(columns[*column].position).bounds;
    morsels.sort_by_key(|it| bounds(it).map(|it| if key.descending { it.max } else { it.min }));
    if key.descending {
        morsels.reverse();
    }
    morsels
}

/// Literal rows as a batch.
pub fn values_batch(columns: &[Column], rows: &[Vec<Value>]) -> Result<RecordBatch> {
    let array = |(position, column): (usize, &Column)| {
        array_of(rows.iter().map(|row| &row[position]), column.ty)
    };
    let arrays = columns.iter().enumerate().map(array).collect();
    let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
    RecordBatch::try_new_with_options(
        schema(columns.iter().map(|column| column.ty)),
        arrays,
        &options,
    )
    .map_err(Error::internal)
}
