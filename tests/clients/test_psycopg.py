"""psycopg 3: every type in both formats, cursors, pipelines, COPY and transactions."""

import datetime as dt
from collections.abc import Iterator
from decimal import Decimal
from typing import Any
from uuid import UUID

import psycopg
import pytest

Connection = psycopg.Connection[tuple[Any, ...]]

VALUES: dict[str, object] = {
    "boolean": True,
    "smallint": -7,
    "integer": 2**31 - 1,
    "bigint": -(2**63),
    "real": 1.5,
    "double precision": 1e-300,
    "numeric(30,6)": Decimal("-100000000020000.000300"),
    "text": "tab\t, 'quote' \\ and ü",
    "varchar(5)": "abc",
    "char(3)": "ab ",
    "date": dt.date(1999, 12, 31),
    "time": dt.time(23, 59, 59, 999999),
    "timestamp": dt.datetime(1969, 7, 20, 20, 17, 40, 5),
    "timestamptz": dt.datetime(2024, 2, 29, 12, tzinfo=dt.timezone(dt.timedelta(hours=-5))),
    "interval": dt.timedelta(days=-3, seconds=5, microseconds=7),
    "bytea": bytes(range(256)),
    "uuid": UUID("a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
}


@pytest.fixture
def connection() -> Iterator[Connection]:
    with psycopg.connect() as connection:
        yield connection
        connection.rollback()


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("mark", ["%s", "%t", "%b"])
@pytest.mark.parametrize("name", VALUES)
def test_values_come_back(connection: Connection, name: str, mark: str, binary: bool) -> None:
    row = (VALUES[name], [VALUES[name], None], None)
    query = f"SELECT {mark}::{name}, {mark}::{name}[], {mark}::{name}"
    assert connection.execute(query, row, binary=binary).fetchone() == row


@pytest.mark.parametrize("binary", [False, True])
def test_copies_every_type(connection: Connection, binary: bool) -> None:
    columns = ", ".join(f"c{index} {name}" for index, name in enumerate(VALUES))
    types = [
        name.split("(")[0].replace("varchar", "char").replace("char", "text") for name in VALUES
    ]
    rows = [tuple(VALUES.values()), (None,) * len(VALUES)]
    options = "(FORMAT binary)" if binary else ""
    cursor = connection.execute(f"CREATE TABLE kinds ({columns})")
    with cursor.copy(f"COPY kinds FROM STDIN {options}") as copy:
        copy.set_types(types)
        for row in rows:
            copy.write_row(row)
    with cursor.copy(f"COPY (SELECT * FROM kinds ORDER BY 1) TO STDOUT {options}") as copy:
        copy.set_types(types)
        assert list(copy.rows()) == rows


def test_prepares_a_statement_that_it_repeats(connection: Connection) -> None:
    for _ in range(8):
        query = "SELECT title FROM books WHERE id = %s AND published < %s AND title = ANY(%s)"
        found = connection.execute(query, (1, "2000-01-01", ["Dune", "Emma"]))
        assert found.fetchall() == [("Dune",)]
    connection.rollback()
    assert connection.execute("SELECT count(*) FROM books").fetchone() == (3,)


def test_reads_through_a_named_cursor(connection: Connection) -> None:
    with connection.cursor("numbers") as cursor:
        cursor.execute("SELECT n FROM generate_series(1, %s::int) n ORDER BY n", (5000,))
        assert cursor.fetchmany(2) == [(1,), (2,)]
        cursor.scroll(10)
        assert [n for (n,) in cursor] == list(range(13, 5001))


def test_a_failed_pipeline_changes_nothing(connection: Connection) -> None:
    connection.autocommit = True
    insert = "INSERT INTO books (id, title, price) VALUES (%s, %s, %s)"
    with pytest.raises(psycopg.errors.CheckViolation):
        connection.cursor().executemany(insert, [(4, "a", 1), (5, "b", -1), (6, "c", 1)])
    connection.cursor().executemany(insert, [(4, "a", 1), (5, "b", 1)])
    assert connection.execute("SELECT count(*) FROM books").fetchone() == (5,)


def test_nests_transactions(connection: Connection) -> None:
    with connection.transaction():
        connection.execute("DELETE FROM books WHERE id = 1")
        with pytest.raises(psycopg.errors.DivisionByZero), connection.transaction():
            connection.execute("DELETE FROM books WHERE id = 2")
            connection.execute("SELECT 1 / 0")
    assert connection.execute("SELECT id FROM books ORDER BY id").fetchall() == [(2,), (3,)]


def test_gets_notices_and_the_catalog(connection: Connection) -> None:
    notices: list[str | None] = []
    connection.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    connection.execute("DROP TABLE IF EXISTS absent")
    assert notices == ['table "absent" does not exist, skipping']
    assert connection.execute(
        "SELECT table_name, table_type FROM information_schema.tables"
        " WHERE table_schema = 'public' AND table_name IN ('books', 'cheap') ORDER BY 1"
    ).fetchall() == [("books", "BASE TABLE"), ("cheap", "VIEW")]
    found = psycopg.types.TypeInfo.fetch(connection, "int4")
    assert found is not None
    assert (found.oid, found.array_oid, found.regtype) == (23, 1007, "integer")
