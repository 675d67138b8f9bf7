"""A result in other libraries' forms, and as a person sees it."""

import html
from typing import Any

from ._native import Table

SHOWN_ROWS = 20
# Of a cell, and of a row whose few cells may be longer, as a plan's are.
CELL_LETTERS = 50
ROW_LETTERS = 200


def to_arrow(table: Table) -> Any:
    import pyarrow

    return pyarrow.table(table)


def to_pandas(table: Table) -> Any:
    import pandas

    # NumPy's types would round large integers in a column that has NULLs.
    return to_arrow(table).to_pandas(types_mapper=pandas.ArrowDtype)


def to_polars(table: Table) -> Any:
    import polars

    return polars.DataFrame(table)


def fetchall(table: Table) -> list[tuple[Any, ...]]:
    return list(zip(*(column.to_pylist() for column in to_arrow(table).columns), strict=True))


def _shown(columns: int, cell: str | None) -> str:
    if cell is None:
        return "NULL"
    most = max(CELL_LETTERS, ROW_LETTERS // max(columns, 1))
    text = "".join(it if it.isprintable() else ascii(it)[1:-1] for it in cell[:most])
    return text + "…" * (len(cell) > most)


def _count(table: Table) -> str:
    rows = len(table)
    return f"{rows:,} row{'s' * (rows != 1)}" + f", {SHOWN_ROWS} shown" * (rows > SHOWN_ROWS)


def as_text(table: Table) -> str:
    if table.status is not None:
        return table.status
    names = table.schema.names
    rows = [[_shown(len(names), name) for name in names]]
    rows += ([_shown(len(row), cell) for cell in row] for row in table._cells(SHOWN_ROWS))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [" | ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    lines.insert(1, "-+-".join("-" * width for width in widths))
    return "\n".join([*lines, f"({_count(table)})"])


def as_html(table: Table) -> str:
    names = table.schema.names

    def cell(text: str | None) -> str:
        return "<i>NULL</i>" if text is None else html.escape(_shown(len(names), text))

    if table.status is not None:
        return f"<p>{cell(table.status)}</p>"
    columns = zip(names, table.schema.types, strict=True)
    head = "".join(f"<th>{cell(name)}<br><small>{cell(ty)}</small></th>" for name, ty in columns)
    rows = ("".join(f"<td>{cell(text)}</td>" for text in row) for row in table._cells(SHOWN_ROWS))
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    # The classes keep a notebook from taking dollar signs for formulas.
    return (
        f'<table class="tex2jax_ignore mathjax_ignore"><thead><tr>{head}</tr></thead>'
        f"<tbody>{body}</tbody></table><p>{_count(table)}</p>"
    )
