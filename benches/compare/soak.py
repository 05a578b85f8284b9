"""The long runs: half an hour of mixed load, and readers that stall for ten minutes."""

import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import datasets
import pyarrow as pa
from engines import Flight, load, load_command
from gangway import Server, gauge, serve
from workloads import Bench, megabytes

NATIVE_CLIENTS = 190
FLIGHT_CLIENTS = 10
STALLED_ROWS = 100_000_000
IDLE_GAUGES = ["connections_active", "jobs_active", "rpc_user_current", "query_memory_bytes"]


def at_rest(server: Server) -> dict[str, float]:
    time.sleep(3)
    descriptors = len(list(Path(f"/proc/{server.pid}/fd").iterdir()))
    gauges = {name: gauge(server, name) for name in [*IDLE_GAUGES, "tasks_active"]}
    return {"descriptors": descriptors, **gauges}


def require(bench: Bench, work: str, figure: str, target: str, met: bool) -> None:
    bench.report.add(work, figure, "", target, met)
    bench.report.wrong_answers += not met


def count_up(client: Flight, rows: int, pause: float = 0) -> int:
    """Reads a series, checks its order, and returns how many rows came."""
    count = 0
    for chunk in client.open(f"SELECT * FROM TABLE(generate_series(1, {rows}))"):
        assert chunk.data[0].equals(pa.arange(count + 1, count + 1 + len(chunk.data)))
        time.sleep(0 if count else pause)
        count += len(chunk.data)
    return count


def flight_client(server: Server, seed: int, end: float) -> int:
    pick, answers = random.Random(seed), 0
    while time.monotonic() < end:
        with Flight(server) as client:
            for _ in range(20):
                time.sleep(pick.uniform(0, 0.5))
                rows = pick.randint(1, 100_000)
                assert count_up(client, rows) == rows
                answers += 1
            client.open("SELECT * FROM lake.large").cancel()
    return answers


def mixed_load(bench: Bench) -> None:
    seconds = 60 if bench.quick else 1800
    with serve({"lake": datasets.mixed()}) as server, ThreadPoolExecutor(20) as threads:
        before, end = at_rest(server), time.monotonic() + seconds
        native = threads.submit(load, server, "soak", NATIVE_CLIENTS, seconds)
        others = [threads.submit(flight_client, server, n, end) for n in range(FLIGHT_CLIENTS)]
        sizes = []
        while not native.done():
            sizes.append(megabytes(server, "VmRSS"))
            time.sleep(1)
        answers, cancels, kills = native.result()
        answers += sum(other.result() for other in others)
        after = at_rest(server)

    work = f"{seconds:,} s, {NATIVE_CLIENTS + FLIGHT_CLIENTS} connections"
    steps = f"{answers:,.0f} checked answers, {cancels:,.0f} cancels, {kills:,.0f} kills"
    bench.report.add(work, steps, "", "none wrong, no hang")
    sixth = len(sizes) // 6
    early, late = median(sizes[sixth : 2 * sixth]), median(sizes[-sixth:])
    memory = f"{early:.0f} MB, then {late:.0f} MB"
    # The caches take more than a minute to fill.
    if not bench.quick:
        require(
            bench, "Memory in its second and last sixth", memory, "within 10%", late < early * 1.1
        )
    for name, value in before.items():
        figure = f"{value:.0f}, then {after[name]:.0f}"
        require(bench, f"`{name}` before and after", figure, "no more", after[name] <= value)


def stall(bench: Bench) -> None:
    seconds = 20 if bench.quick else 600
    with serve({}) as server, Flight(server) as client, ThreadPoolExecutor() as threads:
        command = load_command(server, "stall", STALLED_ROWS, seconds)
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as native:
            assert native.stdout
            assert native.stdout.readline() == "stalled\n"
            through_flight = threads.submit(count_up, client, STALLED_ROWS, seconds)
            sizes, waits = [], []
            for _ in range(seconds // 5 - 1):
                time.sleep(5)
                sizes.append(megabytes(server, "VmRSS"))
                waits.append(load(server, "read", 1, "SELECT 1")[1])
            counts = [int(native.stdout.readline()), through_flight.result()]
    work = f"A reader on each port stalls for {seconds} s"
    rows = " and ".join(f"{count:,}" for count in counts) + " rows, in order"
    require(bench, work, rows, "all", counts == [STALLED_ROWS] * 2)
    memory = f"{sizes[0]:.0f} MB, then {sizes[-1]:.0f} MB"
    require(bench, "Memory meanwhile", memory, "within 10%", max(sizes) < sizes[0] * 1.1)
    bench.report.under("Another client's slowest `SELECT 1` meanwhile", max(waits), 1)


def soak(bench: Bench) -> None:
    with ThreadPoolExecutor() as threads:
        for run in [threads.submit(workload, bench) for workload in (mixed_load, stall)]:
            run.result()
