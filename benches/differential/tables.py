"""The small tables that the generated queries read, as Parquet files.

Each also has a padded twin: the same rows, spread over several files among
many others. Gangway plans a query on those as a large one, with partitions.
"""

from __future__ import annotations

import datetime
import math
import random
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

ROWS = {"t1": 12, "t2": 9, "t3": 20, "t4": 0}
NULL_SHARE = 0.2
PADDED_FILES = 3
PADDING_ROWS = 20_000
FIRST_PADDING_ID = 1_000

INTEGERS = (-1, 0, 1, 1, 2, 3, 5)
# Sums of these doubles are exact, so the order of adding cannot show.
DOUBLES = (-2.0, -0.0, 0.0, 0.25, 1.5, 3.0, math.inf, math.nan, -math.nan)
TEXTS = ("", "a", "ab", "b", "B", "é", "a longer piece of text")
COLUMNS: dict[str, tuple[pa.DataType, tuple[object, ...]]] = {
    "a": (pa.int32(), INTEGERS),
    "b": (pa.int64(), INTEGERS),
    "m": (pa.decimal128(9, 2), tuple(map(Decimal, ("-0.75", "0.00", "1.00", "1.50", "2.25")))),
    "f": (pa.float64(), DOUBLES),
    "s": (pa.string(), TEXTS),
    "d": (pa.date32(), tuple(datetime.date(2024, 2, 27) + datetime.timedelta(n) for n in range(5))),
    "p": (pa.bool_(), (True, False)),
}
SCHEMA = pa.schema(
    [pa.field("id", pa.int32(), nullable=False)]
    + [pa.field(name, kind) for name, (kind, _) in COLUMNS.items()]
)


def random_rows(chance: random.Random, ids: range) -> pa.Table:
    columns = {
        name: [None if chance.random() < NULL_SHARE else chance.choice(values) for _ in ids]
        for name, (_, values) in COLUMNS.items()
    }
    return pa.table({"id": list(ids), **columns}, schema=SCHEMA)


def write(folder: Path, seed: int) -> None:
    chance = random.Random(seed)
    padding = random_rows(chance, range(FIRST_PADDING_ID, FIRST_PADDING_ID + PADDING_ROWS))
    for name, count in ROWS.items():
        table = random_rows(chance, range(count))
        pq.write_table(table, folder / f"{name}.parquet")
        twin = folder / f"padded_{name}"
        twin.mkdir()
        share = -(-count // PADDED_FILES)
        for part in range(PADDED_FILES):
            with pq.ParquetWriter(twin / f"part-{part}.parquet", SCHEMA) as file:
                file.write_table(table.slice(part * share, share))
                file.write_table(padding)


def padded(sql: str) -> str:
    """The same query on the padded twins."""
    for name in ROWS:
        twin = f"(SELECT * FROM lake.padded_{name} WHERE id < {FIRST_PADDING_ID})"
        sql = sql.replace(f"lake.{name}", twin)
    return sql
