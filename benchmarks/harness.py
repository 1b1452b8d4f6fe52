"""What a workload is, and the few tools that all of them use."""

import importlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any


@dataclass(frozen=True)
class Row:
    """One line of the report. Lower is better, and `target` is the least ratio of peer to Rotonda."""

    label: str
    unit: str
    target: float | None = None


@dataclass(frozen=True)
class Workload:
    measure: Callable[["Library"], list[float]]
    rows: tuple[Row, ...]


_WINDOW_SECONDS = 1.5  # both libraries are watched for at least this long

WORKLOADS: dict[str, Workload] = {}


def workload(*rows: Row) -> Callable[[Callable[["Library"], list[float]]], Any]:
    """Register a function that returns one figure per row, in seconds or bytes, and checks its own result."""

    def register(measure: Callable[["Library"], list[float]]) -> Any:
        WORKLOADS[measure.__name__] = Workload(measure, rows)
        return measure

    return register


@dataclass(frozen=True)
class Library:
    """The package under test. `lib.graph` is its `graph` module, and `lib("checkpoint.sqlite")` a deeper one."""

    name: str
    folder: Path
    scale: int = 1  # multiplies the size of each job

    def __call__(self, module: str) -> ModuleType:
        return importlib.import_module(f"{self.name}.{module}")

    def __getattr__(self, module: str) -> ModuleType:
        return self(module)

    def sqlite(self, name: str = "runs.db") -> Any:
        return self("checkpoint.sqlite").SqliteSaver.from_conn_string(str(self.folder / name))

    def disk_bytes(self) -> int:
        return sum(file.stat().st_size for file in self.folder.iterdir() if file.is_file())


def thread(name: object, **settings: Any) -> dict[str, Any]:
    return {"configurable": {"thread_id": str(name)}, "recursion_limit": 10**7, **settings}


def timed(job: Callable[[int], Any], repeats: int = 3) -> float:
    """The best time of `job(round)`, after a round to warm up. A shared machine's noise only ever adds time."""
    job(0)
    times: list[float] = []
    until = time.perf_counter() + _WINDOW_SECONDS
    while len(times) < repeats or time.perf_counter() < until:
        began = time.perf_counter()
        job(len(times) + 1)
        times.append(time.perf_counter() - began)
    return min(times)


def expect(got: Any, wanted: Any) -> None:
    if got != wanted:
        raise AssertionError(f"Wrong result: {got!r:.200} instead of {wanted!r:.200}")
