"""A server under a steady, mixed load. Fails if a result is wrong, or if memory, threads or handles keep growing.

python benchmarks/soak.py [--minutes 30] [--db postgresql://...]
"""

import argparse
import asyncio
import itertools
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import mean, median
from typing import Any, NamedTuple
from uuid import uuid4

import httpx
import psutil

SCENARIOS_A_SECOND = 10
MOST_AT_ONCE = 20
# A server keeps the events of ended runs for two minutes, so its memory cannot level off before.
LEAST_WARM_UP_SECONDS = 140

GRAPHS = """
import asyncio
import operator
from typing import Annotated
from typing_extensions import TypedDict
from rotonda.config import get_stream_writer
from rotonda.graph import StateGraph
from rotonda.types import interrupt

class State(TypedDict, total=False):
    do: str
    answer: str
    log: Annotated[list[str], operator.add]

def before(state):
    return {"log": ["before"]}

async def work(state):
    if state["do"] == "ask":
        return {"answer": interrupt("Go on?"), "log": ["work"]}
    if state["do"] == "fail":
        raise ValueError("as asked")
    if state["do"] == "hang":
        await asyncio.sleep(3600)
    for _ in range(10 if state["do"] == "talk" else 0):
        get_stream_writer()("word " * 50)
        await asyncio.sleep(0.02)
    return {"log": ["work"]}

def after(state):
    return {"log": ["after"]}

graph = StateGraph(State).add_sequence([before, work, after]).set_entry_point("before")
"""
STEPS = ["before", "work", "after"]


def expect(got: Any, wanted: Any) -> None:
    if got != wanted:
        raise AssertionError(f"Wrong result: {got!r:.200} instead of {wanted!r:.200}")


def order(do: str, **more: Any) -> dict[str, Any]:
    """With a credential, since a server without an encryption key holds those in memory."""
    config = {"configurable": {"api_key": uuid4().hex}}
    return {"assistant_id": "graph", "input": {"do": do}, "config": config, "if_not_exists": "create", **more}


class Scenarios:
    """Each public method is one thing that users do, on a new thread, and checks what comes of it."""

    def __init__(self, http: httpx.AsyncClient) -> None:
        self._http = http

    async def _send(self, method: str, path: str, body: Any = None) -> Any:
        reply = (await self._http.request(method, path, json=body)).raise_for_status()
        return reply.json() if reply.content else None

    async def _abandon(self, thread: str, body: dict[str, Any], at: str) -> str:
        """Hang up at the first event of this name, and return the run's path."""
        async with self._http.stream("POST", f"{thread}/runs/stream", json=body) as reply:
            async for line in reply.aiter_lines():
                if line == f"event: {at}":
                    return reply.headers["content-location"]
        raise AssertionError(f"The stream had no {at!r} event.")

    async def _status_at_end(self, run: str) -> str:
        await self._send("GET", f"{run}/join")
        return str((await self._send("GET", run))["status"])

    async def queue_two_in_the_background(self, thread: str) -> None:
        for _ in range(2):
            run = await self._send("POST", f"{thread}/runs", order("little"))
        expect((await self._send("GET", f"{thread}/runs/{run['run_id']}/join"))["log"], STEPS * 2)

    async def wait_without_a_thread(self, thread: str) -> None:
        expect((await self._send("POST", "/runs/wait", order("little")))["log"], STEPS)

    async def read_a_stream(self, thread: str) -> None:
        body = order("talk", stream_mode=["custom", "updates"])
        events = (await self._http.post(f"{thread}/runs/stream", json=body)).text
        expect([events.count(f"event: {mode}") for mode in body["stream_mode"]], [10, 3])

    async def abandon_a_stream(self, thread: str) -> None:
        run = await self._abandon(thread, order("talk", stream_mode="custom"), "custom")
        expect((await self._send("GET", f"{run}/join"))["log"], STEPS)

    async def cancel_by_hanging_up(self, thread: str) -> None:
        run = await self._abandon(thread, order("hang", on_disconnect="cancel"), "values")
        expect(await self._status_at_end(run), "interrupted")

    async def cancel(self, thread: str) -> None:
        run = await self._abandon(thread, order("hang", stream_mode="updates"), "updates")
        await self._send("POST", f"{run}/cancel")
        expect(await self._status_at_end(run), "interrupted")

    async def pause_and_answer(self, thread: str) -> None:
        [pause] = (await self._send("POST", f"{thread}/runs/wait", order("ask")))["__interrupt__"]
        approval = f"{thread.replace('threads', 'approvals')}/{pause['id']}"
        await self._send("POST", f"{approval}?wait=true", {"answer": "yes"})
        values = (await self._send("GET", f"{thread}/state"))["values"]
        expect((values["answer"], values["log"]), ("yes", STEPS))

    async def pause_for_good(self, thread: str) -> None:
        paused = await self._send("POST", f"{thread}/runs/wait", order("ask", config=None))
        expect([pause["value"] for pause in paused["__interrupt__"]], ["Go on?"])

    async def fail_and_delete(self, thread: str) -> None:
        failed = await self._send("POST", f"{thread}/runs/wait", order("fail"))
        expect(failed, {"__error__": {"error": "ValueError", "message": "as asked"}})
        await self._send("DELETE", thread)
        expect((await self._http.get(thread)).status_code, 404)

    async def use_the_store(self, thread: str) -> None:
        namespace, value = ["notes", uuid4().hex], {"about": thread}
        await self._send("PUT", "/store/items", {"namespace": namespace, "key": "note", "value": value})
        found = await self._send("POST", "/store/items/search", {"namespace_prefix": namespace})
        expect([item["value"] for item in found["items"]], [value])

    async def search(self, thread: str) -> None:
        await self._send("POST", f"{thread}/runs/wait", order("little"))
        expect(len(await self._send("POST", f"{thread}/history", {})), len(STEPS) + 2)
        newest = await self._send("POST", "/threads/search", {"limit": 100, "select": ["thread_id"]})
        expect({"thread_id": thread.removeprefix("/threads/")} in newest, True)


class Sample(NamedTuple):
    seconds: float
    megabytes: float
    threads: int
    handles: int


# How much higher the second half after the warm-up may be than the first. Pools widen and narrow by a few.
ALLOWED = {"megabytes": 2.0, "threads": 4, "handles": 4}


@contextmanager
def serving(db: str) -> Iterator[tuple[str, psutil.Process]]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "rotonda", "serve", "graphs.py:graph", "--port", str(port), "--db", db]
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        Path(folder, "graphs.py").write_text(GRAPHS)
        server = subprocess.Popen(command, cwd=folder, stderr=log)
        try:
            while True:
                expect(server.poll(), None)
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}", psutil.Process(server.pid)
        except Exception:
            log.seek(0)
            print(f"The end of the server's log:\n{log.read()[-3000:]}", file=sys.stderr)
            raise
        finally:
            server.kill()
            server.wait()


async def soak(url: str, server: psutil.Process, seconds: float) -> tuple[list[Sample], int]:
    """A sample for each second, and the number of scenarios that were played."""
    samples: list[Sample] = []
    began, turns, played = time.monotonic(), itertools.count(), 0
    handles = getattr(server, "num_fds", None) or server.num_handles

    async def play(scenarios: list[Any]) -> None:
        nonlocal played
        while time.monotonic() - began < seconds:
            turn = next(turns)
            await asyncio.sleep(began + turn / SCENARIOS_A_SECOND - time.monotonic())
            await scenarios[turn % len(scenarios)](f"/threads/{uuid4()}")
            played += 1

    async def watch() -> None:
        while (now := time.monotonic() - began) < seconds:
            samples.append(Sample(now, server.memory_info().rss / 1e6, server.num_threads(), handles()))
            await asyncio.sleep(1)

    async with httpx.AsyncClient(base_url=url, timeout=60, trust_env=False) as http:
        scenarios = [getattr(Scenarios(http), name) for name in vars(Scenarios) if name[0] != "_"]
        await asyncio.gather(watch(), *(play(scenarios) for _ in range(MOST_AT_ONCE)))
        metrics = (await http.get("/metrics")).text.splitlines()
    gauges = [line for line in metrics if line.startswith(("rotonda_active_runs", "rotonda_open_streams"))]
    expect([float(line.split()[-1]) for line in gauges], [0, 0, 0])
    return samples, played


def parts(samples: list[Sample], count: int) -> list[list[Sample]]:
    return [samples[len(samples) * at // count : len(samples) * (at + 1) // count] for at in range(count)]


def report(samples: list[Sample], warm_up: float) -> list[str]:
    """Prints the series, and returns the names of what keeps growing."""
    tenths = parts(samples, 10)
    print(f"{'until minute':12}", *(f"{part[-1].seconds / 60:6.1f}" for part in tenths), "  growth")
    halves, growing = parts([sample for sample in samples if sample.seconds >= warm_up], 2), []
    for name, allowed in ALLOWED.items():
        first, second = (median(getattr(sample, name) for sample in half) for half in halves)
        series = (f"{mean(getattr(sample, name) for sample in part):6.1f}" for part in tenths)
        print(f"{name:12}", *series, f"  {second - first:+.1f} (at most {allowed:+g})")
        if second - first > allowed:
            growing.append(name)
    return growing


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--db", default="soak.db", help="by default, a temporary SQLite file")
    options = parser.parse_args()
    if options.minutes < 3:
        parser.error("the warm-up alone takes over two minutes, so give --minutes 3 or more")
    seconds = options.minutes * 60
    with serving(options.db) as (url, server):
        samples, played = asyncio.run(soak(url, server, seconds))
        share = sum(server.cpu_times()[:2]) / seconds
    print(f"{played:,} scenarios gave the right results. The server took {share:.0%} of a core.")
    if growing := report(samples, max(seconds / 3, LEAST_WARM_UP_SECONDS)):
        sys.exit(f"Still growing after the warm-up: {', '.join(growing)}.")


if __name__ == "__main__":
    main()
