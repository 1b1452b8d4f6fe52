"""A fleet on one machine: Temporal's development server, PostgreSQL and worker processes. It has no peer.

It needs `temporal` and PostgreSQL's programs on the path, and starts them as the tests do.
"""

import asyncio
import json
import sys
import time
from collections.abc import Awaitable, Callable
from datetime import timedelta
from pathlib import Path
from statistics import mean, median
from typing import Any
from uuid import uuid4

from harness import Library, Row, expect, workload

SLOTS, WAIT_SECONDS, STEPS, SENDS = 4, 4, 50, 500
GRAPHS = f"""
import asyncio, operator, os, pathlib, time
from typing import Annotated
from typing_extensions import TypedDict
from rotonda.checkpoint import _ledger
from rotonda.graph import END, StateGraph
from rotonda.types import Send

_ledger.is_dead = lambda holder: False  # as if every worker had a host of its own

class State(TypedDict, total=False):
    count: int
    steps: int
    text: str

class Sum(TypedDict):
    count: Annotated[int, operator.add]
    steps: int

async def add(state):
    return {{"count": state["count"] + 1, "text": os.urandom(500).hex()}}

async def wait(state):
    await asyncio.sleep({WAIT_SECONDS})
    return {{"count": 1}}

async def hang_once(state):
    if not (first := pathlib.Path("first.pid")).exists():
        first.write_text(str(os.getpid()))
        await asyncio.sleep(600)
    return {{"count": 1}}

async def stamp(state):
    return {{"text": str(time.time())}}

def single(node):
    return StateGraph(State).add_node("a", node).set_entry_point("a")

waiting, hanging, stamping = single(wait), single(hang_once), single(stamp)
counting = single(add).add_conditional_edges("a", lambda state: END if state["count"] == state["steps"] else "a")
scattering = StateGraph(Sum).add_node("a", lambda part: {{"count": 1}}, queue="gpu")
scattering.set_conditional_entry_point(lambda state: [Send("a", part) for part in range(state["steps"])])
"""


def on_a_fleet(lib: Library, rows: int, measure: Callable[[Any, Any], Awaitable[list[float]]]) -> list[float]:
    if lib.name != "rotonda":
        return [0] * rows
    sys.path.append(str(Path(__file__).parents[2] / "tests"))
    from support.fleets import cluster

    (lib.folder / "graphs.py").write_text(GRAPHS)
    graphs = {
        name: f"./graphs.py:{name}" for name in ("waiting", "hanging", "counting", "scattering", "stamping")
    }
    (config := lib.folder / "langgraph.json").write_text(json.dumps({"graphs": graphs}))

    async def main(made: Any) -> list[float]:
        async with lib.fleet.Fleet(temporal=made.temporal.address, db=made.db) as client:
            return await measure(made, client)

    with cluster(lib.folder, config=config) as made:
        return asyncio.run(main(made))


async def run(client: Any, graph: str, steps: int = 1) -> None:
    run_id = await client.submit(graph, {"count": 0, "steps": steps}, thread_id=str(uuid4()))
    expect((await client.result(run_id))["count"], steps)


async def seconds(job: Awaitable[object]) -> float:
    began = time.perf_counter()
    await job
    return time.perf_counter() - began


async def seconds_between_runs(client: Any, slots: int, rounds: int) -> float:
    """With a run always waiting for each slot, from the end of a first round that warms the workers up."""
    ends: list[float] = []
    submitted = asyncio.Semaphore(2 * slots)

    async def one() -> None:
        async with submitted:
            await run(client, "waiting")
            ends.append(time.perf_counter())

    await asyncio.gather(*(one() for _ in range(slots * (rounds + 1))))
    return (mean(ends[-slots:]) - mean(ends[:slots])) / (slots * rounds)


@workload(
    Row(f"fleet: time per run that waits {WAIT_SECONDS} s, on 1 worker of {SLOTS} slots", "ms"),
    Row("fleet: the same on 4 workers", "ms"),
    Row("fleet: from killing a worker to the end of its run elsewhere", "s"),
)
def fleet_workers(lib: Library) -> list[float]:
    async def measure(made: Any, client: Any) -> list[float]:
        figures = []
        for workers in (1, 4):
            for worker in [made.worker("--slots", str(SLOTS)) for _ in range(workers - len(made.workers))]:
                worker.ready()
            figures.append(await seconds_between_runs(client, workers * SLOTS, 3 * lib.scale))
        hanging, first = asyncio.create_task(run(client, "hanging")), lib.folder / "first.pid"
        while not (first.exists() and first.read_text()):
            await asyncio.sleep(0.01)
        made.with_pid(int(first.read_text())).stop()
        return [*figures, await seconds(hanging)]

    return on_a_fleet(lib, 3, measure)


@workload(
    Row(f"fleet: a run of {STEPS} steps", "ms"),
    Row("fleet: the same steps as one Temporal activity each", "ms"),
    Row("fleet: a run of 1 step", "ms"),
    Row("fleet: write transactions for a run of 5 steps of 1 kB", "commits"),
    Row("fleet: its write-ahead log", "kB"),
    Row("fleet: its growth of the database", "kB"),
    Row("fleet: its CPU time on the worker", "ms"),
    Row("fleet: connections of a worker that has 100 runs at once", "connections"),
)
def fleet_runs(lib: Library) -> list[float]:
    async def measure(made: Any, client: Any) -> list[float]:
        worker = made.worker(PGAPPNAME="worker").ready()
        long = [await seconds(run(client, "counting", STEPS)) for _ in range(8)]
        plain = await steps_as_activities(made.temporal.address)
        short = [await seconds(run(client, "counting")) for _ in range(7)]
        before, count = counters(made.db, worker.pid), 100 * lib.scale
        for _ in range(count // 10):
            await asyncio.gather(*(run(client, "counting", 5) for _ in range(10)))
        costs = [
            (now - then) / count for then, now in zip(before, counters(made.db, worker.pid), strict=True)
        ]
        await asyncio.gather(*(run(client, "waiting") for _ in range(100)))
        pooled = query(made.db, "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'worker'")
        return [median(long[1:]), plain, median(short), *costs, *pooled]

    return on_a_fleet(lib, 8, measure)


@workload(
    Row(f"fleet: time per Send to a queue, in a fan-out of {SENDS:,}", "ms"),
    Row(f"fleet: the same in a fan-out of {SENDS * 10:,}", "ms"),
)
def fleet_fan_out(lib: Library) -> list[float]:
    async def measure(made: Any, client: Any) -> list[float]:
        for worker in (made.worker(), made.worker("--queue", "gpu", "--slots", str(SLOTS))):
            worker.ready()
        widths = 10, SENDS * lib.scale, SENDS * 10 * lib.scale  # the first warms up
        return [await seconds(run(client, "scattering", width)) / width for width in widths][1:]

    return on_a_fleet(lib, 2, measure)


def counters(url: str, worker: int) -> list[float]:
    import psutil

    written = (
        "SELECT txid_current(), pg_current_wal_insert_lsn() - '0/0', pg_database_size(current_database())"
    )
    cpu = psutil.Process(worker).cpu_times()
    return [*query(url, written), cpu.user + cpu.system]


def query(url: str, statement: str) -> list[float]:
    import psycopg

    with psycopg.connect(url) as connection:
        return [*map(float, connection.execute(statement).fetchall()[0])]


async def steps_as_activities(address: str) -> float:
    from temporalio import activity, workflow
    from temporalio.client import Client
    from temporalio.worker import Worker

    @activity.defn
    async def add(state: dict[str, Any]) -> dict[str, Any]:
        return {"count": state["count"] + 1, "text": "ab" * 500}

    client = await Client.connect(address)
    Steps.run = workflow.run(Steps.run)
    steps = workflow.defn(sandboxed=False)(Steps)

    async def once() -> None:
        expect(await client.execute_workflow("Steps", id=str(uuid4()), task_queue="plain"), STEPS)

    async with Worker(client, task_queue="plain", workflows=[steps], activities=[add]):
        return median([await seconds(once()) for _ in range(4)][1:])


class Steps:
    """Made a workflow only when it is used, so that the other workloads do not need Temporal."""

    async def run(self) -> int:
        from temporalio import workflow

        state = {"count": 0}
        for _ in range(STEPS):
            state = await workflow.execute_activity("add", state, start_to_close_timeout=timedelta(minutes=1))
        return state["count"]


@workload(
    Row(
        f"fleet: longest wait of 5 runs, behind 1,000 queued runs of {WAIT_SECONDS} s on {SLOTS} slots", "ms"
    ),
    beside=(),
)
def fleet_fairness(lib: Library) -> list[float]:
    import psycopg

    async def wait_to_start(client: Any) -> float:
        run_id = await client.submit("stamping", {}, thread_id=str(uuid4()))
        accepted = time.time()
        return float((await client.result(run_id))["text"]) - accepted

    async def measure(made: Any, client: Any) -> list[float]:
        made.worker("--slots", str(SLOTS)).ready()
        await wait_to_start(client)
        with psycopg.connect(made.db, autocommit=True) as database:

            def queued() -> int:
                return database.execute(
                    "SELECT count(*) FROM rotonda_server_runs WHERE attempt = 0"
                ).fetchone()[0]

            while queued() < 1_080:  # some start during the measurement
                await asyncio.gather(
                    *(client.submit("waiting", {}, thread_id=str(uuid4())) for _ in range(10))
                )
            await asyncio.sleep(6 * WAIT_SECONDS)  # until Temporal has queued them all
            waits = [await wait_to_start(client) for _ in range(5)]
            expect(queued() >= 1_000, True)
        return [max(waits)]

    return on_a_fleet(lib, 1, measure)
