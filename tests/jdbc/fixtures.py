"""Writes the files that the JDBC suite queries, and what their cells must read as.

Arrow's C++ writer makes them, so that they share no code with the server's reader.
"""

import sys
from dataclasses import dataclass, replace
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

ROWS = 8
DAY_SECONDS = 86_400
YEAR_1 = -719_162 * DAY_SECONDS
YEAR_10000 = 2_932_897 * DAY_SECONDS


@dataclass
class Column:
    """A column of `all_types`: its cells, each with the text that `Cells.java` must make of it."""

    name: str
    arrow_type: pa.DataType
    sql_type: str
    cells: list[tuple[object, str]]
    drill_json: list[str] | None = None
    """The cells' texts where Drill's driver gets JSON text in place of the type."""

    def describe(self, family: str) -> str:
        column = self
        if family == "DRILL" and self.drill_json:
            column = replace(self, sql_type="CHARACTER VARYING", cells=plain(*self.drill_json))
        if family == "FLIGHT" and self.drill_json and self.sql_type == "MAP":
            column = replace(self, cells=plain(*self.drill_json))
        return "\t".join([self.name, column.sql_type, *(text for _, text in column.padded())])

    def padded(self) -> list[tuple[object, str]]:
        """The cells with a null in second place, and more up to the table's length."""
        null = (None, "NULL")
        return [*self.cells[:1], null, *self.cells[1:], *[null] * ROWS][:ROWS]


def plain(*values: object) -> list[tuple[object, str]]:
    return [(value, str(value)) for value in values]


def decimals(*texts: str) -> list[tuple[object, str]]:
    return [(Decimal(text), text) for text in texts]


def binaries(*values: bytes) -> list[tuple[object, str]]:
    return [(value, value.hex()) for value in values]


def integers() -> list[Column]:
    def signed(bits: int) -> list[tuple[object, str]]:
        return plain(-(2 ** (bits - 1)), -1, 0, 2 ** (bits - 1) - 1)

    def unsigned(bits: int) -> list[tuple[object, str]]:
        return plain(0, 2 ** (bits - 1), 2**bits - 1)

    return [
        Column("int8", pa.int8(), "INTEGER", signed(8)),
        Column("int16", pa.int16(), "INTEGER", signed(16)),
        Column("int32", pa.int32(), "INTEGER", signed(32)),
        Column("int64", pa.int64(), "BIGINT", signed(64)),
        Column("uint8", pa.uint8(), "INTEGER", unsigned(8)),
        Column("uint16", pa.uint16(), "INTEGER", unsigned(16)),
        Column("uint32", pa.uint32(), "BIGINT", unsigned(32)),
        Column("uint64", pa.uint64(), "DECIMAL", unsigned(64)),
    ]


def fractions() -> list[Column]:
    def floats(*texts: str) -> list[tuple[object, str]]:
        return [(float(text), text) for text in (*texts, "-0.0", "NaN", "Infinity", "-Infinity")]

    nines = "9" * 38
    return [
        Column("float16", pa.float16(), "FLOAT", floats("1.5", "-65504.0")),
        Column("float32", pa.float32(), "FLOAT", floats("0.1", "1.4E-45", "3.4028235E38")),
        Column("float64", pa.float64(), "DOUBLE", floats("4.9E-324", "1.7976931348623157E308")),
        Column("decimal32", pa.decimal32(5, 2), "DECIMAL", decimals("-123.45", "0.00", "999.99")),
        Column("decimal64", pa.decimal64(18, 9), "DECIMAL", decimals("-999999999.999999999")),
        Column("whole38", pa.decimal128(38, 0), "DECIMAL", decimals(nines, f"-{nines}", "128")),
        Column("scale38", pa.decimal128(38, 38), "DECIMAL", decimals(f"-0.{nines}", f"0.{1:038}")),
        Column("decimal256", pa.decimal256(60, 2), "DECIMAL", decimals(f"-{nines[2:]}.25", "1.50")),
    ]


def strings() -> list[Column]:
    texts = plain("a", "", "東京🙂 größe", 'it\'s "quoted" \\ `twice`', " long enough for a view ")
    blobs = binaries(b"\x00\xff", b"", bytes(range(256)))
    text, binary = "CHARACTER VARYING", "BINARY VARYING"
    return [
        Column("utf8", pa.string(), text, texts),
        Column("large_utf8", pa.large_string(), text, texts),
        Column("utf8_view", pa.string_view(), text, texts),
        Column("dictionary", pa.dictionary(pa.int8(), pa.string()), text, texts + texts[:2]),
        Column("bytes", pa.binary(), binary, blobs),
        Column("large_bytes", pa.large_binary(), binary, blobs),
        Column("bytes_view", pa.binary_view(), binary, blobs),
        Column("fixed_bytes", pa.binary(3), binary, binaries(b"abc", b"\x00\x00\x00")),
    ]


def timestamps(unit: str, per_second: int, zone: str | None) -> Column:
    last = "" if per_second == 1 else ".999"
    cells: list[tuple[object, str]] = [
        (1_710_037_800 * per_second, "2024-03-10T02:30"),
        (-1, f"1969-12-31T23:59:59{last}"),
        (0, "1970-01-01T00:00"),
    ]
    if unit != "ns":
        cells.append((YEAR_1 * per_second, "0001-01-01T00:00"))
        cells.append((YEAR_10000 * per_second - 1, f"9999-12-31T23:59:59{last}"))
    name = f"{'zoned' if zone else 'timestamp'}_{unit}"
    return Column(name, pa.timestamp(unit, zone), "TIMESTAMP", cells)


def temporals() -> list[Column]:
    days = plain(date(2024, 2, 29), date(1969, 12, 31), date.min, date.max)
    columns = [
        Column("date32", pa.date32(), "DATE", days),
        Column("date64", pa.date64(), "DATE", days),
    ]
    for unit, per_second in {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}.items():
        clock = pa.time32(unit) if per_second <= 10**3 else pa.time64(unit)
        last = "23:59:59" if per_second == 1 else "23:59:59.999"
        times: list[tuple[object, str]] = [(0, "00:00"), (DAY_SECONDS * per_second - 1, last)]
        spans: list[tuple[object, str]] = [
            (93_784 * per_second, "PT26H3M4S"),
            (-90 * per_second, "PT-1M-30S"),
            (0, "PT0S"),
        ]
        columns += [
            Column(f"time_{unit}", clock, "TIME", times),
            Column(f"duration_{unit}", pa.duration(unit), "INTERVAL DAY TO SECOND", spans),
            timestamps(unit, per_second, None),
            timestamps(unit, per_second, "America/New_York"),
        ]
    return columns


def nested() -> list[Column]:
    lists: list[tuple[object, str]] = [([1, 2], "[1,2]"), ([], "[]"), ([None, 3], "[null,3]")]
    point = pa.struct([("x", pa.int32()), ("tag", pa.string())])
    here, json = {"x": 1, "tag": "é"}, '{"x":1,"tag":"é"}'
    return [
        Column("list", pa.list_(pa.int32()), "ARRAY", lists),
        Column("large_list", pa.large_list(pa.int64()), "ARRAY", lists),
        Column("empty_lists", pa.list_(pa.string()), "ARRAY", [([], "[]")] * 2),
        Column("text_list", pa.list_(pa.string()), "ARRAY", [(["a", ""], '["a",""]')]),
        Column(
            "decimal_list",
            pa.list_(pa.decimal128(5, 2)),
            "ARRAY",
            [([Decimal("-1.25")], "[-1.25]")],
        ),
        Column(
            "list_of_lists",
            pa.list_(pa.list_(pa.int32())),
            "ARRAY",
            [([[1], [], [2, 3]], "[[1],[],[2,3]]"), ([], "[]"), ([None, [4]], "[null,[4]]")],
        ),
        Column("list_of_structs", pa.list_(point), "ARRAY", [([here], f"[{json}]")], [f"[{json}]"]),
        Column(
            "struct", point, "STRUCT", [(here, json), ({}, "{}")], [json, '{"x":null,"tag":null}']
        ),
        Column(
            "struct_of_list",
            pa.struct([("ids", pa.list_(pa.int32()))]),
            "STRUCT",
            [({"ids": [7]}, '{"ids":[7]}'), ({"ids": []}, '{"ids":[]}')],
            ['{"ids":[7]}', '{"ids":[]}'],
        ),
        Column(
            "map",
            pa.map_(pa.string(), pa.int32()),
            "MAP",
            [([("k", 1)], '[{"key":"k","value":1}]'), ([], "[]")],
            ['{"k":1}', "{}"],
        ),
    ]


def write(path: Path, columns: dict[str, pa.Array], **options: bool) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, **options)


def write_all_types(work: Path) -> None:
    columns = [
        Column("boolean", pa.bool_(), "BOOLEAN", [(True, "true"), (False, "false")]),
        Column("nothing", pa.null(), "INTEGER", []),
        *integers(),
        *fractions(),
        *strings(),
        *temporals(),
        *nested(),
    ]
    arrays = {c.name: pa.array([value for value, _ in c.padded()], c.arrow_type) for c in columns}
    write(work / "lake/all_types.parquet", {"n": pa.array(range(ROWS), pa.int32()), **arrays})
    for family in ("DREMIO", "DRILL", "FLIGHT"):
        lines = (column.describe(family) for column in columns)
        (work / f"{family}.tsv").write_text("\n".join(lines), encoding="utf-8")


def write_unreadable_values(lake: Path) -> None:
    """Values that a driver would misread without an error."""
    write(
        lake / "unfit.parquet",
        {
            "year_10000": pa.array([YEAR_10000 * 1000], pa.timestamp("ms")),
            "year_0": pa.array([YEAR_1 // DAY_SECONDS - 1], pa.date32()),
            "digits_50": pa.array([Decimal(10**49)], pa.decimal256(60, 0)),
        },
    )


def write_orders(path: Path) -> None:
    """Three rows and one of nulls, with a column for each of the driver's setters."""
    days = [date(1969, 12, 31), date(2024, 3, 10), date(2024, 11, 3)]
    clocks = [time(0, 15), time(12, 30, 45), time(23, 59, 59)]
    moments = [
        datetime(1969, 12, 31, 23, 59, 59, 250_000),
        datetime(2024, 3, 10, 12, 30, 45, 123_000),
    ]
    columns: dict[str, tuple[list[object], pa.DataType]] = {
        "quantity": ([10, 20, 30], pa.int32()),
        "serial": ([-(2**63), 2**53 + 1, 2**63 - 1], pa.int64()),
        "price": ([Decimal("-0.05"), Decimal("19.99"), Decimal(1200)], pa.decimal128(10, 2)),
        "weight": ([-1.5, 0.1, 2.5], pa.float32()),
        "ratio": ([-2.5, 0.1, 7.9], pa.float64()),
        "customer": (["Ada", "O'Neil; --", "東京"], pa.string()),
        "token": ([b"", b"\x00\xff'", b"abc"], pa.binary()),
        "paid": ([False, True, False], pa.bool_()),
        "placed": ([*days], pa.date32()),
        "cutoff": ([*clocks], pa.time32("ms")),
        "shipped": ([*moments, datetime(2024, 11, 3, 8)], pa.timestamp("us")),
    }
    arrays = {name: pa.array([*values, None], kind) for name, (values, kind) in columns.items()}
    write(path, {"id": pa.array([1, 2, 3, 4], pa.int32()), **arrays})


def main(work: Path) -> None:
    lake = work / "lake"
    write_all_types(work)
    write_unreadable_values(lake)
    for path in ("lake/orders", "lake/eu.west/sales/q1", "vault/salaries"):
        write_orders(work / f"{path}.parquet")
    extremes = pa.array([YEAR_1 * 1000, YEAR_10000 * 1000 - 1], pa.timestamp("ms"))
    write(
        lake / "int96.parquet",
        {"t": extremes},
        use_deprecated_int96_timestamps=True,
        store_schema=False,
    )
    write(lake / "wide.parquet", {f"c{n}": pa.array([n, None], pa.int32()) for n in range(2000)})
    (lake / "zip_codes.csv").write_text('zip,city\n00501,"Holtsville, NY"\n', encoding="utf-8")
    (lake / "zipXcodes.json").write_text('{"id": 1, "tags": ["a", "b"]}\n', encoding="utf-8")
    (lake / "broken.parquet").write_text("not Parquet", encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
