"""What a replayed step gets in place of its calls: their recorded results. A call that has none is not made."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NoReturn, Protocol, TypeVar

from rotonda._base.likeness import Likeness, Settled, likeness
from rotonda._records import Amounts, Kind, Saved, TaskRecord
from rotonda.constants import START
from rotonda.engine.drivers import Job
from rotonda.engine.observer import Observer
from rotonda.engine.opening import unknown_to
from rotonda.engine.standing import stand_at
from rotonda.types import Send

if TYPE_CHECKING:
    from rotonda.engine.requests import Prompt
    from rotonda.engine.run import Run
    from rotonda.engine.task import Task

T = TypeVar("T")


class Cut(BaseException):
    """Ends a replayed task. It is no `Exception`, so that neither the node nor a client tries again."""


@dataclass(eq=False)
class Unrecorded(Cut):
    """A call that today's code makes, and the record does not have."""

    node: str
    what: str
    prompt: Prompt | None = None
    instead: TaskRecord | None = None  # the recorded call that was left over


class NoResult(Cut):
    """The call was made then too, but what came of it is not stored. So the task cannot be judged."""


class Live(Protocol):
    """Where the changed model requests of a live replay go."""

    def earlier(self, key: str) -> TaskRecord | None:
        """The reply that a replay before this one got."""

    def admit(self, prompt: Prompt, instead: Sequence[TaskRecord]) -> bool:
        """Whether to send it. `instead` are the task's recorded model calls that it has not made."""

    def spend(self, model: str | None, usage: Amounts) -> None: ...

    def keep(self, key: str, record: TaskRecord) -> None: ...


class Script(Observer):
    """The calls of one recorded step. Each is given to one call at most, and by what it is, never by position."""

    def __init__(
        self,
        records: Iterable[TaskRecord],
        subgraphs: Callable[[str], list[tuple[Saved, Saved]]],
        stand_in_store: Callable[[Any], Any],
        live: Live | None,
    ) -> None:
        """`subgraphs` gives the first and last checkpoint of each graph that the task in a slot called."""
        self.taken: list[TaskRecord] = []  # recorded calls that were made again
        self.fresh: list[TaskRecord] = []  # model calls that were answered live, now or in an earlier replay
        self.saved_seconds = 0.0  # what those of an earlier replay took
        self.cuts: dict[str, Cut] = {}  # by slot; each stands, whatever catches it
        self._read_subgraphs, self._stand_in_store, self._live = subgraphs, stand_in_store, live
        self._subgraphs: dict[str, list[tuple[Saved, Saved]]] = {}
        self._keys: dict[str, str] = {}
        self._asked = Counter[str]()
        self._lock = threading.RLock()
        self._left: dict[str, dict[str, TaskRecord]] = {}
        self._alike: dict[tuple[str, str], list[TaskRecord]] = {}
        for record in sorted(records, key=lambda record: (not record.done, record.call and record.call.rank)):
            if (call := record.call) and record.kind != "graph":
                self._left.setdefault(call.root, {})[record.slot] = record
                for digest in (call.exact, f"~{call.loose or call.exact}"):
                    self._alike.setdefault((call.root, digest), []).append(record)

    def cut(self, task: Task, reason: Cut) -> NoReturn:
        raise self.cuts.setdefault(_root(task), reason)

    def refuse(self, task: Task, what: str) -> NoReturn:
        self.cut(task, Unrecorded(task.around()[-1].name, what))

    def match(self, task: Task, kind: Kind, callee: str, like: Likeness, caller: str) -> TaskRecord | None:
        """The record of a call. A model or a graph that has none is decided on later."""
        root = _root(task)
        if root in self.cuts:
            raise self.cuts[root]
        with self._lock:
            left = self._left.get(root, {})
            alike = (
                each
                for digest in (like.exact, f"~{like.loose}")
                for each in self._alike.get((root, digest), ())
            )
            candidates = (each for each in alike if each.slot in left)
            found = next(candidates, None)
            if found and found.call and found.call.caller != caller:
                own = (each for each in candidates if each.call and each.call.caller == caller)
                found = next(own, found)
            if found:
                self.taken.append(left.pop(found.slot))
        if found is None and kind in ("task", "tool"):
            other = " with other arguments" * any(each.node == callee for each in [*left.values()])
            self.refuse(task, f"calls the {kind} {callee!r}{other}")
        if found and kind == "tool" and not found.done and found.error is not None:
            raise found.error
        if found and found.writes is None and found.error is None and (found.done or kind != "model"):
            self.cut(task, NoResult())
        return found

    # Models

    def for_model(self, task: Task, record: TaskRecord) -> TaskRecord:
        """For a request that has no record: the reply that an earlier live replay got, if any."""
        assert record.call is not None
        with self._lock:
            self._asked[name := f"{task.around()[-1].id} {record.call.loose}"] += 1
            key = self._keys[record.slot] = f"{name} {self._asked[name]}"
        if self._live and (earlier := self._live.earlier(key)):
            with self._lock:
                self.fresh.append(earlier)
                self.saved_seconds += earlier.seconds
            return replace(earlier, slot=record.slot, node=record.node, kind="model", call=record.call)
        return record

    def admit(self, task: Task, prompt: Prompt) -> None:
        """Returns if the request may be sent."""
        left = self._models_left(_root(task))
        try:
            if self._live and self._live.admit(prompt, left):
                return
        except Cut as reason:
            self.cut(task, reason)
        what = f"asks the model {prompt.model!r}" + " something else" * bool(left)
        self.cut(task, Unrecorded(task.around()[-1].name, what, prompt, left[0] if left else None))

    def answered(self, record: TaskRecord) -> None:
        self.fresh.append(record)
        if self._live and record.slot in self._keys:
            self._live.keep(self._keys[record.slot], record)

    def _models_left(self, root: str) -> list[TaskRecord]:
        left = [each for each in [*self._left.get(root, {}).values()] if each.kind == "model" and each.done]
        return sorted(left, key=lambda record: record.started)

    # Subgraphs

    def stands_in(self, run: Run, input: Any) -> bool:
        """Put a subgraph at its recorded end. One that stores no steps is a part of its caller, and does run."""
        assert run.parent and run.nesting
        if run.graph.checkpointer is False:
            run.is_visit, run.settings.store = True, self._stand_in_store(run.settings.store)
            run.settings.cache = None
            return False
        root = _root(run.parent)
        with self._lock:
            if root not in self._subgraphs:
                self._subgraphs[root] = self._read_subgraphs(root)
            calls = self._subgraphs[root]
            alike = [call for call in calls if _is_input_of(run, input, call[0])]
            found = next((call for call in alike if not call[1].step.next), None)
            calls[:] = [call for call in calls if call is not found]
        if found is None:
            if alike or any(first.step.source != "input" for first, _ in calls):
                self.cut(run.parent, NoResult())
            self.refuse(run.parent, "calls a subgraph" + " with another input" * bool(calls))
        stand_at(run, found[1])
        run.shown = run.at.values
        for observer in run.observers:
            observer.repeated(run)
        return True

    # As an observer

    def nested(self, run: Run) -> Observer:
        return self

    def around_attempt(self, task: Task, job: Job[T]) -> Job[T]:
        task.node = replace(task.node, retry=())
        if task.parent:  # a `@task` that has a result never gets here
            raise task.error or NoResult()
        return job

    def used(self, task: Task, model: str | None, provider: str | None, usage: Mapping[str, float]) -> None:
        if self._live:
            self._live.spend(model, usage)


def _root(task: Task) -> str:
    return task.around()[-1].slot


def _is_input_of(run: Run, input: Any, first: Saved) -> bool:
    assert run.nesting is not None
    plan, sent = run.plan, next(iter(first.step.next), None)
    if not (isinstance(sent, Send) and sent.node == plan.entry):
        return False
    then = sent.arg
    if plan.entry == START:
        input = unknown_to(
            run, plan.keys.restore(first.step.values), run.nesting.shared, plan.parse_input(input)[0]
        )
        unstored = plan.keys.untracked | run.nesting.untracked
        input, then = ({key: value for key, value in side if key not in unstored} for side in (input, then))
    settled = Settled(run.parent and run.parent.values)
    return likeness(input, settled).loose == likeness(then, settled).loose
