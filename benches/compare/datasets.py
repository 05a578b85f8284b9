"""The files under test. Each set is made once, and kept."""

import os
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

import duckdb

DATA = Path(os.environ["BENCH_DATA"])
MIXED_ROWS = 6_000_000
LOOKUP_ROWS = 10_000
CATALOG_SCHEMAS = 100
TABLES_PER_SCHEMA = 100


def kept(name: str, fill: Callable[[Path], object]) -> Path:
    folder = DATA / name
    if not folder.exists():
        partial = folder.with_name(f"{name}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        fill(partial)
        partial.rename(folder)
    return folder


def tpc(suite: str, scale: int) -> Path:
    command = ["tpcgen-cli", suite, "parquet", "--quiet", f"--scale-factor={scale}", "-o"]
    return kept(f"{suite}-sf{scale}", lambda to: subprocess.run([*command, str(to)], check=True))


def queries(suite: str) -> dict[str, str]:
    paths = sorted((DATA / "queries" / suite).glob("q*.sql"))
    return {path.stem.upper(): path.read_text(encoding="utf-8") for path in paths}


def write_mixed(path: Path, rows: int) -> None:
    select = f"""
        SELECT range AS id, (range % 1000)::INTEGER AS quantity, range / 7 AS ratio,
            DATE '2020-01-01' + (range % 2000)::INTEGER AS placed,
            (range % 100000 / 100)::DECIMAL(15, 2) AS price,
            ['AIR', 'RAIL', 'TRUCK'][range % 3 + 1] AS mode, 'c' || range % 50000 AS customer
        FROM range({rows})
    """
    duckdb.execute(f"COPY ({select}) TO ? (FORMAT parquet)", [str(path)])


def mixed() -> Path:
    """The tables `large` and `small`: three numbers, a date, a decimal and two short strings."""

    def fill(folder: Path) -> None:
        write_mixed(folder / "large.parquet", MIXED_ROWS)
        write_mixed(folder / "small.parquet", LOOKUP_ROWS)

    return kept(f"mixed-{MIXED_ROWS}", fill)


def sizes(rows: int) -> Path:
    """`rows1` and `rows10` in each file format, and `nested1` and `nested10`."""

    def fill(folder: Path) -> None:
        for size in (1, 10):
            flat = folder / f"rows{size}.parquet"
            write_mixed(flat, rows * size)
            copy = "COPY (SELECT {} FROM read_parquet($flat)) TO $to (FORMAT {})".format
            for name, columns in [
                (f"rows{size}.csv", "*"),
                (f"rows{size}.json", "*"),
                (
                    f"nested{size}.parquet",
                    "[id, quantity] AS pair, {'mode': mode, 'at': placed} AS ship",
                ),
            ]:
                to = folder / name
                duckdb.execute(copy(columns, to.suffix[1:]), {"flat": str(flat), "to": str(to)})

    return kept(f"sizes-{rows}", fill)


def catalog() -> Path:
    def fill(folder: Path) -> None:
        model = folder / "model.parquet"
        write_mixed(model, 10)
        for schema in range(CATALOG_SCHEMAS):
            (folder / f"team{schema}").mkdir()
            for table in range(TABLES_PER_SCHEMA):
                shutil.copy(model, folder / f"team{schema}/report{schema}x{table}.parquet")
        model.unlink()

    return kept("catalog", fill)
