"""One LangGraph thread, with its subgraphs, as one commit."""

from __future__ import annotations

from collections import defaultdict
from functools import lru_cache

from rotonda._blobs import Blobs, CannotCarry
from rotonda._codec import encode
from rotonda._records import Status, Step, ThreadChange
from rotonda.channels import DeltaChannel
from rotonda.checkpoint._face import LINK, Frames, StepWriter, changed_fields, encode_pending, task_label
from rotonda.checkpoint.backend import CheckpointRow, Commit, PieceRow, TaskRow, ThreadRow
from rotonda.constants import START
from rotonda.engine.answers import waiting
from rotonda.engine.plan import Plan, Program
from rotonda.engine.subgraphs import without_ids
from rotonda.importer._channels import nodes_in
from rotonda.importer._source import Checkpoint, Source
from rotonda.importer._steps import Call, Read, Steps
from rotonda.importer._tasks import Inside, Tasks
from rotonda.store.base import Item, SearchItem

_STORE_ITEMS = {f"langgraph.store.base:{kind.__name__}": kind for kind in (Item, SearchItem)}


class SourceThread:
    """What the namespaces of a thread need to know of each other."""

    note: str | None = None

    def __init__(
        self, source: Source, thread_id: str, key: bytes | None, graph: Program | None, is_chosen: bool
    ) -> None:
        """A thread that `is_chosen` was named by the caller, who thereby says that `graph` is its graph."""
        if type(thread_id) is not str:
            raise ValueError("its id is not text")
        self._source = source
        self._blobs = Blobs(key, _STORE_ITEMS)
        self._extent = source.extent(thread_id)
        self.id = thread_id
        self.outline = source.outline(thread_id)
        if "" not in self.outline:
            raise CannotCarry(
                "LangGraph has no checkpoint of it outside subgraphs."
                if self.outline
                else "It is not in the source."
            )
        self.ids = {checkpoint for ids in self.outline.values() for checkpoint in ids}
        self.inside = Inside()
        self.calls: dict[str, list[Call]] = defaultdict(list)  # by the checkpoint that they started from
        self._graph = graph
        self._is_chosen = is_chosen
        self._is_its_graph = lru_cache(maxsize=1)(self._has_its_nodes)
        self._outer = lru_cache(maxsize=1)(self._read_outer)

    def load(self, namespace: str, checkpoint_id: str) -> Checkpoint:
        return self._source.checkpoint(self._blobs, self.id, namespace, checkpoint_id)

    def as_commit(self, frames: Frames) -> Commit:
        """Its token is left for the writer to fill in."""
        rows = _Rows(frames)
        created = None
        # Inner namespaces first: a task's id and pauses may be known only from its subgraph.
        for namespace in sorted(self.outline, key=lambda name: (not name, -name.count("|"))):
            last = None
            for last in Steps(self, namespace):
                rows.add(namespace, *last)
                created = min(created or last[0].created, last[0].created)
                if namespace:
                    self.inside.asked.update(last[1].questions.values(), last[1].answered)
                    self.inside.answered.update(last[1].answered)
            if namespace:
                self._note_calls(namespace)
        if last is None:
            raise CannotCarry("LangGraph has only a placeholder of it, and no checkpoint.")
        if self._source.extent(self.id) != self._extent:
            raise CannotCarry("LangGraph wrote to it during the import. Stop its runs, and import again.")
        head, tasks = last
        pauses = [*waiting(tasks.records.values()).values()]
        change = ThreadChange(_status(tasks), pauses, metadata=head.metadata)
        fields = changed_fields(change, ThreadRow(self.id, 0.0, 0.0), frames, head.created)
        fields.update(head=head.id, created_at=created, updated_at=head.created)
        return Commit(self.id, 0, fields, rows.checkpoints, rows.pieces, rows.tasks())

    def _note_calls(self, namespace: str) -> None:
        first = self.load(namespace, self.outline[namespace][0])
        if around := _around(first):
            given = encode(first.body.channel_values.get(START))
            for segment in namespace.removeprefix(around[0]).split("|"):
                node, has_id, task_id = segment.partition(":")
                if has_id:
                    self.calls[around[1]].append(Call(node, task_id, given))

    def caller_of(self, namespace: str, checkpoint: Checkpoint) -> str | None:
        """For a subgraph that keeps its state across calls, the id of the task that this checkpoint is of."""
        around = _around(checkpoint)
        if not around or around[1] not in self.ids or ":" in namespace:
            return None
        node, outer = without_ids(namespace).rpartition("|")[2], self._outer(*around)
        return next((outer.task_id(slot) for slot, name in outer.tasks.nodes.items() if name == node), None)

    def _read_outer(self, namespace: str, checkpoint_id: str) -> Read:
        return Steps(self, namespace).read(self.load(namespace, checkpoint_id))

    def plan_at(self, namespace: str) -> Plan | None:
        """None if no graph was given, or it seems to be that of other threads."""
        graph = self._graph
        for node in without_ids(namespace).split("|") if namespace else ():
            graph = graph and graph._subgraph(node)
        return graph.plan if graph and (self._is_chosen or self._is_its_graph()) else None

    def plan_with(self, key: str, namespace: str) -> Plan:
        plan = self.plan_at(namespace)
        if plan and isinstance(plan.keys.channels.get(key), DeltaChannel):
            return plan
        remedy = "Give its graph (--graph)."
        if plan:
            remedy = "The graph that was given has no such DeltaChannel."
        elif self._graph:
            remedy = "The graph that was given lacks nodes of this thread. To use it anyway, name the thread."
        raise CannotCarry(
            f"Its key {key!r} is a DeltaChannel, whose value only its reducer can give. {remedy}"
        )

    def _has_its_nodes(self) -> bool:
        ran = nodes_in(self.load("", self.outline[""][-1]).body)
        return self._graph is not None and ran.issubset(self._graph.plan.nodes)


def _around(checkpoint: Checkpoint) -> tuple[str, str] | None:
    """The namespace and checkpoint that a subgraph was called from."""
    parents = checkpoint.metadata.parents.items()
    return max(parents, key=lambda parent: (bool(parent[0]), parent[0].count("|")), default=None)


def _status(tasks: Tasks) -> Status:
    """A run that was killed looks like one at a breakpoint, so it too waits to be resumed."""
    if not tasks.nodes:
        return "done"
    records = [record for slot, record in tasks.records.items() if slot in tasks.nodes]
    has_failed = any(record.error and not record.done and not record.waiting for record in records)
    return "failed" if has_failed else "interrupted"


class _Rows:
    """Encodes steps as they come, so that only the last one's values are in memory."""

    def __init__(self, frames: Frames) -> None:
        self._frames = frames
        self._writer: StepWriter
        self._last: tuple[str, Step, Tasks] | None = None
        self._pending: dict[tuple[str, str], list[TaskRow]] = {}
        self.checkpoints: list[CheckpointRow] = []
        self.pieces: list[PieceRow] = []

    def add(self, namespace: str, step: Step, tasks: Tasks) -> None:
        if self._last is None or self._last[0] != namespace:
            self._writer = StepWriter(self._frames, namespace)
        parent = step.parent_id if step.source == "loop" else None
        if self._last is None or self._last[1].id != parent:  # else its tasks are in this step's row
            self._keep_last_tasks()
            if parent:
                self._pending.pop((namespace, parent), None)
                self._pending[namespace, LINK + step.id] = [TaskRow(namespace, parent + LINK, step.id, b"")]
        row, pieces, _ = self._writer.write(step)
        self.checkpoints.append(row)
        self.pieces += pieces
        self._last = namespace, step, tasks

    def tasks(self) -> list[TaskRow]:
        self._keep_last_tasks()
        return [row for rows in self._pending.values() for row in rows]

    def _keep_last_tasks(self) -> None:
        if self._last:
            namespace, step, tasks = self._last
            self._pending[namespace, step.id] = [
                TaskRow(
                    namespace,
                    step.id,
                    slot,
                    self._frames.close(encode_pending(record), task_label(namespace, step.id, slot)),
                )
                for slot, record in tasks.records.items()
            ]
