"""What a workload is, and the few tools that all of them use."""

import importlib
import inspect
import resource
import sys
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

sys.path.append(str(Path(__file__).parents[1] / "tests"))  # for the throwaway servers

# Rotonda and LangGraph run a workload's own function. The others have one of the same name in `contenders/`.
SAME_PROGRAM = {"rotonda": "Rotonda", "langgraph": "LangGraph"}
PEERS = {"langgraph": "LangGraph", "burr": "Burr", "pydantic_graph": "pydantic-graph", "dbos": "DBOS"}
FLOORS = {
    "python": "plain Python",
    "commit": "bare commit",
    "langchain": "LangChain alone",
    "steps": "Rotonda in steps",
}
TITLES = SAME_PROGRAM | PEERS | FLOORS

Job = Callable[[int], object]  # does the work once and checks its result; each call gets a new number
Setup = Generator[Job, None, list[float] | None]


@dataclass(frozen=True)
class Row:
    """One line of the report. Lower is better, and `target` is the least ratio of LangGraph to Rotonda."""

    label: str  # may name {size}
    unit: str
    target: float | None = None
    per_item: bool = False  # the job's time is divided by its size


@dataclass(frozen=True)
class Size:
    """How large a job is. The work that it asks for grows as `count ** power`."""

    count: int
    items: str
    power: int = 1
    grow_from: int | None = None  # where the growth check starts, if ten times `count` takes minutes


@dataclass(frozen=True)
class Workload:
    function: Callable[["Library"], Any]
    rows: tuple[Row, ...]
    size: Size | None
    beside: tuple[str, ...]

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def topic(self) -> str:
        return self.function.__module__.rpartition(".")[2]

    @property
    def times_itself(self) -> bool:
        return not inspect.isgeneratorfunction(self.function)

    def written_for(self, contender: str) -> Callable[["Library"], Any]:
        if contender in SAME_PROGRAM:
            return self.function
        return getattr(importlib.import_module(f"contenders.{contender}"), self.name)


WORKLOADS: dict[str, Workload] = {}


def workload(*rows: Row, size: Size | None = None, beside: tuple[str, ...] = ("langgraph",)) -> Any:
    """Register a function of a `Library`, to be run by Rotonda and the contenders `beside` it.

    A generator sets up, yields its `Job`, and cleans up. The job's time is the first row. For any further rows
    it returns totals, such as bytes on disk, which are divided by the number of jobs done.

    A plain function takes its own measurements and returns a figure for each row, or 0 where it has none.
    """

    def register(function: Callable[["Library"], Any]) -> Any:
        WORKLOADS[function.__name__] = Workload(function, rows, size, beside)
        return function

    return register


@dataclass(frozen=True)
class Library:
    """The package under test. `lib.graph` is its `graph` module, and `lib("checkpoint.sqlite")` a deeper one."""

    name: str
    folder: Path
    scale: int = 1  # multiplies the size of each job
    size: int = 1  # of a workload that states one, already scaled

    def __call__(self, module: str) -> ModuleType:
        return importlib.import_module(f"{self.name}.{module}")

    def __getattr__(self, module: str) -> ModuleType:
        return self(module)

    @property
    def database(self) -> Path:
        return self.folder / "runs.db"

    def sqlite(self) -> Any:
        return self("checkpoint.sqlite").SqliteSaver.from_conn_string(str(self.database))

    def disk_bytes(self) -> int:
        return sum(file.stat().st_size for file in self.folder.iterdir() if file.is_file())

    def commits(self) -> int:
        """SQLite counts its write transactions in the header of the WAL index, while the database is open."""
        return int.from_bytes(Path(f"{self.database}-shm").read_bytes()[8:12], sys.byteorder)


@contextmanager
def postgres() -> Iterator[str]:
    """The URL of a new server with default settings, so that every commit is synced."""
    from support.servers import postgres_server

    with postgres_server() as server:
        yield server.url


def table_bytes(url: str) -> int:
    import psycopg

    with psycopg.connect(url) as connection:
        [(size,)] = connection.execute("SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables")
    return int(size)


def cpu_time() -> float:
    """Of this process and its finished children."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def peak_memory() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def thread(name: object, **settings: Any) -> dict[str, Any]:
    return {"configurable": {"thread_id": str(name)}, "recursion_limit": 10**7, **settings}


def expect(got: Any, wanted: Any) -> None:
    if got != wanted:
        raise AssertionError(f"Wrong result: {got!r:.200} instead of {wanted!r:.200}")
