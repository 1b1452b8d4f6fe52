"""What a workload is, and the few tools that all of them use."""

import gc
import importlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median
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


def timed(job: Callable[[int], Any], repeats: int = 7) -> float:
    """The median time of `job(round)`, after one round to warm up."""
    times = []
    for number in range(repeats + 1):
        gc.collect()
        began = time.perf_counter()
        job(number)
        times.append(time.perf_counter() - began)
    return median(times[1:])


def expect(got: Any, wanted: Any) -> None:
    if got != wanted:
        raise AssertionError(f"Wrong result: {got!r:.200} instead of {wanted!r:.200}")
