"""Contenders take turns, each in its own process, so that all of them meet the same swings in speed."""

import multiprocessing
import os
import signal
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import count
from multiprocessing.connection import Connection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from harness import WORKLOADS, Library, Workload, peak_memory

WINDOW_SECONDS = 0.25

Figures = list[float]


class FailedError(Exception):
    """A contender gave a wrong result or could not run. Its process has printed why."""


@dataclass(frozen=True)
class Entry:
    """One contender, at one size of one workload."""

    workload: str
    contender: str
    scale: int = 1
    size: int = 1
    clock: Callable[[], float] = time.perf_counter
    with_memory: bool = False


@dataclass
class Record:
    turns: list[Figures]  # a job's mean time in each turn, or all rows of a workload that times itself
    totals: Figures  # for each job: the rows after the first
    memory: int = 0  # the peak after the first job, above that of the same job at its smallest


def take_turns(entries: list[Entry], rounds: int, seconds: float) -> list[Record]:
    """At least `rounds` rounds, and more until `seconds` have passed. Every other round goes backwards."""
    with ExitStack() as stack:
        askers = [stack.enter_context(_apart(entry)) for entry in entries]
        until, done = time.monotonic() + seconds, 0
        while done < rounds or time.monotonic() < until:
            for ask in reversed(askers) if done % 2 else askers:
                ask("turn")
            done += 1
        return [ask("finish") for ask in askers]


@contextmanager
def _apart(entry: Entry) -> Iterator[Callable[[str], Any]]:
    """Between its turns a process is suspended, so that its background threads cost the others nothing."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(WORKLOADS[entry.workload], entry, theirs))
    process.start()
    theirs.close()

    def ask(request: str) -> Any:
        os.kill(process.pid, signal.SIGCONT)
        try:
            ours.send(request)
            answer = ours.recv()
        except (EOFError, OSError):
            raise FailedError(f"{entry.workload} failed on {entry.contender}") from None
        os.kill(process.pid, signal.SIGSTOP)
        return answer

    try:
        ask("set up")
        yield ask
    finally:
        ours.close()
        if process.is_alive():
            os.kill(process.pid, signal.SIGCONT)
        process.join()


def _serve(workload: Workload, entry: Entry, parent: Connection) -> None:
    record = Record([], [])
    turns = (_whole if workload.times_itself else _windows)(workload, entry, record)
    with closing(turns), closing(parent):
        while (request := _next_request(parent)) not in ("finish", None):
            next(turns)
            parent.send(None)
        if request:
            with suppress(StopIteration):
                turns.send(True)
            parent.send(record)
            _next_request(parent)  # stay until the parent lets go


def _next_request(parent: Connection) -> str | None:
    try:
        return parent.recv()
    except EOFError:
        return None


@contextmanager
def _library(entry: Entry) -> Iterator[Library]:
    with TemporaryDirectory() as folder:
        yield Library(entry.contender, Path(folder), entry.scale, entry.size)


def _whole(workload: Workload, entry: Entry, record: Record) -> Generator[None, bool | None, None]:
    while not (yield):
        with _library(entry) as lib:
            record.turns.append(workload.written_for(entry.contender)(lib))


def _windows(workload: Workload, entry: Entry, record: Record) -> Generator[None, bool | None, None]:
    """Sets up, then repeats the job for a window in each turn, until it is sent True."""
    set_up, numbers = workload.written_for(entry.contender), count()
    if entry.with_memory:  # load all the code first, so that it is part of the baseline
        with _library(replace(entry, size=1)) as lib, closing(set_up(lib)) as smallest:
            next(smallest)(0)
    baseline = peak_memory()
    with _library(entry) as lib, closing(set_up(lib)) as setup:
        job = next(setup)
        while not (yield):
            jobs, began, until = 0, entry.clock(), time.monotonic() + WINDOW_SECONDS
            while not jobs or time.monotonic() < until:
                job(number := next(numbers))
                jobs += 1
                if number == 0:
                    record.memory = peak_memory() - baseline
            record.turns.append([(entry.clock() - began) / jobs])
        try:
            next(setup)
        except StopIteration as end:
            record.totals = [total / (number + 1) for total in end.value or ()]
