"""Reading a thread's state: through its graph, or from the checkpoints alone if that is not served."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

from rotonda._base import clock
from rotonda._records import Saved
from rotonda.engine import payloads
from rotonda.server._data.threads import ThreadView
from rotonda.server._runs.services import Services
from rotonda.server._runs.views import config_of
from rotonda.types import PregelTask, StateSnapshot


def graph_id_of(thread: ThreadView) -> str:
    return thread.graph or str(thread.metadata.get("graph_id", ""))


def learn_secret_keys(services: Services, thread_id: str, graph_id: str | None) -> None:
    """Checkpoints name their secret keys, so these are masked even without the graph's code."""
    if not services.graphs.knows_secrets_of(graph_id):
        next(StoredGraph(services).get_state_history(config_of(thread_id), limit=1), None)


@asynccontextmanager
async def reader_of(services: Services, thread: ThreadView) -> AsyncIterator[Any]:
    """Something with `get_state` and `get_state_history`."""
    if (graph_id := graph_id_of(thread)) in services.graphs:
        async with services.graphs.open(graph_id, config_of(thread.thread_id)) as graph:
            yield graph
    else:
        yield StoredGraph(services)


async def state_of(
    services: Services,
    thread: ThreadView,
    checkpoint: Mapping[str, Any] | None = None,
    subgraphs: bool = False,
) -> StateSnapshot:
    config = config_of(thread.thread_id, checkpoint)
    async with reader_of(services, thread) as graph:
        state: StateSnapshot = await services.call(lambda: graph.get_state(config, subgraphs=subgraphs))
    return state


class StoredGraph:
    """Stands in for a graph whose code is not here. Values of unknown classes come as labelled data."""

    def __init__(self, services: Services) -> None:
        self._ledger = services.ledger
        self._graphs = services.graphs

    def get_state(self, config: dict[str, Any], *, subgraphs: bool = False) -> StateSnapshot:
        empty = StateSnapshot({}, (), config, None, None, None, (), ())
        return next(self.get_state_history(config, limit=1), empty)

    def get_state_history(
        self, config: dict[str, Any], *, filter: Any = None, before: Any = None, limit: int | None = None
    ) -> Iterator[StateSnapshot]:
        place = config["configurable"]
        thread_id, namespace = place["thread_id"], place.get("checkpoint_ns", "")
        found = self._ledger.read(
            thread_id,
            namespace,
            checkpoint_id=place.get("checkpoint_id"),
            before=before and before["configurable"].get("checkpoint_id"),
            limit=limit,
            filter=filter,
            lenient=True,
        )
        for saved in found:
            self._graphs.add_secret_keys(saved.step.marks.get("secret", ()))
            yield _snapshot(thread_id, namespace, saved)


def _snapshot(thread_id: str, namespace: str, saved: Saved) -> StateSnapshot:
    step = saved.step
    tasks = tuple(
        PregelTask(
            step.task_id(slot),
            record.node,
            (slot,),
            record.error and repr(record.error),
            tuple(record.pauses if saved.closed else record.waiting),
            result=payloads.by_key(record.writes or ()) if record.done else None,
        )
        for slot, record in saved.tasks.items()
        if "|" not in slot and not slot.startswith(":")
    )
    return StateSnapshot(
        dict(step.values),
        tuple(each if isinstance(each, str) else each.node for each in step.next),
        payloads.address(thread_id, namespace, step, step.id),
        dict(payloads.metadata(step)),
        clock.iso(step.created),
        payloads.address(thread_id, namespace, step, step.parent_id) if step.parent_id else None,
        tasks,
        tuple(pause for task in tasks for pause in task.interrupts),
    )
