"""Writes the TPC-H and TPC-DS queries, as DuckDB words them, into a new folder."""

import sys
from pathlib import Path

import duckdb
from duckdb_extensions import import_extension


def main(folder: Path) -> None:
    texts = {}
    for suite in ("tpch", "tpcds"):
        import_extension(suite)
        duckdb.load_extension(suite)
        for number, text in duckdb.execute(f"FROM {suite}_queries()").fetchall():
            texts[folder / suite / f"q{number:02}.sql"] = text.strip().removesuffix(";")
    for path, text in texts.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
