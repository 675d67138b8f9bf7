"""The engine from Python."""

import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from typing import Any
from uuid import UUID

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import shardlift

ENDLESS = "SELECT count(*) FROM generate_series(1, 1000000000000) AS g (n) WHERE n % 7 = 9"


@pytest.fixture
def db() -> Iterator[shardlift.Database]:
    with shardlift.connect(threads=2) as database:
        yield database


def sqlstate(db: shardlift.Database, sql: str) -> str:
    with pytest.raises(shardlift.Error) as raised:
        db.sql(sql)
    return raised.value.sqlstate


@pytest.mark.parametrize("library", [pa.table, pa.record_batch, pl.DataFrame, pd.DataFrame])
def test_frames_go_in_and_out(db: shardlift.Database, library: Any) -> None:
    db.register("t", library({"Name": ["a", None, "a text too long for a view"], "n": [1, 2, 3]}))
    result = db.sql("SELECT name, n * 1.5 AS x FROM t WHERE n > 1 ORDER BY n")
    expected = {"name": [None, "a text too long for a view"], "x": [Decimal(3), Decimal("4.5")]}
    assert pa.table(result).to_pydict() == expected
    assert result.to_polars().to_dict(as_series=False) == expected
    assert result.to_pandas()["x"].tolist() == expected["x"]
    assert len(result) == 2


def test_the_special_columns_of_frames_are_read(db: shardlift.Database) -> None:
    frame = pd.DataFrame(
        {
            "kind": pd.Categorical(["x", "y"]),
            "at": pd.to_datetime(["2024-01-01 12:00", None]).tz_localize("UTC").as_unit("ns"),
            "wait": pd.to_timedelta(["90s", "1D"]),
        }
    )
    for data in (frame, pl.from_pandas(frame)):
        db.register("t", data)
        rows = db.sql("SELECT kind, (at + wait)::text FROM t ORDER BY 1").fetchall()
        assert rows == [("x", "2024-01-01 12:01:30+00"), ("y", None)]
    db.register("t", pl.DataFrame({"nothing": [None], "list": [[1, None]]}))
    assert db.sql("SELECT * FROM t").fetchall() == [(None, [1, None])]


def test_registered_data_is_kept_and_not_copied(db: shardlift.Database) -> None:
    table = pa.table({"n": list(range(1000))})
    address = table["n"].chunk(0).buffers()[1].address
    db.register("t", table)
    del table
    gc.collect()
    assert db.sql("SELECT n FROM t").to_arrow()["n"].chunk(0).buffers()[1].address == address
    db.unregister("t")
    assert sqlstate(db, "SELECT n FROM t") == "42P01"


@pytest.mark.parametrize(
    "value",
    [
        None,
        True,
        -(2**31),
        2**31,
        2**70,
        0.1,
        float("-inf"),
        Decimal("-1.250"),
        "it's; --",
        b"\0\xff",
        UUID(int=7),
        date(2024, 2, 29),
        datetime(2024, 2, 29, 1, 2, 3, 4),
        datetime(2024, 2, 29, 1, 2, 3, tzinfo=timezone(timedelta(hours=-5))),
        [1, None, 2**40],
        [b'"\\', None],
    ],
)
def test_a_parameter_comes_back_as_it_was(db: shardlift.Database, value: object) -> None:
    assert db.sql("SELECT $1", [value]).fetchall() == [(value,)]


def test_parameters_take_types_from_their_places(db: shardlift.Database) -> None:
    sql = "SELECT DATE '2024-03-01' > $1, 'a,\"b' = ANY ($2), TIMESTAMP '2024-01-01' + $3"
    rows = db.sql(sql, ["2024-02-29", ['a,"b'], timedelta(days=-1, microseconds=5)]).fetchall()
    assert rows == [(True, True, datetime(2023, 12, 31, 0, 0, 0, 5))]
    with pytest.raises(TypeError):
        db.sql("SELECT $1", [object()])


def test_an_error_has_its_parts(db: shardlift.Database) -> None:
    sql = "SELECT 'é', nmae FROM (SELECT 1 AS name) AS t"
    with pytest.raises(shardlift.Error) as raised:
        db.sql(sql)
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.sqlstate, error.position) == ("42703", sql.index("nmae"))
    assert error.hint in str(error)
    assert sqlstate(db, "SELECT 1 / n FROM generate_series(-50000, 0) AS g (n)") == "22012"
    with pytest.warns(shardlift.Notice, match="does not exist"):
        assert db.sql("DROP TABLE IF EXISTS t").status == "DROP TABLE"
    db.close()
    assert sqlstate(db, "SELECT 1") == "55000"


def test_a_stream_is_read_as_it_runs_and_only_once(db: shardlift.Database) -> None:
    endless = db.stream("SELECT * FROM generate_series(1, 1000000000000)")
    assert len(next(endless)) > 0
    endless.close()
    stream = db.stream("SELECT * FROM generate_series(1, $1)", [50_000])
    assert len(pa.table(stream)) == 50_000
    with pytest.raises(shardlift.Error, match="55000"):
        next(stream)
    with pytest.raises(pa.ArrowInvalid, match="22012"):
        pa.table(db.stream("SELECT 1 / n FROM generate_series(-50000, 0) AS g (n)"))


def test_other_threads_run_and_can_cancel(db: shardlift.Database) -> None:
    ended = threading.Event()

    def cancel() -> None:
        while not ended.wait(0.05):
            db.cancel()

    canceler = threading.Thread(target=cancel)
    canceler.start()
    try:
        assert sqlstate(db, ENDLESS) == "57014"
    finally:
        ended.set()
        canceler.join()
    assert db.sql("SELECT 1").fetchall() == [(1,)]


def test_ctrl_c_ends_the_statement_alone(db: shardlift.Database) -> None:
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
        db.sql(ENDLESS)
    assert db.sql("SELECT 1").fetchall() == [(1,)]


def test_a_database_on_three_nodes_lasts(tmp_path: Path) -> None:
    with shardlift.connect(tmp_path / "db", nodes=3, memory="256MB") as db:
        db.register("frame", pl.DataFrame({"n": range(1000)}))
        db.sql("CREATE TABLE t AS SELECT * FROM frame DISTRIBUTED BY (n)")
        assert "GATHER" in str(db.sql("EXPLAIN SELECT n FROM t").fetchall())
        assert db.connect().sql("SELECT count(*) FROM t").fetchall() == [(1000,)]
    with shardlift.connect(tmp_path / "db") as db:
        assert db.sql("SELECT sum(n) FROM t").fetchall() == [(499_500,)]


def test_a_result_is_shown_as_text_and_never_as_markup(db: shardlift.Database) -> None:
    result = db.sql("""SELECT E'<b>\\x1b' AS "<i>", NULL AS n FROM generate_series(1, 30)""")
    assert repr(result).splitlines()[2:] == ["<b>\\x1b | NULL"] * 20 + ["(30 rows, 20 shown)"]
    page = result._repr_html_()
    assert "<th>&lt;i&gt;" in page and "<td>&lt;b&gt;\\x1b</td>" in page and "<b>" not in page


def test_the_interpreter_ends_with_work_still_open() -> None:
    program = """if True:
        import numpy, pyarrow, shardlift
        db = shardlift.connect()
        db.register("t", pyarrow.table({"n": numpy.arange(1_000_000)}))
        stream = db.stream("SELECT a.n FROM t a, t b")
        next(stream)
    """
    subprocess.run([sys.executable, "-c", program], check=True, timeout=60)


def test_the_command_line_runs_from_the_package(tmp_path: Path) -> None:
    # Installing the wheel makes such a script.
    script = tmp_path / "shardlift"
    script.write_text(f"#!{sys.executable}\nfrom shardlift._command import main\nexit(main())")
    script.chmod(0o755)

    def run(*arguments: str) -> tuple[int, str]:
        command = [str(script), "run", "--format", "csv", *arguments]
        done = subprocess.run(command, check=False, capture_output=True, text=True)
        return done.returncode, done.stdout

    assert run("--nodes", "2", "-c", "SELECT 1 + 1 AS n") == (0, "n\n2\n")
    assert run("-c", "SELECT 1 / 0")[0] == 1
    assert run("-c")[0] == 2
