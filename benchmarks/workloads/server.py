"""`rotonda serve` beside `langgraph dev`, on the same project. Rotonda commits each step to disk.

The peer needs `langgraph-cli[inmem]`: put its `langgraph` command on the path, or name it in LANGGRAPH_CLI.
Without it, the peer's column stays empty.
"""

import asyncio
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from statistics import median
from typing import Any
from uuid import uuid4

from harness import Library, Row, expect, workload

PEER = os.environ.get("LANGGRAPH_CLI") or shutil.which("langgraph")
CLIENTS = 50
GRAPHS = """
import asyncio
from typing_extensions import TypedDict
from langgraph.graph import StateGraph
from langgraph.types import interrupt

class State(TypedDict):
    count: int

async def add(state):
    return {"count": state["count"] + 1}

async def idle(state):
    await asyncio.sleep(600)

async def second(state):
    await asyncio.sleep(1)

async def ask(state):
    return {"count": interrupt("How many?")}

def line(**nodes):
    return StateGraph(State).add_sequence(list(nodes.items())).set_entry_point("a").compile()

three, waiting, asking = line(a=add, b=add, c=add), line(a=idle), line(a=ask)
batch = line(a=second)
"""


class Client:
    """HTTP/1.1 on a bare socket. A full client would take more of the machine than the server does."""

    async def connect(self, port: int) -> "Client":
        self.reader, self.writer = await asyncio.open_connection("127.0.0.1", port)
        return self

    def send(self, path: str, **body: Any) -> None:
        data = json.dumps(body)
        head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json"
        self.writer.write(f"{head}\r\nContent-Length: {len(data)}\r\n\r\n{data}".encode())

    async def reply(self) -> bytes:
        head = (await self.reader.readuntil(b"\r\n\r\n")).lower()
        expect(head.split()[1], b"200")
        if b"content-length:" in head:
            return await self.reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
        body = b""
        while size := int(await self.reader.readline(), 16):
            body += (await self.reader.readexactly(size + 2))[:-2]
        await self.reader.readline()
        return body

    async def run(self, graph: str, how: str = "wait") -> None:
        """Start a run on a new thread."""
        self.send(
            f"/threads/{uuid4()}/runs/{how}", assistant_id=graph, input={"count": 0}, if_not_exists="create"
        )


@contextmanager
def serving(lib: Library, *peer_flags: str, own_flags: Sequence[str] = ()) -> Iterator[tuple[int, int]]:
    """Yields the port and the process id."""
    (lib.folder / "graphs.py").write_text(GRAPHS)
    graphs = {name: f"./graphs.py:{name}" for name in ("three", "waiting", "asking", "batch")}
    (lib.folder / "langgraph.json").write_text(json.dumps({"dependencies": ["."], "graphs": graphs}))
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    peer = [str(PEER), "dev", "--no-browser", "--no-reload", *peer_flags]
    command = [sys.executable, "-m", "rotonda", "serve", *own_flags] if lib.name == "rotonda" else peer
    quiet = {
        "LANGGRAPH_CLI_NO_ANALYTICS": "1",
        "LANGSMITH_TRACING": "false",
        "LANGGRAPH_NO_VERSION_CHECK": "true",
    }
    process = subprocess.Popen(
        [*command, "--host", "127.0.0.1", "--port", str(port)],
        cwd=lib.folder,
        env={**os.environ, **quiet},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        while True:
            expect(process.poll(), None)
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.1)
        yield port, process.pid
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


async def many_runs(port: int, graph: str, each: int) -> list[Any]:
    async def one_client() -> list[Any]:
        client, results = await Client().connect(port), []
        for _ in range(each):
            await client.run(graph)
            results.append(json.loads(await client.reply()))
        client.writer.close()
        return results

    return [
        result for some in await asyncio.gather(*(one_client() for _ in range(CLIENTS))) for result in some
    ]


def resident_bytes(pid: int) -> int:
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(pid)])) * 1024


@workload(
    Row(f"server: time per completed run, at {CLIENTS} clients (peer given {CLIENTS} job slots)", "ms", 10),
    Row(f"server: until the first streamed state, when idle (peer given {CLIENTS} job slots)", "ms"),
)
def server_runs(lib: Library) -> list[float]:
    async def measure(port: int) -> list[float]:
        await many_runs(port, "three", 1)
        client, waits = await Client().connect(port), []
        for _ in range(11):
            await asyncio.sleep(0.1)
            began = time.perf_counter()
            await client.run("three", "stream")
            await client.reader.readuntil(b"event: values")
            waits.append(time.perf_counter() - began)
            await client.reader.readuntil(b"\r\n0\r\n\r\n")
        began = time.perf_counter()
        results = await many_runs(port, "three", 10 * lib.scale)
        expect(results, [{"count": 3}] * len(results))
        return [(time.perf_counter() - began) / len(results), median(waits)]

    if lib.name != "rotonda" and not PEER:
        return [0, 0]
    with serving(lib, "--n-jobs-per-worker", str(CLIENTS)) as (port, _):
        return asyncio.run(measure(port))


@workload(Row(f"server: time per completed run, at {CLIENTS} clients (peer at its defaults)", "ms", 10))
def server_runs_at_defaults(lib: Library) -> list[float]:
    """One run for each client, since a peer with few job slots is slow."""

    async def measure(port: int) -> list[float]:
        client = await Client().connect(port)
        await client.run("three")
        await client.reply()
        began = time.perf_counter()
        results = await many_runs(port, "three", lib.scale)
        expect(results, [{"count": 3}] * len(results))
        return [(time.perf_counter() - began) / len(results)]

    if lib.name != "rotonda" and not PEER:
        return [0]
    with serving(lib) as (port, _):
        return asyncio.run(measure(port))


@workload(
    Row("server: memory with 1,000 runs streaming", "MB"),
    Row("server: memory gained per further paused thread", "kB"),
)
def server_memory(lib: Library) -> list[float]:
    async def streams(port: int, pid: int) -> float:
        clients = [await Client().connect(port) for _ in range(1000)]
        for client in clients:
            await client.run("waiting", "stream")
        for client in clients:
            await client.reader.readuntil(b"event: values")
        return resident_bytes(pid)

    async def paused(port: int, pid: int) -> float:
        sizes = []
        for _ in range(4):  # the caches and the garbage between collections are bounded, and fill up first
            results = await many_runs(port, "asking", 60 * lib.scale)
            expect(all("__interrupt__" in result for result in results), True)
            sizes.append(resident_bytes(pid))
        return max(sizes[-1] - sizes[-2], 0) / len(results)

    if lib.name != "rotonda":
        return [0, 0]
    import resource

    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    figures = []
    for measure in (paused, streams):
        with serving(lib) as (port, pid):
            figures.append(asyncio.run(measure(port, pid)))
    return figures[::-1]


@workload(
    Row("server: slowest of 10 quick runs, behind 1,000 queued runs of 1 s on 4 slots", "ms"), beside=()
)
def server_fairness(lib: Library) -> list[float]:
    async def measure(port: int) -> list[float]:
        client, waits = await Client().connect(port), []
        for _ in range(1_200):  # some end while the rest are sent
            client.send("/runs", assistant_id="batch", input={"count": 0})
            await client.reply()
        for _ in range(10):
            began = time.perf_counter()
            await client.run("three")
            expect(json.loads(await client.reply()), {"count": 3})
            waits.append(time.perf_counter() - began)
        client.send("/threads/count", status="busy")
        expect(int(await client.reply()) >= 1_000, True)
        return [max(waits)]

    with serving(lib, own_flags=["--max-concurrent-runs", "4"]) as (port, _):
        return asyncio.run(measure(port))
