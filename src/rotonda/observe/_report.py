"""A replay of many threads, summed up in memory that does not grow with their number."""

from __future__ import annotations

import json
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from typing_extensions import Unpack

from rotonda.engine.subgraphs import without_ids
from rotonda.errors import (
    BudgetExceededError,
    CorruptCheckpointError,
    NotInHistoryError,
    UnloadableValueError,
)
from rotonda.graph._face import is_unnamed
from rotonda.observe._if_eager import IfEager
from rotonda.observe._json import TYPE, to_json
from rotonda.observe._replay import Options, Replayer
from rotonda.observe._results import Divergence, Effort, Kind, Replay
from rotonda.usage import Usage

_MOST_CHOICES = 8  # a part of the answers that has more values is free text


@dataclass(frozen=True, slots=True)
class Difference:
    """The threads that first differ at the same node, in the same way."""

    node: str  # `outer|inner` in a subgraph; a step's several nodes are joined by commas
    kind: Kind
    # Where they went and where they now go, if that differs.
    route: tuple[tuple[str, ...], tuple[str, ...]] | None
    count: int
    # How often people then gave which answer, by its field ("" for an answer that has none) and its value as JSON.
    answers: Mapping[str, Mapping[str, int]]
    examples: tuple[Replay, ...]


@dataclass(frozen=True, slots=True)
class Scores:
    count: int
    mean: float
    lowest: float


@dataclass(frozen=True, slots=True)
class ReplayReport:
    threads: int
    same: int
    steps: int
    skipped: int
    ran: int
    differences: tuple[Difference, ...]  # the most frequent first
    scores: Scores | None
    before: Effort
    after: Effort
    estimate: Usage | None  # of a live replay
    spent: Usage
    stopped: str | None  # why some threads were not replayed
    if_eager: IfEager

    @property
    def passed(self) -> bool:
        return self.same == self.threads and not self.stopped


def replay_threads(
    graph: Any,
    thread_ids: Iterable[str] | None = None,
    *,
    saver: Any = None,
    where: Mapping[str, Any] | None = None,
    workers: int | None = None,
    examples: int | None = 3,
    confirm: Callable[[Usage], object] | None = None,
    each: Callable[[Replay], object] | None = None,
    **options: Unpack[Options],
) -> ReplayReport:
    """`replay` for many threads: by default all of the graph's. `options` are `replay`'s.

    Args:
        where: filters of `saver.threads()`, such as `status`, `newer_than` and `metadata`.
        workers: how many threads are replayed at once: by default 8 with `live` or a scorer, and else 1.
        examples: how many threads each difference keeps, or None for all.
        confirm: for `live`, is shown the estimated cost first. Nothing is sent unless it returns true.
        each: is called with each thread's result, in order.
    """
    if workers is not None and workers < 1:
        raise ValueError(f"workers must be 1 or more, got {workers!r}.")
    if isinstance(thread_ids, str) or (thread_ids is not None and where):
        raise ValueError("Give a list of thread ids, or where=, or neither.")
    with Replayer(graph, saver, **options) as replayer:
        if not hasattr(replayer.saver, "threads"):
            raise ValueError(
                "The graph has no checkpointer, so there are no threads. Pass a saver as saver=."
            )
        account, tally = replayer.account, _Tally(examples)
        if confirm and account and isinstance(thread_ids, Iterator):
            thread_ids = [*thread_ids]

        def results() -> Iterator[Replay]:
            listed = _threads_of(graph, replayer.saver, where or {})
            # Threads that only compute take turns, and lose time by it.
            width = workers or (8 if account or callable(options.get("compare")) else 1)
            return _side_by_side(replayer, listed if thread_ids is None else thread_ids, width)

        estimate = stopped = None
        if confirm and account:
            account.estimate = Usage()
            deque(results(), maxlen=0)
            estimate, account.estimate = account.estimate, None
            stopped = None if confirm(estimate) else "The estimated cost was not accepted."
        try:
            for result in () if stopped else results():
                tally.add(result)
                if each:
                    each(result)
        except BudgetExceededError as error:
            stopped = str(error)
        return tally.report(estimate, account.spent if account else Usage(), stopped)


def _threads_of(graph: Any, saver: Any, where: Mapping[str, Any]) -> Iterator[str]:
    """A graph with no name stores its threads under another each time that its code changes."""
    if graph.is_named or "graph" in where:
        return (row.thread_id for row in saver.threads(**{"graph": graph.stored_name, **where}))
    return (row.thread_id for row in saver.threads(**where) if is_unnamed(row.graph))


def _side_by_side(replayer: Replayer, thread_ids: Iterable[str], width: int) -> Iterator[Replay]:
    def one(thread_id: str) -> Replay | None:
        try:
            return replayer.thread(thread_id)
        except NotInHistoryError:  # it was deleted meanwhile, or has no step yet
            if replayer.saver.thread(thread_id) is None and isinstance(thread_ids, (list, tuple, set)):
                raise
            return None
        except (CorruptCheckpointError, UnloadableValueError) as error:
            found = Divergence("", "", 0, (), "error", f"{type(error).__name__}: {error}", ())
            return Replay(thread_id, 0, 0, False, found)

    if width == 1:
        yield from filter(None, map(one, thread_ids))
        return
    pool, waiting = ThreadPoolExecutor(width), deque[Future[Replay | None]]()
    try:
        for thread_id in thread_ids:
            waiting.append(pool.submit(one, thread_id))
            if len(waiting) > 4 * width:
                yield from filter(None, [waiting.popleft().result()])
        yield from filter(None, (future.result() for future in waiting))
    finally:
        pool.shutdown(cancel_futures=True)


@dataclass
class _Group:
    count: int = 0
    answers: dict[str, Counter[str]] = field(default_factory=dict)
    examples: list[Replay] = field(default_factory=list)

    def count_answer(self, answer: Any) -> None:
        plain = to_json(answer)
        for name, part in (plain if isinstance(plain, dict) else {"": plain}).items():
            if (
                name != TYPE
                and part not in (None, "")
                and (name in self.answers or len(self.answers) < _MOST_CHOICES)
            ):
                counts = self.answers.setdefault(name, Counter())
                if len(counts) <= _MOST_CHOICES:
                    counts[json.dumps(part, ensure_ascii=False)] += 1


class _Tally:
    def __init__(self, examples: int | None) -> None:
        self._examples = examples
        self._counts = Counter[str]()
        self._groups: dict[Any, _Group] = {}
        self._scores: Scores | None = None
        self._before = self._after = Effort()
        self._if_eager = IfEager()

    def add(self, result: Replay) -> None:
        self._counts.update(
            threads=1, same=+result.same, steps=result.steps, skipped=result.skipped, ran=result.ran
        )
        self._before, self._after = self._before + result.before, self._after + result.after
        self._if_eager += result.if_eager
        for score in result.scores:
            so_far = self._scores or Scores(0, 0.0, score)
            count = so_far.count + 1
            self._scores = Scores(
                count, so_far.mean + (score - so_far.mean) / count, min(score, so_far.lowest)
            )
        if found := result.divergence:
            then, now = (tuple(dict.fromkeys(side)) for side in (found.recorded_next, found.replayed_next))
            route = (then, now) if found.new and then != now else None
            group = self._groups.setdefault((place_of(found), found.kind, route), _Group())
            group.count += 1
            if found.answer:
                group.count_answer(found.answer.answer)
            if self._examples is None or len(group.examples) < self._examples:
                group.examples.append(result)

    def report(self, estimate: Usage | None, spent: Usage, stopped: str | None) -> ReplayReport:
        differences = [
            Difference(
                node,
                kind,
                route,
                group.count,
                {
                    name: dict(each.most_common())
                    for name, each in group.answers.items()
                    if len(each) <= _MOST_CHOICES
                },
                tuple(group.examples),
            )
            for (node, kind, route), group in self._groups.items()
        ]
        counts = self._counts
        return ReplayReport(
            counts["threads"],
            counts["same"],
            counts["steps"],
            counts["skipped"],
            counts["ran"],
            tuple(sorted(differences, key=lambda each: -each.count)),
            self._scores,
            self._before,
            self._after,
            estimate,
            spent,
            stopped,
            self._if_eager,
        )


def place_of(found: Divergence) -> str:
    return "|".join(filter(None, [without_ids(found.namespace), ", ".join(found.nodes)]))


def explanation(result: Replay) -> str:
    """How a thread differs, as plain text."""
    found = result.divergence
    assert found is not None
    told = [f"Thread {result.thread_id} differs at step {found.step}, {place_of(found)}. {found.message}"]
    for change in found.changes:
        old, new = (json.dumps(to_json(side), ensure_ascii=False) for side in (change.old, change.new))
        how = {"added": f"is new, {new}", "removed": f"is gone, {old}"}.get(
            change.kind, f"was {old}, and is {new}"
        )
        told.append(f"  {'.'.join(map(str, change.path))} {how}")
    return "\n".join([*told, *found.request_diff.splitlines()])
