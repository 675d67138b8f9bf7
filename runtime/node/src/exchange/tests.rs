//! Exchanges without threads or sockets, in the orders of events that SQL cannot force.

use std::sync::{Arc, OnceLock};

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{ArrayRef, Int32Array, RecordBatch, RecordBatchOptions, StringArray};
use futures_util::FutureExt;
use shardlift_builtins::arrow::{Coded, array_of, schema};
use shardlift_builtins::memory::Heap;
use shardlift_builtins::placement::hash_rows;
use shardlift_plan::{Column, ColumnId, DataType, Settings, SqlState, Value};

use super::{Inbox, Outbox, Parcel, Post, Receiver, Routing, Sender, Signal};
use crate::execute::{BatchReader, BatchWriter, Demand};
use crate::spill::{Shelf, Space, SpillDisk};

const COLUMN: Column = Column { id: ColumnId(0), ty: DataType::Integer };

/// A broadcast from member 0 to members 1 and 2.
struct Broadcast {
    outbox: Arc<Outbox>,
    inboxes: [Arc<Inbox>; 2],
    sender: Sender,
}

impl Broadcast {
    fn new(buffer: u64) -> Self {
        let replies: Arc<OnceLock<Arc<Outbox>>> = Arc::default();
        let inboxes = [1, 2].map(|member| {
            let replies = replies.clone();
            let post: Post = Arc::new(move |_, signal| match signal {
                Signal::Reply(reply) => replies.get().unwrap().deliver(member, reply),
                _ => panic!("a receiver only replies"),
            });
            Arc::new(Inbox::new(0..1, buffer, post, shelf()))
        });
        let targets = inboxes.clone();
        let post: Post = Arc::new(move |to, signal| targets[to - 1].deliver(0, signal));
        let outbox =
            replies.get_or_init(|| Arc::new(Outbox::new(0, vec![0], 1..3, buffer, post))).clone();
        Self { sender: Sender::new(outbox.clone(), Routing::All), outbox, inboxes }
    }

    /// `None` if the sender has to wait.
    fn write(&mut self, value: i32) -> Option<Demand> {
        self.sender.write(row(value)).now_or_never().map(Result::unwrap)
    }

    fn start(&self, receiver: usize) -> Box<dyn BatchReader> {
        Receiver::start(self.inboxes[receiver].clone(), &[COLUMN], &[], false).unwrap().reader()
    }

    fn demand(&self) -> Option<Demand> {
        self.outbox.room().now_or_never()
    }
}

fn shelf() -> Shelf {
    let space = Space::new(SpillDisk::new(std::env::temp_dir(), None).into());
    Shelf::new(Arc::new(Heap), space, &Settings::default(), 0)
}

fn row(value: i32) -> RecordBatch {
    let column = Arc::new(Int32Array::from(vec![value]));
    RecordBatch::try_new(schema([COLUMN.ty]), vec![column]).unwrap()
}

/// The batches that can be read without waiting.
fn drain(reader: &mut Box<dyn BatchReader>) -> Vec<Vec<i32>> {
    let batches = std::iter::from_fn(|| reader.next().now_or_never()?.unwrap());
    batches.map(|batch| batch.column(0).as_primitive::<Int32Type>().values().to_vec()).collect()
}

#[test]
fn rows_wait_at_their_source_until_a_receiver_runs() {
    let mut exchange = Broadcast::new(1);
    assert_eq!(exchange.write(7), None);
    let mut reader = exchange.start(0);
    assert_eq!(exchange.demand(), None);
    assert_eq!(drain(&mut reader), [[7]]);
    assert_eq!(exchange.demand(), Some(Demand::More));
}

#[test]
fn a_receiver_that_has_not_started_does_not_starve_one_that_has() {
    let mut exchange = Broadcast::new(1);
    let mut first = exchange.start(0);
    for value in 0..3 {
        assert_eq!(exchange.write(value), None);
        assert_eq!(drain(&mut first), [[value]]);
        assert_eq!(exchange.demand(), Some(Demand::More));
    }
    let mut second = exchange.start(1);
    assert_eq!(exchange.demand(), None);
    assert_eq!(drain(&mut second), [[0], [1], [2]]);
    assert_eq!(exchange.demand(), Some(Demand::More));
}

#[test]
fn the_sender_stops_when_all_receivers_have_had_enough() {
    let mut exchange = Broadcast::new(1);
    assert_eq!(exchange.write(1), None);
    drop(exchange.start(0));
    assert_eq!(exchange.outbox.unwanted().now_or_never(), None);
    exchange.inboxes[1].close();
    assert_eq!(exchange.outbox.unwanted().now_or_never(), Some(()));
    assert_eq!(exchange.write(2), Some(Demand::Enough));
}

#[test]
fn small_batches_travel_together_and_only_an_end_ends_them() {
    let mut exchange = Broadcast::new(1 << 20);
    let mut reader = exchange.start(0);
    (0..3).for_each(|value| assert_eq!(exchange.write(value), Some(Demand::More)));
    exchange.sender.finish().now_or_never().unwrap().unwrap();
    assert_eq!(reader.next().now_or_never(), None);
    exchange
        .outbox
        .ends()
        .into_iter()
        .for_each(|(to, end)| exchange.inboxes[to - 1].deliver(0, end));
    assert_eq!(drain(&mut reader), [[0, 1, 2]]);
    assert_eq!(reader.next().now_or_never(), Some(Ok(None)));
}

#[test]
fn an_end_with_another_row_count_is_an_error() {
    let exchange = Broadcast::new(1);
    exchange.inboxes[0].deliver(0, Signal::End { rows: 1, last: None });
    let error = exchange.start(0).next().now_or_never().unwrap().unwrap_err();
    assert_eq!(error.code(), SqlState::PROTOCOL_VIOLATION);
}

#[test]
fn rows_without_columns_keep_their_count() {
    let options = RecordBatchOptions::new().with_row_count(Some(5));
    let batch = RecordBatch::try_new_with_options(schema([]), Vec::new(), &options).unwrap();
    assert_eq!(Parcel::encode(&batch).unwrap().open(&schema([])), Ok(batch));
}

#[test]
fn rows_of_another_shape_are_refused() {
    let parcel = Parcel::encode(&row(1)).unwrap();
    for types in [vec![DataType::Text], vec![DataType::BigInt], vec![COLUMN.ty; 2]] {
        let error = parcel.clone().open(&schema(types)).unwrap_err();
        assert_eq!(error.code(), SqlState::PROTOCOL_VIOLATION);
    }
}

#[test]
fn integers_travel_as_offsets_and_arrive_unchanged() {
    let wide = DataType::Decimal { precision: 38, scale: 2 };
    let cases = [
        (DataType::Integer, i128::from(i32::MIN), 0),
        (DataType::Date, -70, 50),
        (DataType::BigInt, -9, 16_000),
        (DataType::BigInt, i128::from(i64::MAX) - (1 << 31), 1 << 20),
        (wide, -10_i128.pow(37), 3),
    ];
    for (ty, first, step) in cases {
        let values: Vec<_> = (0..1000).map(|n| Value::Int(first + n * step)).collect();
        let (array, schema) = (array_of(values.iter(), ty), schema([ty]));
        let batch = RecordBatch::try_new(schema.clone(), vec![array]).unwrap().slice(3, 900);
        let parcel = Parcel::encode(&batch).unwrap();
        let plain = 900 * batch.column(0).data_type().primitive_width().unwrap() as u64;
        assert!(parcel.bytes < plain * 2 / 3, "{ty}: {} bytes", parcel.bytes);
        assert_eq!(parcel.open(&schema), Ok(batch));
    }
}

#[test]
fn repeated_texts_travel_once_and_arrive_unchanged() {
    for (different, is_smaller) in [(1, true), (100, true), (1000, false)] {
        let value = |n: usize| match n % 7 {
            0 => Value::Null,
            _ => Value::Text(format!("the text with number {}", n % different).into()),
        };
        let (values, schema) = ((0..2000).map(value).collect::<Vec<_>>(), schema([DataType::Text]));
        let array = array_of(values.iter(), DataType::Text);
        let batch = RecordBatch::try_new(schema.clone(), vec![array]).unwrap().slice(3, 1900);
        let parcel = Parcel::encode(&batch).unwrap();
        assert_eq!(parcel.bytes < 6000, is_smaller, "{different}: {} bytes", parcel.bytes);
        assert_eq!(parcel.open(&schema), Ok(batch));
    }
}

#[test]
fn codes_stay_codes_if_their_rows_are_many_and_are_hashed_as_their_texts() {
    let schema = schema([DataType::Text]);
    for (different, rows, stays) in [(3, 30, true), (300, 2400, true), (300, 100, false)] {
        let (code, text) =
            (|row: u16| (row % 7 != 3).then_some(row * 11 % different), |it| format!("text {it}"));
        let entries = Arc::new(StringArray::from_iter_values((0..different).map(text)));
        let coded = Coded::array((0..rows).map(code).collect(), entries).unwrap();
        let plain: ArrayRef =
            Arc::new(StringArray::from_iter((0..rows).map(|it| code(it).map(text))));
        let [of_codes, of_texts] = [&coded, &plain].map(|array| {
            let mut hashes = Vec::new();
            hash_rows(&[(array, DataType::Text)], rows.into(), &mut hashes);
            hashes
        });
        assert_eq!(of_codes, of_texts);

        let batch = RecordBatch::try_from_iter([("", coded)]).unwrap();
        let parcel = Parcel::encode(&batch).unwrap();
        let arrived = parcel.clone().open_coded(&schema).unwrap();
        assert_eq!(Coded::of(arrived.column(0)).is_some(), stays);
        for parcel in [parcel, Parcel::local(batch, 0)] {
            assert_eq!(parcel.open(&schema).unwrap().column(0), &plain);
        }
    }
    assert!(Coded::array(vec![0, 1].into(), Arc::new(vec!["only"].into())).is_none());
}
