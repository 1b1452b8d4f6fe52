"""The workloads in DBOS, which stores each step's result and not the state. It exports no traces."""

import sqlite3
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager
from typing import Any

from dbos import DBOS, SetWorkflowID
from harness import Library, Setup, expect, postgres
from workloads.chats import plain, script
from workloads.engine import prints_cba
from workloads.savers import SHORT_RUN, all_at_once

SMALL_PROGRAM = """
from dbos import DBOS

@DBOS.step()
def shout(text):
    return text.upper()

@DBOS.step()
def flip(text):
    return text[::-1]

@DBOS.workflow()
def both(text):
    return flip(shout(text))

DBOS(config={config!r})
DBOS.launch()
print(both("abc"), flush=True)
__import__("os")._exit(0)  # shutting down waits for its pollers
"""


def config(url: str, **settings: Any) -> Any:
    quiet = {"enable_otlp": False, "log_level": "ERROR"}
    return {"name": "benchmark", "application_version": "1", "system_database_url": url, **quiet, **settings}


def sqlite_url(lib: Library) -> str:
    """DBOS leaves SQLite's rollback journal on. WAL is as durable, much faster, and what the others use."""
    with closing(sqlite3.connect(lib.database)) as connection:
        connection.execute("PRAGMA journal_mode = WAL")
    return f"sqlite:///{lib.database}"


@contextmanager
def launched(url: str, **settings: Any) -> Iterator[None]:
    DBOS(config=config(url, **settings))
    DBOS.launch()
    try:
        yield
    finally:
        DBOS.destroy()


def listening(lib: Library) -> Any:
    """On SQLite a message arrives by polling, once a second by default. This is the shortest interval."""
    return launched(sqlite_url(lib), notification_listener_polling_interval_sec=0.001)


@DBOS.step()
def add(count: int) -> int:
    return count + 1


@DBOS.workflow()
def count_to(steps: int) -> int:
    count = 0
    while count < steps:
        count = add(count)
    return count


def start_up(lib: Library) -> Setup:
    job = prints_cba(lib, SMALL_PROGRAM.format(config=config(sqlite_url(lib))))
    job(0)  # creates the tables
    yield job


def sqlite_step(lib: Library) -> Setup:
    with launched(sqlite_url(lib)):
        yield lambda _: expect(count_to(lib.size), lib.size)


def postgres_step(lib: Library) -> Setup:
    with postgres() as url, launched(url):
        yield lambda _: expect(count_to(lib.size), lib.size)


def approval(lib: Library) -> Setup:
    @DBOS.step()
    def review(amount: int) -> bool:
        return amount > 5000

    @DBOS.step()
    def pay(decision: str) -> bool:
        return decision == "approve"

    @DBOS.workflow()
    def expense(amount: int) -> bool:
        review(amount)
        DBOS.set_event("question", {"amount": amount})
        return pay(DBOS.recv())

    def run(_: int) -> None:
        for _ in range(lib.size):
            handle = DBOS.start_workflow(expense, 8000)
            expect(DBOS.get_event(handle.workflow_id, "question"), {"amount": 8000})
            DBOS.send(handle.workflow_id, "approve")
            expect(handle.get_result(), True)

    with listening(lib):
        yield run


def concurrent_runs(lib: Library) -> Setup:
    @DBOS.step()
    async def async_add(count: int) -> int:
        return count + 1

    @DBOS.workflow()
    async def short_run() -> int:
        count = 0
        while count < SHORT_RUN:
            count = await async_add(count)
        return count

    async def run(name: str) -> int:
        with SetWorkflowID(name):
            return await short_run()

    @asynccontextmanager
    async def opened() -> AsyncIterator[Any]:
        with launched(sqlite_url(lib)):
            yield run

    return (yield from all_at_once(lib, opened()))


def plain_chat(lib: Library) -> Setup:
    """One workflow lives as long as the chat and keeps it in memory, so no turn stores the whole of it."""
    texts: list[str] = []

    @DBOS.step()
    def reply(messages: list[dict[str, str]]) -> dict[str, str]:
        return plain("assistant", texts[len(messages)])

    @DBOS.workflow()
    def conversation(turns: int) -> int:
        messages = []
        for turn in range(turns):
            messages.append(DBOS.recv())
            messages.append(reply(messages))
            DBOS.set_event(str(turn), messages[-1])
        return len(messages)

    def run(number: int) -> None:
        texts[:] = script(number, lib.size)
        handle = DBOS.start_workflow(conversation, lib.size)
        for turn in range(lib.size):
            DBOS.send(handle.workflow_id, plain("user", texts[2 * turn]))
            expect(DBOS.get_event(handle.workflow_id, str(turn))["content"], texts[2 * turn + 1])
        expect(handle.get_result(), len(texts))

    with listening(lib):
        yield run
    return [lib.disk_bytes()]
