"""Kernels from Python."""

import pickle
import struct
from typing import Any

import polars as pl
import pyarrow as pa
import pytest

import shardlift

BATCH = pa.record_batch({"k": ["a", "b", None, "a"], "n": [1, 2, 3, None]})


def repeated(text: str, times: int) -> str | None:
    return text * times if times > 1 else None


def test_a_batch_gives_a_batch_and_a_stream_a_table() -> None:
    kernel = shardlift.compile("SELECT k, n + 1 AS m FROM input WHERE n > 1", BATCH.schema)
    expected = pa.record_batch({"k": ["b", None], "m": [3, 4]})
    assert pa.record_batch(kernel(BATCH)) == expected
    assert pa.schema(kernel.schema) == expected.schema
    assert pa.record_batch(kernel(BATCH.slice(2))) == expected.slice(1)
    table = pa.Table.from_batches([BATCH] * 3)
    assert pa.table(kernel(table)) == pa.Table.from_batches([expected] * 3)
    assert kernel(pl.DataFrame(BATCH)).to_polars().equals(pl.DataFrame(expected))
    assert len(kernel(BATCH.schema.empty_table())) == 0
    assert "iadd" in kernel.clif() or "sadd" in kernel.clif()


def test_other_data_is_refused() -> None:
    kernel = shardlift.compile("SELECT k || 'x', n FROM input", BATCH)
    for other in (BATCH.select(["n", "k"]), BATCH.select(["k"]), pa.table({"k": []})):
        with pytest.raises(shardlift.Error, match="42804"):
            kernel(other)
    with pytest.raises(shardlift.Error, match="22000"):
        kernel(pa.array([1]))
    with pytest.raises(TypeError):
        kernel([1])  # type: ignore[arg-type]


def broken_arrays() -> Any:
    """pyarrow checks an array when it is made, so these are spoiled afterwards."""

    def spoiled(ty: Any, good: list[bytes], index: int, at: int, bad: bytes) -> Any:
        parts = [bytearray(part) for part in good]
        array = pa.Array.from_buffers(ty, 2, [None, *map(pa.py_buffer, parts)])
        parts[index][at : at + len(bad)] = bad
        return array

    plain = [struct.pack("<3i", 0, 2, 4), "éab".encode()]
    views = [struct.pack("<i4sii", 13, b"aaaa", 0, 0) * 2, b"a" * 13]
    yield spoiled(pa.string(), plain, 0, 4, struct.pack("<i", 1 << 30))
    yield spoiled(pa.string(), plain, 0, 4, struct.pack("<i", -5))
    yield spoiled(pa.string(), plain, 0, 4, struct.pack("<i", 1))
    yield spoiled(pa.string(), plain, 1, 3, b"\xff")
    yield spoiled(pa.string_view(), views, 0, 8, struct.pack("<i", 9))
    yield spoiled(pa.string_view(), views, 0, 12, struct.pack("<i", 1))
    yield spoiled(pa.string_view(), views, 1, 12, b"\xff")
    yield pa.DictionaryArray.from_arrays(pa.array([0, 7]), pa.array(["a"]), safe=False)


@pytest.mark.parametrize("case", range(8))
def test_a_malformed_array_is_an_error(case: int) -> None:
    batch = pa.RecordBatch.from_arrays([list(broken_arrays())[case]], ["t"])
    with pytest.raises(shardlift.Error, match="22000"):
        shardlift.compile("SELECT upper(t) FROM input", batch.schema)(batch)
    with shardlift.connect() as db, pytest.raises(shardlift.Error, match="22000"):
        db.register("t", batch)


def test_a_capsule_cannot_be_used_twice() -> None:
    capsules = BATCH.__arrow_c_array__()

    class Stale:
        def __arrow_c_array__(self, requested_schema: object = None) -> Any:
            return capsules

    kernel = shardlift.compile("SELECT n FROM input", BATCH.schema)
    assert len(kernel(Stale())) == 4
    with pytest.raises(shardlift.Error, match="22000"):
        kernel(Stale())


def test_parameters_may_change_from_call_to_call() -> None:
    kernel = shardlift.compile("SELECT n FROM input WHERE n > $1", BATCH.schema)
    assert [len(kernel(BATCH, least)) for least in (0, 0, 2, 1.5, None)] == [3, 3, 1, 2, 0]
    with pytest.raises(shardlift.Error, match="42P02"):
        kernel(BATCH)


def test_a_pickled_kernel_keeps_its_values_and_functions() -> None:
    sql = "SELECT again(k, n + $1) FROM input"
    kernel = shardlift.compile(sql, BATCH.schema, functions={"again": repeated})
    for value, expected in [(0, [None, "bb", None, None]), (1, ["aa", "bbb", None, None])]:
        copy = pickle.loads(pickle.dumps(kernel.bind(value)))
        assert [text for (text,) in copy(BATCH).fetchall()] == expected


def test_a_function_s_exception_is_the_cause() -> None:
    def inverse(n: int) -> float:
        return 1 / (n - 2)

    kernel = shardlift.compile("SELECT f(n) FROM input", BATCH.schema, functions={"f": inverse})
    with pytest.raises(shardlift.Error, match="38000") as raised:
        kernel(BATCH)
    assert isinstance(raised.value.__cause__, ZeroDivisionError)
    assert kernel(BATCH.slice(2)).fetchall() == [(1.0,), (None,)]
    with pytest.raises(TypeError, match="annotate"):
        shardlift.compile("SELECT f(n) FROM input", BATCH.schema, functions={"f": lambda n: n})


def test_states_travel_and_merge() -> None:
    kernel = shardlift.compile("SELECT k, avg(n) FROM input GROUP BY k ORDER BY k", BATCH.schema)
    parts = [BATCH, pa.record_batch({"k": ["a"], "n": [4]})]
    whole = kernel.aggregate()
    for batch in parts:
        part = kernel.aggregate()
        part.update(batch)
        whole.merge(pickle.loads(pickle.dumps(part.state().to_polars())))
    expected = [("a", 2.5), ("b", 2.0), (None, 3.0)]
    assert whole.finish().fetchall() == expected
    assert kernel(pa.Table.from_batches(parts)).fetchall() == expected
    with pytest.raises(shardlift.Error, match="55000"):
        whole.update(BATCH)
