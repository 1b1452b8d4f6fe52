"""What recording an agent's calls costs, and replaying a month of threads. No peer does either."""

import statistics
import sys
import time
import tracemalloc
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

from harness import Library, Row, expect, thread, workload
from workloads.agents import converses, model_and_tool

sys.path.append(str(Path(__file__).parents[2] / "examples"))

REPORTS, CALLS, ROUNDS = 1000, 50, 15


def cpu_seconds(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def peak_bytes(work: Callable[[], object]) -> int:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@workload(
    Row(f"replaying the reviewer of {REPORTS:,} expense reports, CPU time", "ms"),
    Row("reading their histories, CPU time", "ms"),
    Row("most memory in use while replaying a tenth of them", "kB"),
    Row("and while replaying all", "kB"),
    beside=(),
)
def replay_reports(lib: Library) -> list[float]:
    from expense_approval.desk import Desk
    from expense_approval.made_up import fill
    from expense_approval.reviewers import RuleReviewer

    count = REPORTS * lib.scale
    with lib.sqlite() as saver:
        deque(fill(desk := Desk(saver, lib.database, RuleReviewer()), count), maxlen=0)
        graph = desk.graph

        def replay(limit: int | None = None) -> None:
            # The listing, which holds a page of up to 1,024 threads, is left out where memory is measured.
            ids = limit and (f"M-{number:04}" for number in range(1, limit + 1))
            report = lib.observe.replay_threads(graph, ids, run=["review"])
            expect((report.same, report.ran), (limit or count,) * 2)

        def read() -> None:
            for each in saver.threads():
                deque(graph.get_state_history(thread(each.thread_id)), maxlen=0)

        times = [
            min(pair)
            for pair in zip(*([cpu_seconds(replay), cpu_seconds(read)] for _ in range(2)), strict=True)
        ]
        return [*times, peak_bytes(lambda: replay(count // 10)), peak_bytes(lambda: replay(count))]


@contextmanager
def langchain_as_it_came() -> Iterator[None]:
    from langchain_core.language_models import BaseChatModel

    with ExitStack() as stack:
        for name in ("generate", "agenerate", "stream", "astream"):
            stack.enter_context(
                mock.patch.object(BaseChatModel, name, getattr(BaseChatModel, name).__wrapped__)
            )
        yield


@workload(
    Row(f"`create_agent`, {CALLS} tool calls, SQLite, CPU time", "ms"),
    Row("with its model's replies not recorded", "ms"),
    Row("that agent on disk, for each thread", "kB"),
    Row("with its model's replies not recorded", "kB"),
    beside=(),
)
def recording(lib: Library) -> list[float]:
    lib.compat.install()
    from langchain.agents import create_agent

    model, tool = model_and_tool(CALLS)
    files = [lib.folder / name for name in ("recorded.db", "plain.db")]
    times: list[Any] = []
    with lib.checkpoint.open_saver(files[0]) as one, lib.checkpoint.open_saver(files[1]) as other:
        recorded, plain = (
            converses(create_agent(model, [tool], checkpointer=each), CALLS) for each in (one, other)
        )
        for number in range(ROUNDS):
            with_records = cpu_seconds(lambda number=number: recorded(number))
            with langchain_as_it_came():
                times.append((with_records, cpu_seconds(lambda number=number: plain(number))))
    medians = map(statistics.median, zip(*times, strict=True))
    return [*medians, *(file.stat().st_size / ROUNDS for file in files)]
