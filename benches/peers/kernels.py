"""Times kernels from Python beside pyarrow.compute and Polars, for the benchmark harness.

    kernels.py SETUP

SETUP is JSON with the fields of `Setup`. It prints JSON with each expression's microseconds a call,
for shardlift, pyarrow and Polars. Each peer gets its own kind of batch, and constants that are made
beforehand. shardlift takes and gives pyarrow's batches.
"""

import json
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet


@dataclass(frozen=True)
class Setup:
    package: str
    file: str
    expressions: dict[str, tuple[str, list[str]]]
    rows: int
    batches: int
    rounds: int


def by_pyarrow() -> dict[str, Callable[..., Any]]:
    """Functions of an expression's columns, which check for overflow as SQL does."""
    add, sub, mul = pc.add_checked, pc.subtract_checked, pc.multiply_checked
    div, both, at_least = pc.divide_checked, pc.and_kleene, pc.greater_equal
    i = {value: pa.scalar(value) for value in (0, 2, 8, 9, 10, 12, 18, 20, 24, 40, 59, 60)}
    f = {value: pa.scalar(value) for value in (0.02, 1.7, 3.5, 25.0, 70.0)}
    t = {value: pa.scalar(value) for value in ("DE", "FR", "/")}
    one, low, high = (pa.scalar(Decimal(it), pa.decimal128(4, 2)) for it in ("1", ".05", ".07"))

    def decimal_filter(price: Any, discount: Any, quantity: Any) -> Any:
        within = both(at_least(discount, low), pc.less_equal(discount, high))
        passes = both(within, pc.less(quantity, i[24]))
        return mul(price.filter(passes), discount.filter(passes))

    return {
        "integer_total": lambda n, c, s, r: sub(add(mul(n, c), s), mul(r, i[2])),
        "integer_billing": lambda time, c, s: add(mul(div(add(time, i[59]), i[60]), c), s),
        "decimal_charge": lambda p, d, tax: mul(mul(p, sub(one, d)), add(one, tax)),
        "decimal_filter": decimal_filter,
        "float_score": lambda w, h: add(mul(sub(w, f[70]), f[0.02]), mul(sub(h, f[1.7]), f[3.5])),
        "float_test": lambda w, h, n: both(
            pc.greater(div(w, mul(h, h)), f[25]), at_least(n, i[18])
        ),
        "text_test": lambda c, sku: both(
            pc.or_kleene(pc.equal(c, t["DE"]), pc.equal(c, t["FR"])), pc.starts_with(sku, "A")
        ),
        "text_path": lambda c, sku: pc.binary_join_element_wise(
            c, pc.utf8_slice_codeunits(sku, 0, 2), sku, t["/"]
        ),
        "case_tiers": lambda n, c: pc.if_else(
            at_least(n, i[40]),
            mul(c, i[8]),
            pc.if_else(at_least(n, i[20]), mul(c, i[9]), mul(c, i[10])),
        ),
        "null_pay": lambda b, fee, c: add(mul(add(b, pc.coalesce(fee, i[0])), i[12]), c),
    }


def by_polars() -> dict[str, Callable[[Any], Any]]:
    """Functions of a frame. Polars has no checks for overflow."""
    c = pl.col
    one = pl.lit(Decimal("1.00"))
    selected = {
        "integer_total": c.quantity * c.cents + c.shipping - c.rebate * 2,
        "integer_billing": (c.seconds + 59) // 60 * c.cents + c.shipping,
        "decimal_charge": c.price * (one - c.discount) * (one + c.tax),
        "float_score": (c.weight - 70) * 0.02 + (c.height - 1.7) * 3.5,
        "float_test": (c.weight / (c.height * c.height) > 25) & (c.quantity >= 18),
        "text_test": ((c.country == "DE") | (c.country == "FR")) & c.sku.str.starts_with("A"),
        "text_path": pl.concat_str(c.country, c.sku.str.slice(0, 2), c.sku, separator="/"),
        "case_tiers": pl.when(c.quantity >= 40)
        .then(c.cents * 8)
        .when(c.quantity >= 20)
        .then(c.cents * 9)
        .otherwise(c.cents * 10),
        "null_pay": (c.bonus + c.commission.fill_null(0)) * 12 + c.cents,
    }
    passes = c.discount.is_between(Decimal("0.05"), Decimal("0.07")) & (c.quantity < 24)
    revenue = c.price * c.discount

    def selecting(expression: Any) -> Callable[[Any], Any]:
        return lambda frame: frame.select(expression)

    return {name: selecting(expression) for name, expression in selected.items()} | {
        "decimal_filter": lambda frame: frame.lazy().filter(passes).select(revenue).collect()
    }


def check(name: str, ours: Any, of_pyarrow: Any, of_polars: Any) -> None:
    if not ours.equals(of_pyarrow.cast(ours.type)):
        raise ValueError(f"wrong answer to {name}, by pyarrow's")
    if pa.types.is_decimal(ours.type):
        # Polars rounds each product to cents.
        errors = pc.subtract(ours.cast(pa.float64()), of_polars.cast(pa.float64()))
        agrees = (pc.max(pc.abs(errors)).as_py() or 0) < 0.02
    else:
        agrees = ours.equals(of_polars.cast(ours.type))
    if not agrees:
        raise ValueError(f"wrong answer to {name}, by that of Polars")


def measure(name: str, table: Any, setup: Setup) -> list[float]:
    import shardlift

    sql, columns = setup.expressions[name]
    whole = table.select(columns).combine_chunks().to_batches()[0]
    starts = range(0, len(whole) - setup.rows + 1, setup.rows)[: setup.batches]
    batches = [whole.slice(start, setup.rows) for start in starts]
    kernel, calls = shardlift.compile(sql, whole.schema), by_pyarrow()[name]
    engines: list[tuple[Callable[[Any], Any], list[Any]]] = [
        (lambda batch: pa.record_batch(kernel(batch)), batches),
        (lambda arrays: calls(*arrays), [batch.columns for batch in batches]),
        (by_polars()[name], [pl.DataFrame(batch) for batch in batches]),
    ]
    ours, of_pyarrow, of_polars = (run(inputs[-1]) for run, inputs in engines)
    check(name, ours.column(0), of_pyarrow, of_polars.to_series().rechunk().to_arrow())
    best = [float("inf")] * len(engines)
    for _ in range(setup.rounds):
        for engine, (run, inputs) in enumerate(engines):
            start = time.perf_counter()
            for batch in inputs:
                run(batch)
            best[engine] = min(best[engine], (time.perf_counter() - start) * 1e6 / len(inputs))
    return best


def main() -> None:
    setup = Setup(**json.loads(sys.argv[1]))
    sys.path.append(setup.package)
    table = pyarrow.parquet.read_table(setup.file)
    print(json.dumps({name: measure(name, table, setup) for name in setup.expressions}))


if __name__ == "__main__":
    main()
