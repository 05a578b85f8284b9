"""Times Gangway beside its peers. Exits with 1 if an answer differs from DuckDB's."""

import argparse
import os
import sys
from pathlib import Path

import native
import workloads
from drill import drill
from gangway import Driver
from report import Report
from scaling import scaling
from soak import soak
from workers import workers

PAGE = Path(__file__).parents[2] / "docs/performance.md"
QUICK = [
    workloads.tpch,
    workloads.latency,
    workloads.lookups,
    native.prepared,
    workloads.stream,
    native.bulk,
    native.flight_latency,
    workloads.catalog,
    workloads.startup,
]
ALL = [
    *QUICK,
    native.throughput,
    native.idle,
    workloads.dashboard,
    workloads.under_load,
    workloads.tpcds,
    drill,
    workloads.tpch10,
    scaling,
]


def main() -> None:
    by_name = {workload.__name__: workload for workload in [*ALL, soak, workers]}
    parser = argparse.ArgumentParser("benches/run", description=__doc__)
    parser.add_argument("jar", nargs="?", help="Dremio's JDBC driver, to use before Drill's")
    parser.add_argument("--quick", action="store_true", help="one round of the short workloads")
    parser.add_argument("--only", action="append", choices=by_name, help="a workload to run")
    parser.add_argument("--scale", type=int, default=1, help="the TPC scale factor")
    parser.add_argument("--write", action="store_true", help=f"put the results in docs/{PAGE.name}")
    args = parser.parse_args()

    drivers = [Driver.of(jar) for jar in (args.jar, os.environ["DRILL_DRIVER"]) if jar]
    report = Report()
    for workload in [by_name[name] for name in args.only or []] or (QUICK if args.quick else ALL):
        workload(workloads.Bench(drivers, args.scale, args.quick, report))
    print(f"\n{report.markdown()}")
    if args.write:
        report.write(PAGE)
    sys.exit(1 if report.wrong_answers else 0)


if __name__ == "__main__":
    main()
