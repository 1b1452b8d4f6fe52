"""The eager schedule. LangGraph runs the same graphs in steps, and plain Python takes their longest path."""

import asyncio
import math
import operator
from collections.abc import Callable, Sequence
from contextlib import closing
from random import Random
from typing import Annotated, Any, TypedDict

from harness import Library, Row, Setup, Size, expect, thread, workload

Waits = Sequence[Sequence[float]]


class Tally(TypedDict, total=False):
    done: Annotated[int, operator.add]


def waits(lines: int, stages: int) -> Waits:
    """Like a model's: most are near a quarter of a second, and a few take several times that."""
    random = Random(0)
    return [[0.25 * random.lognormvariate(0, 0.6) for _ in range(stages)] for _ in range(lines)]


def waiting(seconds: float) -> Callable[[Any], Any]:
    async def node(state: Any) -> Tally:
        await asyncio.sleep(seconds)
        return {"done": 1}

    return node


def branches(lib: Library, lines: Waits) -> Any:
    builder, ends = lib.graph.StateGraph(Tally), []
    for line, stages in enumerate(lines):
        builder.add_sequence([(f"{line}.{stage}", waiting(seconds)) for stage, seconds in enumerate(stages)])
        builder.set_entry_point(f"{line}.0")
        ends.append(f"{line}.{len(stages) - 1}")
    return builder.add_node("join", lambda _: None).add_edge(ends, "join")


def stages(lib: Library, items: Waits) -> Any:
    """Each worker sends its item on to the next."""
    builder, send, count = lib.graph.StateGraph(Tally), lib.types.Send, len(items[0])

    def worker(stage: int) -> Callable[[int], Any]:
        async def node(item: int) -> Any:
            await asyncio.sleep(items[item][stage])
            onward = [send(str(stage + 1), item)] if stage + 1 < count else []
            return lib.types.Command(update={"done": 1}, goto=onward)

        return node

    for stage in range(count):
        builder.add_node(str(stage), worker(stage), destinations=(str(stage + 1),) * (stage + 1 < count))
    return builder.set_conditional_entry_point(
        lambda _: [send("0", item) for item in range(len(items))], ["0"]
    )


def runs(lib: Library, builder: Any, tasks: int, schedule: str = "eager") -> Setup:
    with closing(asyncio.new_event_loop()) as loop:
        opened = lib("checkpoint.sqlite.aio").AsyncSqliteSaver.from_conn_string(str(lib.database))
        saver = loop.run_until_complete(opened.__aenter__())
        graph = builder.compile(saver, **({"schedule": schedule} if lib.name == "rotonda" else {}))

        async def run(number: int) -> None:
            expect(await graph.ainvoke({}, thread(number), durability="sync"), {"done": tasks})

        yield lambda number: loop.run_until_complete(run(number))
        loop.run_until_complete(opened.__aexit__(None, None, None))
    return None


@workload(Row("four branches of five uneven waits, SQLite", "ms"), beside=("langgraph", "python"))
def four_branches(lib: Library) -> Setup:
    yield from runs(lib, branches(lib, waits(4, 5)), 20)


@workload(Row("100 items through three stages of uneven waits, SQLite", "ms"), beside=("langgraph", "python"))
def pipeline(lib: Library) -> Setup:
    yield from runs(lib, stages(lib, waits(100, 3)), 300)


@workload(
    Row("a task of a pipeline with no waits, SQLite", "µs", per_item=True),
    size=Size(1000, "tasks"),
    beside=("steps",),
)
def pipeline_task(lib: Library, schedule: str = "eager") -> Setup:
    items = math.ceil(lib.size / 4)
    yield from runs(lib, stages(lib, [[0] * 4] * items), 4 * items, schedule)


@workload(
    Row("a task of four long branches with no waits, SQLite", "µs", per_item=True),
    size=Size(1000, "tasks"),
    beside=("steps",),
)
def branch_task(lib: Library, schedule: str = "eager") -> Setup:
    length = math.ceil(lib.size / 4)
    yield from runs(lib, branches(lib, [[0] * length] * 4), 4 * length, schedule)
