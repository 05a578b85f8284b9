"""What is measured. Each workload starts a server of its own, with default settings."""

import os
import random
import re
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median, quantiles

import answers
import datasets
import postgres
from engines import DataFusion, DuckDb, Engine, Jdbc, jdbc, jdbc_at, load
from gangway import Driver, Server, serve
from report import Report, duration, per_second, table

ENDLESS = "SELECT SUM(value) FROM TABLE(generate_series(1, 1000000000000))"


@dataclass(frozen=True)
class Bench:
    drivers: list[Driver]
    scale: int
    quick: bool
    report: Report

    @property
    def rounds(self) -> int:
        return 1 if self.quick else 5

    @contextmanager
    def gangway(self, folder: Path, driver: Driver | None = None) -> Iterator[tuple[Jdbc, Server]]:
        """A new server, and a client whose JVM has already run a query."""
        with (
            serve({"lake": folder}) as server,
            jdbc(driver or self.drivers[0], server, "lake") as client,
        ):
            client.time(["SELECT 1, 2.5, 'a', DATE '2024-01-01'"] * 20)
            yield client, server


def percentile(seconds: list[float], rank: int) -> float:
    return quantiles(seconds, n=100, method="inclusive")[rank - 1]


def megabytes(server: Server, measure: str) -> float:
    status = Path(f"/proc/{server.pid}/status").read_text(encoding="utf-8")
    return int(re.findall(rf"{measure}:\s*(\d+)", status)[0]) * 1024 / 1e6


def check_answers(bench: Bench, suite: str, name: str, client: Jdbc, duck: DuckDb) -> None:
    queries, remarks = datasets.queries(suite), []
    wrong = 0
    for query, sql in queries.items():
        ours, theirs = client.rows(sql), duck.rows(sql)
        if not (difference := answers.difference(ours, theirs)):
            continue
        if answers.difference(ours, theirs, answers.ROUNDED_QUOTIENTS.get((suite, query), 0)):
            print(f"{name} {query}: {difference}", flush=True)
            remarks.append(f"{query} differs")
            wrong += 1
        else:
            remarks.append(f"{query} rounds an exact half up")
    equal = f"{len(queries) - len(remarks)} of {len(queries)}"
    work = f"{name}: answers equal to DuckDB's"
    bench.report.add(work, equal, "; ".join(remarks), "none unexplained", not wrong)
    bench.report.wrong_answers += wrong


def race(
    engines: Mapping[str, Engine], queries: Mapping[str, str], rounds: int
) -> dict[str, list[float]]:
    """Each engine's median for each query. They take turns, so that noise falls on all alike."""
    script = list(queries.values())
    runs = [{name: engine.time(script) for name, engine in engines.items()} for _ in range(rounds)]
    return {
        name: [median(times) for times in zip(*(run[name] for run in runs), strict=True)]
        for name in engines
    }


def tpch(bench: Bench) -> None:
    name, report = f"TPC-H SF{bench.scale}", bench.report
    folder, queries = datasets.tpc("tpch", bench.scale), datasets.queries("tpch")
    duck = DuckDb(folder)
    engines: dict[str, Engine] = {"DuckDB": duck}
    # At a larger scale, the memory would not hold them all.
    if bench.scale == 1:
        engines["DataFusion"] = DataFusion(folder)
        engines["DataFusion"].time(list(queries.values()))
        if not bench.quick:
            engines["DuckDB's own tables"] = DuckDb(folder, load=True)
    with bench.gangway(folder) as (client, server):
        first_run = sum(client.time(list(queries.values())))
        check_answers(bench, "tpch", name, client, duck)
        rounds = bench.rounds if bench.scale == 1 else 1
        times = race({"Gangway": client, **engines}, queries, rounds)
        peak = megabytes(server, "VmHWM")

    totals = {engine: sum(seconds) for engine, seconds in times.items()}
    limits = {"DataFusion": 1.2, "DuckDB": 0.5 if bench.scale == 1 else 1.0}
    for peer in engines:
        report.beside(f"{name}, warm", totals["Gangway"], peer, totals[peer], limits.get(peer))
    alone = [sys.executable, str(Path(__file__).with_name("duckdb_peak.py")), str(folder)]
    theirs = float(subprocess.check_output(alone))
    report.add(f"{name}, peak memory", f"{peak:,.0f} MB", f"DuckDB, {theirs:,.0f} MB")
    if bench.scale != 1:
        return
    pairs = zip(queries, times["Gangway"], times["DuckDB"], strict=True)
    worst, ours, theirs = max(pairs, key=lambda pair: pair[1] / pair[2])
    report.beside(f"{name}, warm, worst query ({worst})", ours, "DuckDB", theirs, 1.5)
    report.beside(
        f"{name}, first run after start", first_run, "warm DataFusion", totals["DataFusion"], 1.0
    )
    rows = [
        [query, *map(duration, row)] for query, *row in zip(queries, *times.values(), strict=True)
    ]
    report.details.append(table([name, *times], rows))


def tpch10(bench: Bench) -> None:
    tpch(replace(bench, scale=10))


def tpcds(bench: Bench) -> None:
    name = f"TPC-DS SF{bench.scale}"
    folder, queries = datasets.tpc("tpcds", bench.scale), datasets.queries("tpcds")
    duck = DuckDb(folder)
    with bench.gangway(folder) as (client, _):
        check_answers(bench, "tpcds", name, client, duck)
        times = race({"Gangway": client, "DuckDB": duck}, queries, rounds=1)
    bench.report.beside(
        f"{name}, second run", sum(times["Gangway"]), "DuckDB", sum(times["DuckDB"]), None
    )
    pairs = zip(queries, times["Gangway"], times["DuckDB"], strict=True)
    worst = sorted(pairs, key=lambda pair: pair[2] - pair[1])[:10]
    rows = [[query, duration(ours), duration(theirs)] for query, ours, theirs in worst]
    bench.report.details.append(table([f"{name}, largest gaps", *times], rows))


def warm_select_1(client: Jdbc, runs: int) -> list[float]:
    return client.time(["SELECT 1"] * 2 * runs, rows=1)[runs:]


def latency(bench: Bench) -> None:
    for driver in bench.drivers:
        with bench.gangway(datasets.mixed(), driver) as (client, _):
            seconds = warm_select_1(client, 2000 * bench.rounds)
        work = f"Warm `SELECT 1`, {driver.family}'s driver"
        bench.report.under(f"{work}, median", median(seconds), 1e-3)
        if driver.family == "Drill":
            share = sum(second >= 0.05 for second in seconds) / len(seconds)
            bench.report.add(f"{work}, share that meets its 50 ms poll", f"{share:.2%}")


def lookups(bench: Bench) -> None:
    folder = datasets.mixed()
    keys = random.Random(0).sample(range(datasets.LOOKUP_ROWS), 1000 * bench.rounds)
    script = [f"SELECT customer, price FROM small WHERE id = {key}" for key in keys]
    warm = len(script) // 2
    with bench.gangway(folder) as (client, _):
        ours = median(client.time(script, rows=1)[warm:])
    work = "Lookup in 10,000 rows, text never repeated, median"
    plain = median(DataFusion(folder).time(script[:500]))
    bench.report.beside(work, ours, "DataFusion", plain, 1.0)
    bench.report.beside(work, ours, "DuckDB", median(DuckDb(folder).time(script[:500])), None)


def read_rate(client: Jdbc, verb: str = "query") -> float:
    (seconds,) = client.time(["SELECT * FROM large"], verb=verb, rows=datasets.MIXED_ROWS)
    return datasets.MIXED_ROWS / seconds


def stream(bench: Bench) -> None:
    work, rates = "6 million rows, {}'s driver".format, {}
    for driver in bench.drivers:
        family = driver.family
        unthrottled = f"-D{family.lower()}.jdbc.batch_queue_throttling_threshold=100000"
        with (
            bench.gangway(datasets.mixed(), driver) as (client, server),
            jdbc(driver, server, "lake", unthrottled) as hoarder,
        ):
            turns = [
                (read_rate(client), read_rate(hoarder, "getters")) for _ in range(1 + bench.rounds)
            ]
        rates[family], ceiling = map(median, zip(*turns[1:], strict=True))
        bench.report.rate(work(family), rates[family], "its getters alone", ceiling, 0.9)
        if family == "Dremio":
            rate = rates[family]
            bench.report.add(work(family), per_second(rate), "", "over 2.5 million/s", rate > 2.5e6)
    if bench.quick:
        return
    with (
        postgres.cluster() as peer,
        jdbc_at(Path(os.environ["POSTGRES_DRIVER"]), peer.url) as client,
    ):
        peer.load_mixed(datasets.mixed() / "large.parquet")
        theirs = median([read_rate(client) for _ in range(4)][1:])
    for family, rate in rates.items():
        bench.report.rate(
            work(family), rate, "PostgreSQL", theirs, 2 if family == "Dremio" else None
        )


def catalog(bench: Bench) -> None:
    schemas, report = range(datasets.CATALOG_SCHEMAS), bench.report
    tables = len(schemas) * datasets.TABLES_PER_SCHEMA
    with bench.gangway(datasets.catalog()) as (client, _):
        client.time(["sys"] * 200, verb="tables")
        listings = client.time(["lake%"] * 20, verb="tables", rows=tables)
        columns = client.time(
            [f"lake.team{n}/report{n}x1" for n in schemas], verb="columns", rows=7
        )
        probes = client.time(
            [f"SELECT * FROM team{n}.report{n}x2 WHERE 1=0" for n in schemas], rows=0
        )
    report.under("10,000 tables: `getTables`, median", median(listings), 0.1)
    report.add("10,000 tables: `getTables`, first call", duration(listings[0]))
    report.under("10,000 tables: `getColumns` on one not yet read, median", median(columns), 5e-3)
    report.add("10,000 tables: `WHERE 1=0` on one not yet read, median", duration(median(probes)))


def dashboard_refresh(pick: random.Random) -> list[str]:
    year, discount = pick.randint(1992, 1997), pick.randint(0, 9)
    start = f"DATE '{year}-{pick.randint(1, 12):02}-{pick.randint(1, 28):02}'"
    shipped = f"l_shipdate BETWEEN {start} AND DATE '{year + 1}-12-31'"
    rows = f"lineitem WHERE {shipped} AND l_discount >= 0.0{discount}"
    groups = ("l_returnflag", "l_linestatus", "l_shipmode", "l_shipinstruct", "l_linenumber")
    measures = ("SUM(l_extendedprice)", "COUNT(*), AVG(l_quantity)")
    return [f"SELECT {g}, {m} FROM {rows} GROUP BY {g}" for g in groups for m in measures]


def dashboard(bench: Bench) -> None:
    folder, pick = datasets.tpc("tpch", 1), random.Random(0)
    warm_up, *users = (dashboard_refresh(pick) for _ in range(21))

    def p95(engine: Engine) -> float:
        engine.time(warm_up * 2)
        engine.time(*[["SELECT 1"]] * len(users))
        return percentile(engine.time(*users), 95)

    with bench.gangway(folder) as (client, _):
        ours = p95(client)
    bench.report.beside(
        "20 users, 10 filtered aggregates each, p95", ours, "DuckDB", p95(DuckDb(folder)), 0.5
    )


def under_load(bench: Bench) -> None:
    heavy = [list(datasets.queries("tpch").values()) * 2] * len(os.sched_getaffinity(0))
    with (
        bench.gangway(datasets.tpc("tpch", 1)) as (client, server),
        jdbc(bench.drivers[0], server, "lake") as loader,
        ThreadPoolExecutor() as threads,
    ):
        warm_select_1(client, 2000)
        loader.time(*[["SELECT 1"]] * len(heavy))
        busy = threads.submit(loader.time, *heavy)
        cancels, seconds = threads.submit(load, server, "cancel", 100, ENDLESS), []
        while not busy.done():
            time.sleep(0.005)
            seconds += client.time(["SELECT 1"])
        busy.result()
        cancel_seconds = cancels.result()
    work = "while TPC-H fills every core, p99"
    bench.report.under(f"`SELECT 1` {work}", percentile(seconds, 99), 0.01)
    bench.report.under(f"Cancel {work}", percentile(cancel_seconds, 99), 0.05)


def startup(bench: Bench) -> None:
    folder, seconds, idle = datasets.mixed(), [], []
    for _ in range(bench.rounds):
        start = time.perf_counter()
        with serve({"lake": folder}) as server:
            load(server, "read", 1, "SELECT 1")
            seconds.append(time.perf_counter() - start)
            time.sleep(1)
            idle.append(megabytes(server, "VmRSS"))
            own = megabytes(server, "RssAnon")
    bench.report.under("Start to first answer", median(seconds), 0.1)
    bench.report.add(
        "Idle memory, 1 s later",
        f"{median(idle):.0f} MB",
        f"{own:.0f} MB of it is not mapped files",
        "under 50 MB",
        median(idle) < 50,
    )
