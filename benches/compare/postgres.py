"""PostgreSQL as a peer: a cluster of its own, from the installation that `pg_config` names."""

import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb
from gangway import USER


def tool(name: str) -> Path:
    return Path(subprocess.check_output(["pg_config", "--bindir"], text=True).strip(), name)


@dataclass(frozen=True)
class Postgres:
    home: Path
    port: int

    @property
    def url(self) -> str:
        return f"jdbc:postgresql://127.0.0.1:{self.port}/postgres"

    def client(self, name: str, *arguments: str, script: str) -> str:
        login = ["--host=127.0.0.1", f"--port={self.port}", f"--username={USER}"]
        return subprocess.check_output(
            [tool(name), *login, *arguments, "postgres"], input=script, text=True
        )

    def rate(self, connections: int, seconds: int, sql: str) -> float:
        threads = min(connections, len(os.sched_getaffinity(0)))
        options = [f"--client={connections}", f"--jobs={threads}", f"--time={seconds}"]
        output = self.client("pgbench", "--no-vacuum", "--file=-", *options, script=sql)
        return float(output.split("tps = ")[1].split()[0])

    def load_mixed(self, file: Path) -> None:
        text = self.home / "rows.csv"
        duckdb.read_parquet(str(file)).write_csv(str(text), header=False)
        script = f"""
            CREATE UNLOGGED TABLE {file.stem} (id bigint, quantity int, ratio float8, placed date,
                price numeric(15, 2), mode text, customer text);
            COPY {file.stem} FROM '{text}' (FORMAT csv);
            VACUUM {file.stem};
        """
        self.client("psql", "--set=ON_ERROR_STOP=1", script=script)


@contextmanager
def cluster() -> Iterator[Postgres]:
    # PostgreSQL refuses to run as root.
    owner = "nobody" if os.geteuid() == 0 else None
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as home:

        def control(*arguments: str) -> None:
            command = [str(tool("pg_ctl")), "--pgdata=data", "--silent", *arguments]
            subprocess.run(command, cwd=home, user=owner, check=True)

        shutil.chown(home, owner or os.geteuid())
        control("init", "-o", f"--username={USER} --auth=trust --no-sync")
        control("start", "--log=log", "-o", f"-h 127.0.0.1 -p {port} -k {home}")
        try:
            yield Postgres(Path(home), port)
        finally:
            control("stop", "--mode=immediate")
