"""Runs TPC-H on a folder in a process that holds only DuckDB, and prints its peak in MB."""

import re
import sys
from pathlib import Path

import datasets
import duckdb

if __name__ == "__main__":
    for file in Path(sys.argv[1]).glob("*.parquet"):
        duckdb.read_parquet(str(file)).create_view(file.stem)
    for sql in datasets.queries("tpch").values():
        duckdb.execute(sql).fetchall()
    status = Path("/proc/self/status").read_text(encoding="utf-8")
    print(int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6)
