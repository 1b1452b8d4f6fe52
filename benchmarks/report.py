"""From the recorded turns to Markdown tables, and to the findings that need attention."""

import os
import platform
import re
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from itertools import groupby
from pathlib import Path
from statistics import median, quantiles
from typing import Any

from harness import FLOORS, PEERS, WORKLOADS, Row, cpu_time

Results = dict[str, dict[str, Any]]  # "comparison" and "growth", by workload

TIME_UNITS = {"µs": 1e6, "ms": 1e3, "s": 1}
UNITS = {**TIME_UNITS, "MB": 1e-6, "kB": 1e-3, "commits": 1}
PACKAGES = ("rotonda", "langgraph", "langchain-core", "apache-burr", "pydantic-graph", "dbos")
COMMIT_LIMIT = 1.5  # a durable step, in bare commits
GROWTH = 10
GROWTH_SLACK = 1.5  # for noise, and for data that outgrows the processor's caches
LEAST_MEMORY = 1e6  # a smaller peak may have fitted into pages that the process already had


def machine(clock: Callable[[], float]) -> str:
    processor = platform.machine()
    with suppress(OSError, IndexError):
        processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    versions = [f"Python {platform.python_version()}", f"SQLite {sqlite3.sqlite_version}"]
    for package in PACKAGES:
        with suppress(PackageNotFoundError):
            versions.append(f"{package} {version(package)}")
    timing = "CPU time" if clock is cpu_time else "Wall time"
    return (
        f"{timing} on {os.cpu_count()} cores of {processor}, {platform.system()}, with {', '.join(versions)}."
    )


@dataclass(frozen=True)
class Ratio:
    """The median of the ratios within each round, and the quartiles around it."""

    low: float
    middle: float
    high: float

    @classmethod
    def of(cls, above: list[float], below: list[float]) -> "Ratio":
        ratios = [a / b for a, b in zip(above, below, strict=True)]
        return cls(*(quantiles(ratios, method="inclusive") if len(ratios) > 1 else ratios * 3))

    def __str__(self) -> str:
        low, middle, high = map(number, (self.low, self.middle, self.high))
        return f"{middle}x" if low == high else f"{middle}x ({low}-{high})"


@dataclass(frozen=True)
class Line:
    """A row, with the figure of each round for each contender that has one."""

    topic: str
    label: str
    row: Row
    figures: dict[str, list[float]]

    def figure(self, contender: str) -> str:
        return figure(median(self.figures[contender]), self.row.unit)

    def ratio(self, above: str, below: str = "rotonda") -> Ratio | None:
        if above in self.figures and all(self.figures.get(below, [0])):
            return Ratio.of(self.figures[above], self.figures[below])
        return None


def lines(results: Results) -> Iterator[Line]:
    for name, workload in WORKLOADS.items():
        if result := results["comparison"].get(name):
            for index, row in enumerate(workload.rows):
                divisor, figures = result["size"] if row.per_item else 1, {}
                for contender, record in result["records"].items():
                    values = [(turn + record["totals"])[index] / divisor for turn in record["turns"]]
                    if any(values) or contender == "rotonda":
                        figures[contender] = values
                yield Line(workload.topic, row.label.format(size=f"{result['size']:,}"), row, figures)


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.1f}" if value >= 2 else f"{value:.2f}"


def figure(value: float, unit: str) -> str:
    scaled = value * UNITS.get(unit, 1)
    return f"{scaled:,.0f} {unit}" if scaled >= 100 else f"{scaled:.3g} {unit}"


def table(rows: list[dict[str, str]]) -> str:
    """A column that is empty throughout is left out."""
    heads = [head for head in rows[0] if any(row[head] for row in rows)]
    cells = [heads, ["---", *["--:"] * (len(heads) - 1)], *([row[head] for head in heads] for row in rows)]
    return "\n".join(f"| {' | '.join(each)} |" for each in cells)


def comparison_cells(line: Line) -> dict[str, str]:
    def cell(contender: str, ratio: Ratio | None) -> str:
        return f"{line.figure(contender)}, {ratio}" if ratio else ""

    peers = {title: cell(peer, line.ratio(peer)) for peer, title in PEERS.items()}
    floors = {title: cell(floor, line.ratio("rotonda", floor)) for floor, title in FLOORS.items()}
    target = f"{line.row.target:g}x{' (missed)' * misses_target(line)}" if line.row.target else ""
    cells = {"work": line.label, "Rotonda": line.figure("rotonda"), "LangGraph": "", "target": target}
    return {**cells, **peers, **floors, "cap": str(line.ratio("langgraph", "langchain") or "")}


def misses_target(line: Line) -> bool:
    ratio = line.ratio("langgraph")
    return bool(ratio and line.row.target and ratio.middle < line.row.target)


def comparison_findings(line: Line) -> Iterator[str]:
    for peer, title in PEERS.items():
        if (ratio := line.ratio(peer)) and ratio.middle < 1:
            yield f"{title} is ahead, by {line.ratio('rotonda', peer)}: {line.label}"
    if (ratio := line.ratio("rotonda", "commit")) and ratio.middle > COMMIT_LIMIT:
        yield f"Over {COMMIT_LIMIT} bare commits, at {ratio}: {line.label}"
    if misses_target(line):
        yield f"Short of {line.row.target:g}x, at {line.ratio('langgraph')}: {line.label}"


def growth(name: str, result: dict[str, Any]) -> tuple[dict[str, str], list[str]]:
    """The cells and the findings. Time may grow as the job does, and memory and storage as its size."""
    size, (small, large) = WORKLOADS[name].size, result["records"]
    before, after = ([turn[0] for turn in record["turns"]] for record in (small, large))
    job, slower = GROWTH**size.power, Ratio.of(after, before)
    larger = large["memory"] / max(small["memory"], LEAST_MEMORY)
    cells = {
        "workload": f"`{name}`",
        "size": f"{result['size']:,} to {result['size'] * GROWTH:,} {size.items}",
        "the job grows": f"{job}x",
        "time": f"{figure(median(before), 'ms')} to {figure(median(after), 'ms')}",
        "time grows": str(slower),
        "peak memory": f"{small['memory'] / 1e6:.1f} to {large['memory'] / 1e6:.1f} MB",
        "memory grows": f"{number(larger)}x" if small["memory"] >= LEAST_MEMORY else "",
        "storage grows": "",
    }
    findings = []
    for row, less, more in zip(WORKLOADS[name].rows[1:], small["totals"], large["totals"], strict=False):
        if row.unit in ("kB", "MB"):
            cells["storage grows"] = f"{number(more / less)}x"
            if more / less > GROWTH * GROWTH_SLACK:
                findings.append(f"Storage grows {number(more / less)}x at {GROWTH}x the size: {name}")
    if slower.middle > job * GROWTH_SLACK:
        findings.append(f"Time grows {slower} where the job grows {job}x: {name}")
    if larger > GROWTH * GROWTH_SLACK:
        findings.append(f"Memory grows {number(larger)}x or more at {GROWTH}x the size: {name}")
    return cells, findings


def bullets(findings: Iterable[str]) -> str:
    return "\n".join(f"- {finding}" for finding in findings) or "Nothing."


def markdown(results: Results) -> str:
    parts = sorted({result["machine"] for kind in results.values() for result in kind.values()})
    compared = list(lines(results))
    findings = [finding for line in compared for finding in comparison_findings(line)]
    for topic, some in groupby(compared, lambda line: line.topic):
        parts += [f"## {topic.capitalize()}", table([*map(comparison_cells, some)])]
    if grown := [growth(name, results["growth"][name]) for name in WORKLOADS if name in results["growth"]]:
        parts += ["## Ten times the size", table([cells for cells, _ in grown])]
        findings += [finding for _, some in grown for finding in some]
    return "\n\n".join([*parts, "## Needs attention", bullets(findings)]) if parts else ""
