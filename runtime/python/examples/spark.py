"""Runs kernels inside Spark. It needs Java and pyspark, and shardlift on each of Spark's workers.

Spark pickles a kernel as its SQL and schema, and each worker compiles it for its own processor.
"""

from collections.abc import Iterator
from decimal import Decimal

import pyarrow
from pyspark.sql import SparkSession
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

import shardlift

spark = SparkSession.builder.master("local[2]").config("spark.ui.enabled", "false").getOrCreate()
sales = spark.range(10_000, numPartitions=4).selectExpr(
    "concat('shop ', id % 3) AS shop",
    "CAST(id / 4 AS DECIMAL(9, 2)) AS price",
    "CAST(id % 50 AS INT) AS qty",
)
schema = to_arrow_schema(sales.schema)

# A kernel without aggregates makes a batch of each batch.
net = shardlift.compile("SELECT shop, price * qty AS net FROM input WHERE qty < $1", schema)
net = net.bind(24)


def project(batches: Iterator[pyarrow.RecordBatch]) -> Iterator[pyarrow.RecordBatch]:
    return (pyarrow.record_batch(net(batch)) for batch in batches)


nets = sales.mapInArrow(project, from_arrow_schema(pyarrow.schema(net.schema)))

# With aggregates, each partition gives a small state, and the driver merges those.
totals = shardlift.compile("SELECT shop, sum(net) FROM input GROUP BY shop", net.schema)


def summarize(batches: Iterator[pyarrow.RecordBatch]) -> Iterator[pyarrow.RecordBatch]:
    part = totals.aggregate()
    for batch in batches:
        part.update(batch)
    yield pyarrow.record_batch(part.state())


states = nets.mapInArrow(summarize, from_arrow_schema(pyarrow.schema(totals.state_schema)))
whole = totals.aggregate()
whole.merge(states.toArrow())
result = whole.finish()
print(result)

by_spark = sales.where("qty < 24").selectExpr("shop", "price * qty AS net").groupBy("shop").sum()
expected: dict[str, Decimal] = dict(by_spark.collect())
assert dict(result.fetchall()) == expected
spark.stop()
