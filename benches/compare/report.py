"""Gathers what was measured, as Markdown."""

import os
import platform
import re
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

import chart

GENERATED = re.compile(r"(?<=<!-- Written by benches/run --write. -->\n).*(?=<!-- End. -->)", re.S)


def duration(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.0f} µs"


def per_second(rate: float) -> str:
    return f"{rate / 1e6:.1f} million/s" if rate >= 1e6 else f"{round(rate, -1):,.0f}/s"


def table(header: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


def setting() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text(encoding="utf-8"))
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}"
        f" and {memory:.0f} GiB, shared by the server and its clients."
        f" DuckDB {version('duckdb')}, DataFusion {version('datafusion')}.\n"
    )


@dataclass
class Report:
    rows: list[list[str]] = field(default_factory=list)
    details: list[str] = field(default_factory=list)
    speedups: dict[str, float] = field(default_factory=dict)
    wrong_answers: int = 0

    def add(
        self, work: str, ours: str, beside: str = "", target: str = "", met: bool = True
    ) -> None:
        row = [work, ours, beside, target, ("met" if met else "**missed**") if target else ""]
        self.rows.append(row)
        print(*filter(None, row), sep=" | ", flush=True)

    def under(self, work: str, seconds: float, limit: float) -> None:
        self.add(work, duration(seconds), "", f"under {duration(limit)}", seconds < limit)

    def beside(self, work: str, ours: float, peer: str, theirs: float, limit: float | None) -> None:
        """Adds a time as a ratio to a peer's, which should be at most `limit`."""
        ratio = ours / theirs
        self.speedups[f"{work}: {peer}".replace("`", "")] = 1 / ratio
        shown = f"{ratio:.2f}x" if ratio >= 0.1 else f"1/{1 / ratio:.0f}"
        if limit is None:
            target = ""
        else:
            target = f"at most {limit:g}x" if limit >= 0.1 else f"at most 1/{1 / limit:.0f}"
        met = limit is None or ratio <= limit
        self.add(work, duration(ours), f"{shown} of {peer}, {duration(theirs)}", target, met)

    def rate(self, work: str, ours: float, peer: str, theirs: float, least: float | None) -> None:
        """Adds a rate as a ratio to a peer's, which should be at least `least`."""
        self.speedups[f"{work}: {peer}".replace("`", "")] = ours / theirs
        beside = f"{ours / theirs:.2f}x of {peer}, {per_second(theirs)}"
        target = f"at least {least:g}x" if least else ""
        self.add(work, per_second(ours), beside, target, ours / theirs >= (least or 0))

    def markdown(self) -> str:
        summary = table(["Work", "Gangway", "Beside", "Target", ""], self.rows)
        return "\n".join([setting(), summary, *self.details])

    def write(self, page: Path) -> None:
        text = GENERATED.sub(lambda _: f"\n{self.markdown()}\n", page.read_text(encoding="utf-8"))
        page.write_text(text, encoding="utf-8")
        page.with_suffix(".svg").write_text(chart.svg(self.speedups), encoding="utf-8")
