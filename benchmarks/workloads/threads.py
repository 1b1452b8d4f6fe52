"""Finding the threads that wait. LangGraph's savers have no such query, so it has no figures here."""

import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from typing import Any

from harness import Library, Row, expect, thread, timed, workload

sys.path.append(str(Path(__file__).parents[2] / "tests"))  # for the throwaway servers

SIZES, PAGE = (100_000, 1_000_000), 50
# Copies of one real thread's row, of which every tenth waits. A listing reads no other table.
FILL = """
    WITH RECURSIVE numbers(n) AS (SELECT {first} UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < {end})
    INSERT INTO rotonda_threads
        (thread_id, created_at, updated_at, changed_at, token, held_until, head, graph, status, interrupts)
    SELECT 'E-' || (10000000 + n), created_at, updated_at, changed_at + n, token, held_until, head, graph,
        CASE WHEN n % 10 = 0 THEN status ELSE 'done' END, CASE WHEN n % 10 = 0 THEN interrupts END
    FROM numbers, rotonda_threads WHERE thread_id = 'model'"""


def rows(database: str) -> list[Row]:
    return [Row(f"{PAGE} waiting threads among {size:,} on {database}", "ms") for size in SIZES]


def pages(lib: Library, saver: Any, execute: Any) -> list[float]:
    """The time of a page from the middle of the listing, at each size."""
    builder = lib.graph.StateGraph(dict).add_node("ask", lambda state: lib.types.interrupt("Pay?"))
    builder.set_entry_point("ask").compile(saver).invoke({}, thread("model"))
    times = []
    for first, end in zip((1, *SIZES), SIZES, strict=False):
        execute(FILL.format(first=first, end=end))
        middle = saver.thread(f"E-{10_000_000 + end // 2}")

        def page(_: int, after: Any = middle) -> None:
            found = saver.threads(status="interrupted", after=after, limit=PAGE)
            expect([each.interrupts[0].value for each in found], ["Pay?"] * PAGE)

        times.append(timed(page, 21))
    return times


@workload(*rows("SQLite"))
def sqlite_waiting(lib: Library) -> list[float]:
    if lib.name != "rotonda":
        return [0, 0]
    with lib.sqlite() as saver, closing(sqlite3.connect(lib.folder / "runs.db")) as filler:
        return pages(lib, saver, filler.executescript)


@workload(*rows("PostgreSQL"))
def postgres_waiting(lib: Library) -> list[float]:
    if lib.name != "rotonda":
        return [0, 0]
    import psycopg
    from support.servers import postgres_server

    with (
        postgres_server() as server,
        psycopg.connect(server.url, autocommit=True) as filler,
        lib.checkpoint.open_saver(server.url) as saver,
    ):
        return pages(lib, saver, lambda sql: filler.execute(f"{sql}; ANALYZE rotonda_threads"))
