"""Finding the threads that wait. LangGraph's savers have no such query, so it has no figures here."""

import sqlite3
from contextlib import closing
from typing import Any

from harness import Job, Library, Row, Setup, Size, expect, postgres, thread, workload

PAGE = 50
THREADS = Size(100_000, "threads", power=0)
# Copies of one real thread's row, of which every tenth waits. A listing reads no other table.
FILL = """
    WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < {end})
    INSERT INTO rotonda_threads
        (thread_id, created_at, updated_at, changed_at, token, held_until, head, graph, status, interrupts)
    SELECT 'E-' || (10000000 + n), created_at, updated_at, changed_at + n, token, held_until, head, graph,
        CASE WHEN n % 10 = 0 THEN status ELSE 'done' END, CASE WHEN n % 10 = 0 THEN interrupts END
    FROM numbers, rotonda_threads WHERE thread_id = 'model'"""


def reads_a_page(lib: Library, saver: Any, execute: Any) -> Job:
    """A page from the middle of the listing."""
    builder = lib.graph.StateGraph(dict).add_node("ask", lambda state: lib.types.interrupt("Pay?"))
    builder.set_entry_point("ask").compile(saver).invoke({}, thread("model"))
    count = max(lib.size, 40 * PAGE)
    execute(FILL.format(end=count))
    middle = saver.thread(f"E-{10_000_000 + count // 2}")

    def page(_: int) -> None:
        found = saver.threads(status="interrupted", after=middle, limit=PAGE)
        expect([each.interrupts[0].value for each in found], ["Pay?"] * PAGE)

    return page


@workload(Row(f"{PAGE} waiting threads among {{size}} on SQLite", "ms"), size=THREADS, beside=())
def sqlite_waiting(lib: Library) -> Setup:
    with lib.sqlite() as saver, closing(sqlite3.connect(lib.database)) as filler:
        yield reads_a_page(lib, saver, filler.executescript)


@workload(Row(f"{PAGE} waiting threads among {{size}} on PostgreSQL", "ms"), size=THREADS, beside=())
def postgres_waiting(lib: Library) -> Setup:
    import psycopg

    with (
        postgres() as url,
        psycopg.connect(url, autocommit=True) as filler,
        lib.checkpoint.open_saver(url) as saver,
    ):
        yield reads_a_page(lib, saver, lambda sql: filler.execute(f"{sql}; ANALYZE rotonda_threads"))
