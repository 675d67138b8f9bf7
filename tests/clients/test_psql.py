"""psql: its catalog commands, \\copy and Ctrl-C."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

PSQL = ["psql", "--no-psqlrc", "--no-align", "--set", "ON_ERROR_STOP=1"]


def psql(*commands: str, given: str = "") -> list[str]:
    arguments = [part for command in commands for part in ("--command", command)]
    done = subprocess.run(
        PSQL + arguments, input=given, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_describes_a_table() -> None:
    assert psql(r"\d books") == [
        'Table "public.books"',
        "Column|Type|Collation|Nullable|Default",
        "id|integer||not null|",
        "title|character varying(40)||not null|",
        "price|numeric(6,2)|||0",
        "published|date|||",
        "tags|text[]|||",
        "Indexes:",
        '    "books_pkey" PRIMARY KEY, btree (id)',
        '    "books_title_key" UNIQUE CONSTRAINT, btree (title)',
        "Check constraints:",
        '    "books_price_check" CHECK (price >= 0.0)',
    ]


def test_describes_a_view() -> None:
    assert psql(r"\d cheap")[2:] == ["id|integer|||", "title|character varying(40)|||"]
    assert any("price < 10" in line for line in psql(r"\a", r"\d+ cheap"))


def test_lists_tables_schemas_users_and_databases() -> None:
    user = os.environ["PGUSER"]
    assert f"public|books|table|{user}" in psql(r"\dt")
    assert psql(r"\dv")[2:] == [f"public|cheap|view|{user}", "(1 row)"]
    assert psql(r"\dn")[2].startswith("public|")
    assert any(line.startswith(f"{user}|Superuser") for line in psql(r"\du"))
    assert any(line.startswith(f"{os.environ['PGDATABASE']}|{user}|UTF8|") for line in psql(r"\l"))


@pytest.mark.parametrize("command", ["d", "d+", "d+ books", "dt+", "di", "df", "dT", "dx", "l+"])
def test_other_listings_run(command: str) -> None:
    assert psql("\\" + command)


@pytest.mark.parametrize("options", ["", "csv header", "(format csv, null 'x')", "binary"])
def test_copies_out_and_back(tmp_path: Path, options: str) -> None:
    before, path = psql("SELECT * FROM books ORDER BY id"), tmp_path / "books"
    assert psql(
        rf"\copy books to '{path}' {options}",
        "TRUNCATE books",
        rf"\copy books from '{path}' {options}",
    ) == ["COPY 3", "TRUNCATE TABLE", "COPY 3"]
    assert psql("SELECT * FROM books ORDER BY id") == before


def test_copies_inline_data_and_a_query() -> None:
    assert psql(r"\copy books (id, title) from stdin", given="4\ta\\tb\n\\.\n") == ["COPY 1"]
    query = "SELECT title, price FROM books WHERE id > 1 ORDER BY id"
    assert psql(rf"\copy ({query}) to stdout (format csv, header)") == [
        "title,price",
        '"Émile, or ""On Education""",12.00',
        "Untitled,",
        "a\tb,0.00",
    ]


def test_ctrl_c_cancels_the_query() -> None:
    series = "generate_series(1, 100000)"
    endless = f"SELECT count(*) FROM {series} a, {series} b, {series} c WHERE a + b + c < 0"
    command = [*PSQL, "--echo-queries", "--set", "VERBOSITY=verbose", "--command", endless]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True) as process:
        assert process.stdout is not None
        process.stdout.readline()
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(1)
        process.send_signal(signal.SIGINT)
        _, errors = process.communicate(timeout=10)
    assert "57014" in errors
