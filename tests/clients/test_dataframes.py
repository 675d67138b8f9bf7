"""SQLAlchemy with pandas, and the ADBC driver."""

import datetime as dt
from collections.abc import Iterator

import adbc_driver_postgresql.dbapi as adbc
import pandas as pd
import pyarrow as pa
import pytest
import sqlalchemy as sa


@pytest.fixture(params=["psycopg", "psycopg2"])
def engine(request: pytest.FixtureRequest) -> Iterator[sa.Engine]:
    engine = sa.create_engine(f"postgresql+{request.param}://")
    yield engine
    engine.dispose()


def test_pandas_reads_a_query_and_a_table(engine: sa.Engine) -> None:
    query = sa.text("SELECT id, price FROM books WHERE id < :most ORDER BY id")
    frame = pd.read_sql(query, engine, params={"most": 3})
    assert frame.to_dict("list") == {"id": [1, 2], "price": [9.5, 12.0]}
    assert len(pd.read_sql("SELECT * FROM cheap", engine)) == 1
    frame = pd.read_sql("books", engine).sort_values("id")
    assert list(frame.columns) == ["id", "title", "price", "published", "tags"]
    assert frame["published"].iloc[0] == pd.Timestamp("1965-08-01")


def test_pandas_writes_a_table(engine: sa.Engine) -> None:
    frame = pd.DataFrame({"n": range(500), "half": [n / 2 for n in range(500)], "word": "a'b"})
    frame.to_sql("written", engine, index=False, if_exists="replace")
    pd.testing.assert_frame_equal(pd.read_sql("SELECT * FROM written ORDER BY n", engine), frame)


def test_sqlalchemy_reflects(engine: sa.Engine) -> None:
    inspector = sa.inspect(engine)
    assert "books" in inspector.get_table_names()
    assert inspector.get_view_names() == ["cheap"]
    assert "public" in inspector.get_schema_names()
    columns = [
        (it["name"], repr(it["type"]), it["nullable"]) for it in inspector.get_columns("books")
    ]
    assert columns == [
        ("id", "INTEGER()", False),
        ("title", "VARCHAR(length=40)", False),
        ("price", "NUMERIC(precision=6, scale=2)", True),
        ("published", "DATE()", True),
        ("tags", "ARRAY(TEXT())", True),
    ]
    assert inspector.get_pk_constraint("books")["constrained_columns"] == ["id"]
    assert [it["column_names"] for it in inspector.get_unique_constraints("books")] == [["title"]]
    assert [it["name"] for it in inspector.get_check_constraints("books")] == ["books_price_check"]
    assert [it["column_names"] for it in inspector.get_indexes("books")] == [["title"]]
    assert inspector.get_foreign_keys("books") == []


def test_adbc_reads() -> None:
    with adbc.connect("postgresql://") as connection, connection.cursor() as cursor:
        cursor.execute("SELECT * FROM books ORDER BY id")
        assert cursor.fetch_arrow_table().to_pylist()[0] == {
            "id": 1,
            "title": "Dune",
            "price": "9.50",
            "published": dt.date(1965, 8, 1),
            "tags": ["sand", "two words"],
        }
        cursor.execute("SELECT title FROM books WHERE id = $1", (3,))
        assert cursor.fetchall() == [("Untitled",)]


def test_adbc_lists_objects() -> None:
    with adbc.connect("postgresql://") as connection:
        assert connection.adbc_get_table_schema("books").field("published").type == pa.date32()
        objects = connection.adbc_get_objects(db_schema_filter="public", table_name_filter="books")
        catalogs = objects.read_all().to_pylist()
    [schema] = [schema for catalog in catalogs for schema in catalog["catalog_db_schemas"]]
    [table] = schema["db_schema_tables"]
    columns = {it["ordinal_position"]: it["column_name"] for it in table["table_columns"]}
    assert (len(columns), columns[1], columns[5]) == (5, "id", "tags")
    kinds = {
        it["constraint_type"]: it["constraint_column_names"] for it in table["table_constraints"]
    }
    assert (kinds["PRIMARY KEY"], kinds["UNIQUE"]) == (["id"], ["title"])


def test_adbc_ingests() -> None:
    count = 20_000
    table = pa.table(
        {
            "n": range(count),
            "word": [None if n % 7 == 0 else f"w\n{n}" for n in range(count)],
            "at": [dt.datetime(2020, 1, 1) + dt.timedelta(seconds=n) for n in range(count)],
        }
    )
    with adbc.connect("postgresql://") as connection, connection.cursor() as cursor:
        assert cursor.adbc_ingest("ingested", table, mode="replace") == count
        cursor.execute("SELECT * FROM ingested ORDER BY n")
        assert cursor.fetch_arrow_table().equals(table)
