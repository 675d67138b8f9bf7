//! Values through a writer into segments and back, and what the catalog learns of them.

use std::collections::HashSet;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, StringArray};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use shardlift_builtins::arrow::{array_of, schema};
use shardlift_builtins::column::{BLOCK_ROWS, Coding, Dictionary, Segment, TableData};
use shardlift_plan::DataType::{BigInt, Boolean, Date, Double, Real, SmallInt, Text};
use shardlift_plan::Value::{Float, Int, Null};
use shardlift_plan::{
    Bounds, ColumnDef, ColumnStats, DataType, Distribution, Interval, Result, SqlState, Table,
    TableDefinition, Value,
};

use crate::row_set::SEGMENT_ROWS;
use crate::{Catalog, Change, Shipment, Store, StoredTable, Write, WritePlan};

/// A database of one node, with one table of one column.
struct Fixture {
    store: Arc<Store>,
    catalog: Catalog,
}

impl Fixture {
    fn new(ty: DataType) -> Self {
        let catalog = Catalog::temporary();
        let table = Table {
            id: catalog.new_table_id(),
            name: "t".into(),
            columns: vec![ColumnDef { name: "c".into(), ty, not_null: false }],
            distribution: Distribution::Random,
        };
        let fixture = Self { store: Arc::new(Store::new(catalog.home().clone())), catalog };
        fixture.publish(fixture.catalog.create_table(TableDefinition::plain("public", table), 1));
        fixture
    }

    fn publish(&self, change: Change) {
        let mut draft = self.catalog.begin();
        draft.apply(change).unwrap();
        self.catalog.turn().publish(draft).unwrap();
    }

    fn table(&self) -> Arc<StoredTable> {
        self.catalog.snapshot().tables().next().unwrap().clone()
    }

    fn ty(&self) -> DataType {
        self.table().table().columns[0].ty
    }

    fn receive(&self, Shipment { part, carried }: Shipment) -> crate::LocalPart {
        let carried = carried.iter().filter_map(|piece| piece.take_for(0));
        carried.for_each(|(id, bytes)| self.store.hold(id, bytes));
        self.store.find(part).unwrap()
    }

    fn write(&self) -> Arc<Write> {
        let (table, store) = (self.table(), self.store.clone());
        let part = self.receive(table.for_writing(0).unwrap());
        Arc::new(Write::new(store, Arc::new(WritePlan::of(table.table())), part))
    }

    fn stage(&self, write: &Arc<Write>, array: ArrayRef) -> Result<()> {
        let batch = RecordBatch::try_new(schema([self.ty()]), vec![array]).unwrap();
        let (mut writer, cut) = (write.clone().writer(), batch.num_rows() / 3);
        let mut unsaved = writer.write(&batch.slice(0, cut))?;
        unsaved.extend(writer.write(&batch.slice(cut, batch.num_rows() - cut))?);
        unsaved.into_iter().chain(writer.finish()).try_for_each(|segment| segment.save())
    }

    fn commit(&self, write: &Write) {
        self.publish(Change::write(&self.table(), vec![write.prepare().unwrap()]).unwrap());
        write.keep();
    }

    /// Gives the coding of the last segment.
    fn insert(&self, values: impl IntoIterator<Item = Value>) -> Coding {
        let values: Vec<_> = values.into_iter().collect();
        let write = self.write();
        self.stage(&write, array_of(values.iter(), self.ty())).unwrap();
        self.commit(&write);
        self.data().segments.last().unwrap().summary(0).coding
    }

    fn data(&self) -> TableData {
        self.receive(self.table().for_reading(0, 1, &[0]).unwrap()).open().unwrap()
    }

    fn values(&self) -> Vec<Value> {
        let data = self.data();
        let dictionary = data.dictionaries.first().and_then(Option::as_deref);
        data.segments.iter().flat_map(|segment| decode(&**segment, dictionary)).collect()
    }

    fn stats(&self) -> ColumnStats {
        self.table().stats().unwrap().columns[0].clone()
    }
}

/// Reads a segment back, checking all that the codings promise to kernels.
fn decode(segment: &dyn Segment, dictionary: Option<&Dictionary>) -> Vec<Value> {
    let (summary, column) = (segment.summary(0), segment.column(0).unwrap());
    let width = summary.coding.width();
    assert_eq!(column.data.len(), segment.rows() * width);
    assert_eq!(column.data.as_ptr().addr() % width, 0);
    let codes = column.data.chunks(width);
    let codes: Vec<_> =
        codes.map(|bytes| bytes.iter().rfold(0, |code, &byte| code << 8 | byte as i128)).collect();
    let mut values: Vec<_> = match summary.coding {
        Coding::Offset { base, .. } => {
            let ends = codes.chunks(BLOCK_ROWS).flat_map(|it| [it.iter().min(), it.iter().max()]);
            assert!(ends.map(|end| *end.unwrap() as u64).eq(column.blocks.iter().copied()));
            codes.iter().map(|code| Int(i128::from(base) + code)).collect()
        }
        Coding::Plain { width: 4 } => {
            codes.iter().map(|&code| Float(f32::from_bits(code as u32).into())).collect()
        }
        Coding::Plain { width: 8 } => {
            codes.iter().map(|&code| Float(f64::from_bits(code as u64))).collect()
        }
        Coding::Plain { .. } => codes.iter().map(|&code| Int(code)).collect(),
        Coding::Dictionary { .. } => {
            let entries: Vec<_> = dictionary.unwrap().entries().collect();
            codes.iter().map(|&code| text(entries[code as usize])).collect()
        }
        Coding::Compressed { .. } => panic!("a temporary database compresses nothing"),
        Coding::Text { .. } => {
            let mut end = 0;
            assert_eq!(column.blocks[codes.len().div_ceil(BLOCK_ROWS)], column.text.len() as u64);
            let texts = codes.iter().enumerate().map(|(row, &length)| {
                assert!(row % BLOCK_ROWS != 0 || column.blocks[row / BLOCK_ROWS] == end as u64);
                end += length as usize;
                text(str::from_utf8(&column.text[end - length as usize..end]).unwrap())
            });
            texts.collect()
        }
    };
    if summary.bounds.is_some() {
        assert_eq!(summary.bounds, bounds_of(&values));
    }
    assert_eq!(summary.has_nulls, column.validity.is_some());
    if let Some(validity) = &column.validity {
        let nulls = (0..values.len()).filter(|row| validity[row / 8] >> (row % 8) & 1 == 0);
        nulls.for_each(|row| values[row] = Null);
    }
    values
}

fn bounds_of(values: &[Value]) -> Option<Bounds> {
    values.iter().filter_map(Value::as_int).map(Bounds::point).reduce(Bounds::union)
}

fn text(text: impl ToString) -> Value {
    Value::Text(text.to_string().into())
}

fn random_values(ty: DataType, random: &mut SmallRng) -> Vec<Value> {
    let rows = [1, 7, BLOCK_ROWS, BLOCK_ROWS + 300][random.random_range(0..4)];
    let nulls = [0.0, 0.0, 0.3, 0.999, 1.0][random.random_range(0..5)];
    let spread = 1_i128 << [0, 5, 7, 12, 31, 40, 64, 100][random.random_range(0..8)];
    let domain = ty.bounds().unwrap_or(Bounds::new(-1 << 20, 1 << 20));
    let middle = [0, 0, 100_000, domain.min, domain.max][random.random_range(0..5)];
    let value = |_| {
        let number = (middle + random.random_range(-spread..spread)).clamp(domain.min, domain.max);
        match ty {
            _ if random.random_bool(nulls) => Null,
            Real | Double => Float(number as f64 / 4.0),
            Text => text(number.to_string() + &"é".repeat((number % 150).unsigned_abs() as usize)),
            _ => Int(number),
        }
    };
    (0..rows).map(value).collect()
}

#[test]
fn values_and_statistics_survive_coding() {
    let decimal = |precision| DataType::Decimal { precision, scale: 2 };
    for ty in [Boolean, SmallInt, Date, BigInt, decimal(15), decimal(38), Real, Double, Text] {
        for seed in 0..12 {
            let (fixture, mut random) = (Fixture::new(ty), SmallRng::seed_from_u64(seed));
            let inserts: Vec<_> = (0..4).map(|_| random_values(ty, &mut random)).collect();
            inserts.iter().for_each(|values| _ = fixture.insert(values.clone()));
            let all = inserts.concat();
            assert!(fixture.values() == all, "{ty}, seed {seed}");

            let stats = fixture.stats();
            let mut different: HashSet<_> = all.iter().collect();
            assert_eq!(stats.nulls, all.iter().filter(|value| value.is_null()).count() as u64);
            assert_eq!(stats.bounds, bounds_of(&all));
            assert_eq!(stats.sample.len(), all.len().min(1024));
            let cut = |value: &Value| value.as_text().is_some_and(|text| text.len() >= 255);
            assert!(stats.sample.iter().all(|value| cut(value) || different.contains(value)));
            different.remove(&Null);
            assert_eq!(stats.distinct, Some(different.len() as f64), "{ty}, seed {seed}");
        }
    }
}

#[test]
fn intervals_are_stored_as_kernels_read_them() {
    let fixture = Fixture::new(DataType::Interval);
    let interval = Value::Interval(Interval { months: 1, days: 2, micros: 3 });
    assert_eq!(fixture.insert([interval]), Coding::Plain { width: 16 });
    assert_eq!(fixture.values(), [Int(1 | 2 << 32 | 3 << 64)]);
}

#[test]
fn a_null_keeps_none_of_the_bytes_under_it() {
    let texts = StringArray::from_iter_values((0..600).map(|number| number.to_string()));
    let (offsets, bytes, _) = texts.into_parts();
    let nulls = (0..600).map(|number| number % 3 != 2).collect();
    let fixture = Fixture::new(Text);
    let write = fixture.write();
    fixture.stage(&write, Arc::new(StringArray::new(offsets, bytes, Some(nulls)))).unwrap();
    fixture.commit(&write);
    let expected: Vec<_> = (0..600).map(|n| if n % 3 == 2 { Null } else { text(n) }).collect();
    assert_eq!(fixture.values(), expected);
    assert!(fixture.data().segments[0].column(0).unwrap().text.starts_with(b"01346"));
}

#[test]
fn codings_stick() {
    let fixture = Fixture::new(BigInt);
    let first = fixture.insert([1_000_000, 1_002_000].map(Int));
    assert_eq!(first.width(), 2);
    for values in [[Int(990_000), Int(1_010_000)], [Int(1_000_001), Null], [Null, Null]] {
        assert_eq!(fixture.insert(values), first);
    }
    let wider = Coding::Offset { width: 4, base: 0 };
    assert_eq!(fixture.insert([5_000_000, 6_000_000].map(Int)), wider);
    assert_eq!(fixture.insert([Int(1)]), wider);
}

#[test]
fn dictionaries_hold_what_repeats() {
    let names = Fixture::new(Text);
    assert_eq!(names.insert((0..256).map(text)), Coding::Dictionary { width: 1 });
    let early = names.data().dictionaries[0].clone().unwrap();
    assert_eq!(names.insert((0..999).map(|n| text(n % 257))), Coding::Dictionary { width: 2 });
    assert!(names.data().dictionaries[0].as_ref().unwrap().entries().take(256).eq(early.entries()));

    let unique = Fixture::new(Text);
    assert_eq!(unique.insert((0..1000).map(text)), Coding::Text { width: 1 });
    assert_eq!(unique.insert([text("one more")]), Coding::Text { width: 1 });
    assert!(unique.data().dictionaries[0].is_none());
}

#[test]
fn a_full_dictionary_gives_way_to_plain_text() {
    let fixture = Fixture::new(Text);
    let values: Vec<_> = (0..SEGMENT_ROWS + 2).map(|row| text(row / 2)).collect();
    assert_eq!(fixture.insert(values.clone()), Coding::Text { width: 1 });
    assert_eq!(fixture.data().dictionaries[0].as_ref().unwrap().len(), Dictionary::MAX_ENTRIES);
    assert!(fixture.values() == values);
}

#[test]
fn concurrent_writers_share_a_dictionary() {
    let fixture = Fixture::new(Text);
    let values = |writer: usize| (0..3000).map(move |row| text(row % 200 + writer * 100));
    let write = fixture.write();
    std::thread::scope(|scope| {
        for writer in 0..4 {
            let array = array_of(values(writer).collect::<Vec<_>>().iter(), Text);
            scope.spawn(|| fixture.stage(&write, array).unwrap());
        }
    });
    fixture.commit(&write);
    assert_eq!(fixture.data().dictionaries[0].as_ref().unwrap().len(), 500);
    let stored = fixture.values();
    for writer in 0..4 {
        assert!(stored.chunks(3000).any(|rows| rows.iter().cloned().eq(values(writer))));
    }
}

#[test]
fn estimates_are_close_and_samples_uniform() {
    let fixture = Fixture::new(BigInt);
    for (from, to) in [(0, 6000), (6000, 20_000), (10_000, 160_000)] {
        fixture.insert((from..to).map(|number| Int(number * 1000)));
        let error = fixture.stats().distinct.unwrap() / to as f64 - 1.0;
        assert!(error.abs() < 0.03, "{error} at {to}");
    }
    let sizes: Vec<_> = fixture.data().segments.iter().map(|segment| segment.rows()).collect();
    assert_eq!(sizes, [6000, 14_000, SEGMENT_ROWS, 150_000 - SEGMENT_ROWS]);
    // 30,000 of the 170,000 rows lie below this, so 181 of the sample should.
    let low = fixture.stats().sample.iter().filter(|it| it.as_int() < Some(20_000_000)).count();
    assert!(low.abs_diff(181) < 40, "{low}");
}

#[test]
fn a_dictionary_outlives_the_node_that_made_it() {
    let mut fixture = Fixture::new(Text);
    let abandoned = array_of([text("never committed")].iter(), Text);
    for number in 0..100 {
        fixture.insert([text(number)]);
        if number == 50 {
            fixture.stage(&fixture.write(), abandoned.clone()).unwrap();
        }
    }
    let Shipment { part, carried } = fixture.table().for_reading(0, 1, &[0]).unwrap();
    assert!(part.entries.len() <= 7, "runs of entries are merged");
    fixture.store = Arc::new(Store::new(fixture.catalog.home().clone()));
    let carried = carried.iter().filter_map(|piece| piece.take_for(1));
    carried.for_each(|(id, bytes)| fixture.store.hold(id, bytes));
    assert!(fixture.values().into_iter().eq((0..100).map(text)));
}

#[test]
fn two_holders_of_a_shard_never_confuse_their_codes() {
    let mut fixture = Fixture::new(Text);
    let (first, unfinished) = (fixture.store.clone(), fixture.write());
    fixture.stage(&unfinished, array_of([text("late")].iter(), Text)).unwrap();
    let late = Change::write(&fixture.table(), vec![unfinished.prepare().unwrap()]).unwrap();

    fixture.store = Arc::new(Store::new(fixture.catalog.home().clone()));
    fixture.store.rejoin(0, 1);
    fixture.insert([text("early")]);
    let refusal = fixture.catalog.begin().apply(late).unwrap_err();
    assert_eq!(refusal.code(), SqlState::SERIALIZATION_FAILURE);

    fixture.store = first;
    let Shipment { carried, .. } = fixture.table().for_reading(0, 1, &[0]).unwrap();
    let carried = carried.iter().filter_map(|piece| piece.take_for(1));
    carried.for_each(|(id, bytes)| fixture.store.hold(id, bytes));
    fixture.insert([text("late")]);
    assert_eq!(fixture.values(), ["early", "late"].map(text));
}

#[test]
fn a_snapshot_keeps_its_pieces_until_it_is_dropped() {
    let fixture = Fixture::new(BigInt);
    let collect = || fixture.catalog.collect_garbage(|it| drop(fixture.store.release(&it)));
    fixture.insert((0..100_000).map(Int));
    let earlier = fixture.catalog.snapshot();
    fixture.stage(&fixture.write(), array_of(vec![Int(3); 100_000].iter(), BigInt)).unwrap();
    fixture.publish(Change::drop(crate::Relation::Table(&fixture.table())));
    collect();
    assert_eq!(fixture.store.held(), 1);
    drop(earlier);
    collect();
    assert_eq!(fixture.store.held(), 0);
}

#[test]
fn not_null_is_enforced() {
    let fixture = Fixture::new(BigInt);
    let mut table = Table::clone(fixture.table().table());
    table.columns[0].not_null = true;
    fixture.publish(Change::redefine(&fixture.table(), TableDefinition::plain("public", table)));
    let refused = fixture.stage(&fixture.write(), array_of([Int(1), Null].iter(), BigInt));
    assert_eq!(refused.unwrap_err().code(), SqlState::NOT_NULL_VIOLATION);
}
