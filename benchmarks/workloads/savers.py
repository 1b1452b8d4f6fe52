"""Runs that keep checkpoints. Both libraries commit each step before the next one."""

import sys
import time
from pathlib import Path
from statistics import mean
from typing import Any, TypedDict

from harness import Library, Row, expect, thread, timed, workload
from workloads.engine import loop, per_step

sys.path.append(str(Path(__file__).parents[2] / "tests"))  # for the throwaway servers


class Report(TypedDict, total=False):
    amount: int
    risky: bool
    decision: str
    paid: bool


@workload(Row("a step with `InMemorySaver`", "µs", 15))
def memory_step(lib: Library) -> list[float]:
    steps = 1000 * lib.scale
    return per_step(loop(lib, steps).compile(lib("checkpoint.memory").InMemorySaver()), steps)


@workload(Row("a step on SQLite", "µs", 3))
def sqlite_step(lib: Library) -> list[float]:
    steps = 300 * lib.scale
    with lib.sqlite() as saver:
        return per_step(loop(lib, steps).compile(saver), steps, durability="sync")


@workload(Row("submit, pause and resume on SQLite", "ms", 3))
def approval(lib: Library) -> list[float]:
    types, reports = lib.types, 30 * lib.scale
    builder = lib.graph.StateGraph(Report).add_sequence(
        [
            ("review", lambda report: {"risky": report["amount"] > 5000}),
            ("ask", lambda report: {"decision": types.interrupt({"amount": report["amount"]})}),
            ("pay", lambda report: {"paid": report["decision"] == "approve"}),
        ]
    )
    with lib.sqlite() as saver:
        graph = builder.set_entry_point("review").compile(saver)

        def run(number: int) -> None:
            for config in (thread(f"{number}.{report}") for report in range(reports)):
                expect(len(graph.invoke({"amount": 8000}, config, durability="sync")["__interrupt__"]), 1)
                expect(graph.invoke(types.Command(resume="approve"), config, durability="sync")["paid"], True)

        return [timed(run) / reports]


def chat(lib: Library, saver: Any) -> float:
    """The mean time of a turn. Each message is different text, so none can be stored by reference."""
    from random import Random

    from langchain_core.messages import AIMessage, HumanMessage

    turns, random = 250 * lib.scale, Random(0)
    texts = [random.randbytes(500).hex() for _ in range(2 * turns)]
    builder = lib.graph.StateGraph(lib.graph.MessagesState)
    builder.add_node("reply", lambda state: {"messages": [AIMessage(texts[len(state["messages"])])]})
    graph, times = builder.set_entry_point("reply").compile(saver), []
    for turn in range(turns):
        began = time.perf_counter()
        graph.invoke({"messages": [HumanMessage(texts[2 * turn])]}, thread("chat"), durability="sync")
        times.append(time.perf_counter() - began)
    expect([message.content for message in graph.get_state(thread("chat")).values["messages"]], texts)
    return mean(times)


@workload(
    Row("a turn of a 250-turn chat, 1 kB messages, SQLite", "ms", 8), Row("that chat on disk", "MB", 100)
)
def sqlite_chat(lib: Library) -> list[float]:
    with lib.sqlite() as saver:
        seconds = chat(lib, saver)
    return [seconds, lib.disk_bytes()]


@workload(
    Row("latest state and newest ten snapshots of a 100-step thread, SQLite", "ms"),
    Row("the same, of a 10,000-step thread", "ms"),
)
def recent_history(lib: Library) -> list[float]:
    def read_after(steps: int) -> float:
        with lib.sqlite(f"{steps}.db") as saver:
            graph = loop(lib, steps).compile(saver)
            graph.invoke({"count": 0}, thread(0))

            def read(_: int) -> None:
                expect(graph.get_state(thread(0)).values, {"count": steps})
                newest = graph.get_state_history(thread(0), limit=10)
                expect([snapshot.values["count"] for snapshot in newest], [*range(steps, steps - 10, -1)])

            return timed(read, 31)

    return [read_after(100), read_after(10_000 * lib.scale)]


@workload(
    Row("a step on PostgreSQL", "µs", 3),
    Row("a turn of that chat on PostgreSQL", "ms", 8),
    Row("that chat in PostgreSQL's tables", "MB", 50),
)
def postgres(lib: Library) -> list[float]:
    import psycopg
    from support.servers import postgres_server

    steps = 300 * lib.scale
    savers = lib("checkpoint.postgres").PostgresSaver
    with postgres_server() as server, savers.from_conn_string(server.url) as saver:
        saver.setup()
        turn = chat(lib, saver)
        with psycopg.connect(server.url) as connection:
            [(size,)] = connection.execute(
                "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables"
            )
        return [*per_step(loop(lib, steps).compile(saver), steps, durability="sync"), turn, int(size)]
