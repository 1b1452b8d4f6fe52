"""How long the studio takes to show a long thread and a long list, in a browser with an empty cache.

LangGraph's studio is a hosted page, so there is nothing to run beside it. Needs Chromium.
"""

import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from statistics import median
from typing import Any, TypedDict

from harness import Library, Row, expect, thread, workload


class Count(TypedDict):
    n: int


def _run_long_thread(lib: Library, steps: int) -> None:
    graph = lib.graph.StateGraph(Count).add_node("count", lambda state: {"n": state["n"] + 1})
    graph.set_entry_point("count")
    graph.add_conditional_edges(
        "count", lambda state: state["n"] < steps, {True: "count", False: lib.graph.END}
    )
    with lib.sqlite() as saver:
        expect(graph.compile(checkpointer=saver).invoke({"n": 0}, thread("long")), {"n": steps})


def _add_threads(database: Path, count: int) -> None:
    """A list reads only the threads' own rows, so these are copies of that row, each with a server's entry."""
    subprocess.run(
        [sys.executable, "-m", "rotonda", "keys", "list", "--db", database], check=True
    )  # its tables
    with closing(sqlite3.connect(database)) as connection, connection:
        found = connection.execute("SELECT * FROM rotonda_threads")
        row = dict(zip([column[0] for column in found.description], found.fetchone(), strict=True))
        times = ("created_at", "updated_at", "changed_at")
        copies = ({**row, "thread_id": f"t-{n}", **{t: row[t] - n for t in times}} for n in range(1, count))
        connection.executemany(f"INSERT INTO rotonda_threads VALUES (:{', :'.join(row)})", copies)
        connection.execute(
            "INSERT INTO rotonda_server_threads (thread_id, owner, metadata, created_at, updated_at, ttl_strategy) "
            "SELECT thread_id, 'local', '{}', created_at, updated_at, 'delete' FROM rotonda_threads"
        )


@contextmanager
def _studio(database: Path) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        host, port = probe.getsockname()
    command = [sys.executable, "-m", "rotonda", "studio", str(database), "--port", str(port), "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with suppress(OSError), socket.create_connection((host, port)):
                    break
                time.sleep(0.05)
            yield f"http://{host}:{port}/studio"
        finally:
            server.terminate()


def _seconds_to_show(browser: Any, url: str, parts: dict[str, str]) -> float:
    """By the page's own clock, from the start of navigation to the frame in which every part has its text."""
    shown = """parts => Object.entries(parts).every(([part, text]) =>
        [...document.querySelectorAll(part)].some(each => each.textContent.includes(text))) && performance.now()"""
    times = []
    for _ in range(6):
        with browser.new_context(bypass_csp=True) as context:  # for the script above
            page = context.new_page()
            page.goto(url, wait_until="commit")
            times.append(page.wait_for_function(shown, arg=parts).json_value() / 1000)
    return median(times[1:])


@workload(
    Row("studio: open a thread of 10,000 steps", "ms"),
    Row("studio: open a list of 100,000 threads", "ms"),
    Row("the same, until its total shows", "ms"),
    beside=(),
)
def studio(lib: Library) -> list[float]:
    from playwright.sync_api import sync_playwright

    steps, threads, database = 10_000 * lib.scale, 100_000 * lib.scale, lib.database
    _run_long_thread(lib, steps)
    _add_threads(database, threads)
    program = os.environ.get("CHROMIUM") or shutil.which("chromium")
    with (
        _studio(database) as url,
        sync_playwright() as playwright,
        playwright.chromium.launch(
            executable_path=program, args=["--disable-background-networking"]
        ) as browser,
    ):
        panes = {".step": str(steps), ".box.current": "count", ".side.added": str(steps)}
        return [
            _seconds_to_show(browser, f"{url}/threads/long", panes),
            _seconds_to_show(browser, url, {"tbody": "t-49"}),
            _seconds_to_show(browser, url, {".heading": f"{threads:,} threads"}),
        ]
