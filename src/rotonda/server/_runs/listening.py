"""What listens to an attempt's stream beside its own modes: the thread protocol, and the stop button."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from rotonda.errors import GraphDrained
from rotonda.server._data.schema import ACTIVE, Run, answers, runs
from rotonda.server._data.table import Where
from rotonda.server._runs import cut_off_text, thread_events
from rotonda.server._runs.graphs import Graph
from rotonda.server._runs.services import Services, log
from rotonda.server._runs.stream_modes import Emit, Translator


async def seq_after_earlier_runs(services: Services, run: Run, before: float) -> int:
    earlier = Where(thread_id=run.thread_id).add(f"NOT {ACTIVE} AND updated_at < ?", before)
    ended = await services.read(runs.select, earlier, "updated_at DESC", 1)
    return thread_events.seq_after_end(ended[0].updated_at) if ended else 0


@asynccontextmanager
async def for_the_protocol(
    services: Services, run: Run, translator: Translator, emit: Emit
) -> AsyncIterator[None]:
    after = await seq_after_earlier_runs(services, run, before=2.0**53)  # whatever other machines' clocks say
    claims = await services.read(answers.select, Where(thread_id=run.thread_id, run_id=run.run_id))
    events = thread_events.ThreadEvents(emit, run.run_id, after)
    events.begin(run.graph_id, [claim.interrupt_id for claim in claims])
    translator.listeners.append(events)
    status = "interrupted"
    try:
        yield
    except Exception as error:
        status = "interrupted" if isinstance(error, GraphDrained) else "failed"
        raise
    finally:
        events.end(status)


@asynccontextmanager
async def for_the_stop_button(
    services: Services, run: Run, translator: Translator, graph: Graph, config: dict[str, Any]
) -> AsyncIterator[None]:
    text = cut_off_text.CutOffText(graph)
    translator.listeners.append(text)
    try:
        yield
    except asyncio.CancelledError:
        head = {"configurable": {"thread_id": run.thread_id}, "metadata": config["metadata"]}
        try:
            # A stop of the server cancels too, and then the model is asked again.
            stopped = Where(run_id=run.run_id, attempt=run.attempt, cancel="interrupt")
            if await services.read(runs.count, stopped) and await text.keep(head):
                translator.take((), "values", (await graph.aget_state(head)).values)
        except Exception:
            log.exception("The text that run %s was streaming could not be kept.", run.run_id)
        raise
