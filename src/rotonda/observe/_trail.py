"""What a thread did, step by step."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, filterfalse, islice
from typing import Any, Literal

from rotonda._codec import decode
from rotonda._records import Source, TaskRecord, id_in
from rotonda._secrets import mask
from rotonda.checkpoint._face import Stored
from rotonda.constants import START
from rotonda.observe._attempts import Attempt, Route, Status, attempts_of, routes_in, status_of
from rotonda.observe._calls import Call, Contents, calls_by_task, error_of
from rotonda.observe._history import At, History, id_of
from rotonda.observe._rows import WITH_CALLS, Rows, changed_keys, scheduled


@dataclass(frozen=True, slots=True)
class Pause:
    """A question that a task asked, and what became of it."""

    id: str
    question: Any
    answered: bool
    answer: Any
    answered_by: str | None
    answered_at: float | None
    deadline: float | None
    expired: bool  # its deadline closed it, and there is no answer
    approvers: tuple[str, ...] | None = None


@dataclass(frozen=True, slots=True)
class Visit:
    """One task: a node's turn, a call of a `@task`, or an update that a caller gave."""

    id: str
    node: str
    kind: Literal["node", "task", "input", "update"]
    status: Status
    started_at: float | None  # Unix time
    seconds: float  # that its `tries` took
    attempts: int
    wrote: tuple[str, ...]
    goto: tuple[str, ...]  # what its routers and Commands chose; plain edges are not listed
    escalated: bool  # it left by `escalate_to`, and not by its edges
    error: str | None  # its latest, even if it later succeeded
    frames: tuple[tuple[str, int, str], ...]  # where that was raised: file, line, function; innermost last
    pauses: tuple[Pause, ...]
    usage: Mapping[str, float]
    warnings: tuple[str, ...]
    lost: Mapping[str, int]  # how many items of a list it dropped, by key
    subgraphs: tuple[Trail, ...]
    ended_at: float | None = None  # of its latest execution, as is `started_at`
    calls: tuple[Call, ...] = ()  # of models and tools, in all its executions
    tries: tuple[Attempt, ...] = ()  # those executions, the latest 100
    # `goto` with its labels; for an edit, what the last step's nodes now choose.
    routes: tuple[Route, ...] = ()
    # The ids of the tasks that led to it, if not the whole step before.
    follows: tuple[str, ...] | None = None


@dataclass(frozen=True, slots=True)
class TrailStep:
    """A superstep. One that has not been committed has no `checkpoint_id`."""

    step: int
    checkpoint_id: str | None
    parent_id: str | None
    source: Source
    created_at: float | None  # Unix time
    visits: tuple[Visit, ...]
    changed: tuple[str, ...]
    next: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Trail:
    """Steps, oldest first. If older ones were left out, `before=earlier` gives the next page."""

    thread_id: str
    namespace: str
    steps: tuple[TrailStep, ...]
    earlier: str | None

    @property
    def path(self) -> list[str]:
        """The nodes that finished, in order."""
        return [
            visit.node
            for step in self.steps
            for visit in step.visits
            if visit.kind == "node" and visit.status == "done"
        ]


def trail(
    source: Any,
    thread_id: str,
    at: At = None,
    *,
    namespace: str = "",
    limit: int | None = None,
    before: str | None = None,
    forks: bool = False,
    subgraphs: bool | Literal["whole"] = True,
    reveal: bool = False,
    replies: bool = False,
) -> Trail:
    """The steps that led to a checkpoint, by default the latest. No state is decoded.

    A checkpoint is named by its id, which may be a subgraph's or an old branch's, or by its step's number
    on the latest branch. Finding subgraphs costs one more query, which `subgraphs=False` saves;
    `subgraphs="whole"` does not cut them at the limit.

    Args:
        limit: at most this many checkpoints, the newest; and as many of each subgraph's, unless `subgraphs="whole"`.
        before: the `earlier` of the page before.
        forks: every branch, in order of time. `parent_id` makes a tree of them.
        replies: give each call its reply and any kept request. This decodes the state around the steps with calls.
    """
    if limit is not None and limit < 1:
        raise ValueError(f"limit must be 1 or more, got {limit!r}.")
    if at is not None and (before is not None or forks):
        raise ValueError("at= names the end of one branch, so it goes with neither before= nor forks=.")
    history = History(source, thread_id, reveal)
    rows, first = history.find(before or at, namespace)
    tracer = _Tracer(history, limit, subgraphs, replies)
    if forks:
        return tracer.follow(rows, rows.newest_first(before), first if before else None)
    if before:
        return tracer.follow(rows, islice(rows.lineage(first), 1, None), first)
    return tracer.follow(rows, rows.lineage(first), None)


@dataclass
class _Tracer:
    history: History
    limit: int | None
    subgraphs: bool | Literal["whole"]
    replies: bool
    # A budget asks inside a subgraph, and its answer is stored with the task around that.
    answered: Mapping[str, Pause] = field(default_factory=dict)

    def follow(self, rows: Rows, walk: Iterator[Stored], child: Stored | None) -> Trail:
        steps: list[TrailStep] = []
        earlier = None
        for count, stored in enumerate(walk):
            if child and count == self.limit:
                earlier = child.row.id
                break
            child = child if child and child.row.parent_id == stored.row.id else None
            if unfinished := self._unfinished(rows, stored, child):
                steps.append(unfinished)
            steps.append(self._committed(rows, stored))
            child = stored
        return Trail(self.history.thread_id, rows.namespace, tuple(reversed(steps)), earlier)

    def _committed(self, rows: Rows, stored: Stored) -> TrailStep:
        row, parent = stored.row, rows.get(stored.row.parent_id)
        return TrailStep(
            stored.number,
            row.id,
            row.parent_id,
            row.source,  # type: ignore[arg-type]
            stored.created,
            self._visits(rows, parent or stored, stored, rows.ran(stored, WITH_CALLS)),
            changed_keys(stored, parent),
            tuple(node for _, node in scheduled(stored)),
        )

    def _unfinished(self, rows: Rows, stored: Stored, child: Stored | None) -> TrailStep | None:
        """The step that waits at a branch's end, or one that was dropped for new input or an update."""
        if child and child.row.source == "loop":
            return None
        records = rows.started_from(stored, WITH_CALLS)
        if child:  # the tasks that it goes on with are shown there
            carried = {*child.marks.get("task_ids", {}).values()}
            roots = {record.slot for record in records if id_of(stored, record) in carried}
            records = [r for r in records if (r.call.root if r.call else r.slot) not in roots]
        if child and (child.row.source == "update" or child.ran):  # it took over those that finished
            records = [r for r in records if not r.done or r.pauses or r.error or _is_call(r)]
            for record in records:
                record.done = record.done and _is_call(record)
        elif child is None and stored.schedule[0] and not rows.is_closed(stored):
            known = {record.slot: record for record in records}
            waiting = [known.pop(slot, TaskRecord(slot, node)) for slot, node in scheduled(stored)]
            records = [*waiting, *known.values()]
        if all(map(_is_call, records)):
            return None
        visits = self._visits(rows, stored, None, records)
        return TrailStep(stored.number + 1, None, stored.row.id, "loop", None, visits, (), ())

    def _visits(
        self, rows: Rows, start: Stored, end: Stored | None, records: Sequence[TaskRecord]
    ) -> tuple[Visit, ...]:
        secret, visits = self.history.secret(end or start), []
        made: Mapping[str, Sequence[Call]] = {}
        if any(map(_is_call, records)):
            before = rows.load(start) if self.replies else None
            contents = before and Contents(before, rows.load(end) if end else None, secret)
            made = calls_by_task(records, contents or None, bool(secret))
        for record in filterfalse(_is_call, records):
            calls = self.history.calls(rows.namespace, start, end, record) if self.subgraphs else ()
            pauses = (
                tuple(map(self._with_answer, pauses_of(record, secret)))
                if record.pauses and not record.call
                else ()
            )
            answered = {pause.id: pause for pause in pauses if pause.answered}
            tracer = replace(self, answered={**self.answered, **answered}) if answered else self
            if self.subgraphs == "whole" and self.limit:
                tracer = replace(tracer, limit=None)
            inner = tuple(tracer.follow(call.rows, call.lineage(), None) for call in calls)
            visits.append(_visit(record, start, inner, pauses, made.get(record.slot, ()), bool(secret)))
        return tuple(visits)

    def _with_answer(self, pause: Pause) -> Pause:
        outer = None if pause.answered else self.answered.get(pause.id)
        return replace(outer, question=pause.question) if outer else pause


def _is_call(record: TaskRecord) -> bool:
    return record.kind in ("model", "tool")


def _visit(
    record: TaskRecord,
    start: Stored,
    subgraphs: tuple[Trail, ...],
    pauses: tuple[Pause, ...],
    calls: Sequence[Call],
    has_secrets: bool,
) -> Visit:
    notes, status, tries = record.notes or {}, status_of(record), attempts_of(record, has_secrets)
    follows = notes.get("follows", ())
    if "ahead" in notes:
        follows = [id_in(start.row.id, start.marks, slot) for slot in notes["ahead"]["after"] if slot]
    return Visit(
        id_of(start, record),
        record.node,
        kind_of(record),
        status,
        record.started or None,
        sum(each.seconds for each in tries) if tries else record.seconds,
        record.attempts,
        tuple(dict.fromkeys(key for key, _ in record.writes or ())),
        tuple(to if isinstance(to, str) else to.node for to in record.goto),
        bool(notes.get("escalated")),
        error_of(record, has_secrets),
        tuple((file, line, name) for file, line, name in notes.get("frames", ())) if record.error else (),
        pauses,
        notes.get("usage", {}),
        tuple(notes.get("warnings", ())),
        notes.get("lost", {}),
        subgraphs,
        record.started + record.seconds if record.started and status != "scheduled" else None,
        tuple(calls),
        tries,
        routes_in(record),
        tuple(follows) or None,
    )


def kind_of(record: TaskRecord) -> Literal["node", "task", "input", "update"]:
    if record.kind in ("update", "command"):
        return "update"
    return "input" if record.node == START else "node" if record.kind == "node" else "task"


def pauses_of(record: TaskRecord, secret: frozenset[str]) -> Iterator[Pause]:
    """Format 1 kept only a task's latest questions, so there an earlier one has its answer and no text."""
    texts = (record.notes or {}).get("questions", {})
    answers, signed = record.answers or {}, (record.notes or {}).get("answers", {})
    questions = {pause.id: pause for pause in record.pauses}
    earlier = (name for name in answers if name not in questions and name)
    for name in chain(earlier, questions):
        pause, signature = questions.get(name), signed.get(name, {})
        expired = bool(signature.get("expired"))
        yield Pause(
            name,
            mask(
                pause.value if pause else decode(texts[name], lenient=True) if name in texts else None, secret
            ),
            name in answers and not expired,
            mask(answers.get(name), secret),
            signature.get("by"),
            signature.get("at"),
            pause.deadline if pause else None,
            expired,
            pause.approvers if pause else None,
        )
