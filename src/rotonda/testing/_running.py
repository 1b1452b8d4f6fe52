"""Running a graph to its end, with its pauses answered from a script."""

from __future__ import annotations

import enum
import os
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from rotonda._base import clock
from rotonda._base.diagnostics import did_you_mean, listed
from rotonda.checkpoint.memory import InMemorySaver
from rotonda.constants import START
from rotonda.graph._face import is_async, merge
from rotonda.observe import Trail, trail
from rotonda.testing._clock import Clock
from rotonda.types import Command, Interrupt


class _Silence(enum.Enum):
    NO_ANSWER = "NO_ANSWER"


NO_ANSWER = _Silence.NO_ANSWER
"""In a script of answers: nobody answers, and the clock moves on to the question's deadline."""

Answers: TypeAlias = Sequence[Any] | Callable[[Any], Any]

_UNSCRIPTED = object()
_MOST_PAUSES = 1000  # a function for `answers`, or a loop of timers, might never let the run end


@dataclass(frozen=True, slots=True)
class Outcome:
    values: Any  # the whole state
    path: list[str]  # the nodes that finished, in order
    next: tuple[str, ...]  # empty if the run has ended
    questions: list[Any]  # the values of all pauses, answered or not
    interrupts: tuple[Interrupt, ...]  # those that still wait
    trail: Trail
    graph: Any  # with the saver that holds the thread
    config: dict[str, Any]

    @property
    def thread_id(self) -> str:
        return self.trail.thread_id

    def assert_path(self, *expected: Any) -> None:
        """`...` stands for any nodes, or none."""
        __tracebackhide__ = True
        if not _matches(expected, self.path):
            wanted, taken = (" -> ".join("..." if n is ... else n for n in p) for p in (expected, self.path))
            waits = f", and waits at {listed(self.next)}" if self.next else ""
            raise AssertionError(f"The run took another path{waits}.\nexpected: {wanted}\ntaken:    {taken}")


def _matches(pattern: Sequence[Any], path: Sequence[str]) -> bool:
    reached = {0}  # how much of the path the pattern so far can cover
    for part in pattern:
        if part is ...:
            reached = set(range(min(reached), len(path) + 1)) if reached else reached
        else:
            reached = {at + 1 for at in reached if at < len(path) and path[at] == part}
    return len(path) in reached


def run(graph: Any, input: Any, config: Any = None, **options: Any) -> Outcome:
    """Run until the graph ends, or asks something that has no answer in the script. Timers are skipped.

    With no `thread_id` in `config`, the run gets a thread in memory and the graph's own saver is left alone.

    Args:
        answers: one for each question, in order; or a function from a question to its answer.
        start_at: begin at this node, with `input` as the state.
        stop_before, stop_after: a node, or several, to stop at.
        options: the rest go to `invoke`.
    """
    with Session(graph, config, **options) as session:
        return session.play(input)


async def arun(graph: Any, input: Any, config: Any = None, **options: Any) -> Outcome:
    """`run`, on the test's own event loop."""
    with Session(graph, config, **options) as session:
        return await session.aplay(input)


def compiled(graph: Any) -> Any:
    return graph.compile() if hasattr(graph, "add_node") else graph


def check_nodes(graph: Any, names: Iterable[str]) -> None:
    known = [name for name in graph.plan.nodes if name != START]
    for name in names:
        if name not in known:
            raise ValueError(
                f"The graph has no node {name!r}.{did_you_mean(name, known)} It has {listed(known)}."
            )


class Session:
    """One thread, from its input to its outcome."""

    def __init__(
        self,
        graph: Any,
        config: Any,
        *,
        answers: Answers = (),
        start_at: str | None = None,
        stop_before: str | Sequence[str] = (),
        stop_after: str | Sequence[str] = (),
        **options: Any,
    ) -> None:
        graph = compiled(graph)
        if isinstance(answers, (str, bytes, Mapping)) or not (
            callable(answers) or isinstance(answers, Iterable)
        ):
            raise TypeError(f"answers is a list, with one for each question. Write answers=[{answers!r}].")
        self.config = merge(None, config)
        if "thread_id" not in self.config.get("configurable", {}) or not graph.checkpointer:
            graph = graph.copy({"checkpointer": InMemorySaver()})
            self.config = merge({"configurable": {"thread_id": os.urandom(4).hex()}}, self.config)
        self.thread_id = str(self.config["configurable"]["thread_id"])
        for name, stops in (("interrupt_before", stop_before), ("interrupt_after", stop_after)):
            if stops:
                options[name] = [stops] if isinstance(stops, str) else [*stops]
                check_nodes(graph, options[name])
        self.graph = graph if start_at is None else _entered_at(graph, start_at)
        self._options = options
        self._script = answers if callable(answers) else [*answers]
        self._given: dict[str, Any] = {}  # by pause id, so that a question that comes again gets its answer
        self._questions: list[Any] = []
        self._clock = Clock()

    def __enter__(self) -> Session:
        self._clock.__enter__()
        return self

    def __exit__(self, *failure: object) -> None:
        self._clock.__exit__()

    def play(self, input: Any) -> Outcome:
        if _needs_a_loop(self.graph):
            from rotonda._base.waiting import finish

            return finish(self.aplay(input))
        for each in self._inputs(input):
            self.graph.invoke(each, self.config, **self._options)
        return self._outcome()

    async def aplay(self, input: Any) -> Outcome:
        for each in self._inputs(input):
            await self.graph.ainvoke(each, self.config, **self._options)
        return self._outcome()

    def _inputs(self, input: Any) -> Generator[Any, None, None]:
        yield input
        for _ in range(_MOST_PAUSES):
            thread = self.graph.checkpointer.thread(self.thread_id)
            if thread.status != "interrupted" or not thread.interrupts:
                return
            answers = {pause.id: self._answer(pause) for pause in thread.interrupts if not pause.is_timer}
            if given := {
                id: each for id, each in answers.items() if each is not NO_ANSWER and each is not _UNSCRIPTED
            }:
                yield Command(resume=given)
            elif any(each is _UNSCRIPTED for each in answers.values()):
                return
            else:
                self._clock.advance(max(thread.wake_at - clock.now(), 0) + 0.001)
                yield None
        raise AssertionError(
            f"The run has paused {_MOST_PAUSES} times and has not ended. Give it a stop_before=."
        )

    def _answer(self, pause: Interrupt) -> Any:
        if pause.id not in self._given:
            script = self._script
            answer = script(pause.value) if callable(script) else script.pop(0) if script else _UNSCRIPTED
            if answer is NO_ANSWER and pause.deadline is None:
                raise AssertionError(
                    f"The question {pause.value!r} has no deadline, so it would wait for ever."
                )
            self._given[pause.id] = answer
            self._questions.append(pause.value)
        return self._given[pause.id]

    def _outcome(self) -> Outcome:
        __tracebackhide__ = True
        latest = {**self.config, "configurable": {**self.config["configurable"], "checkpoint_id": None}}
        state, steps = self.graph.get_state(latest), trail(self.graph, self.thread_id, reveal=True)
        if not callable(self._script) and self._script:
            raise AssertionError(
                f"The run did not ask for these answers: {self._script!r}. It took the path {steps.path}."
            )
        return Outcome(
            state.values, steps.path, state.next, self._questions, state.interrupts, steps, self.graph, latest
        )


def _entered_at(graph: Any, name: str) -> Any:
    """The graph with one edge from START, to this node, and with every key of the state as its input."""
    check_nodes(graph, [name])
    plan = graph.plan
    if plan.entry != START:
        raise ValueError(
            "An entrypoint is one function, and cannot be started midway. Use run() without start_at."
        )
    entry = replace(plan.nodes[START], edges=(name,), routers=(), feeds=())
    changes = {"nodes": {**plan.nodes, START: entry}, "shapes": {}}
    entered = replace(plan, **changes, parse_input=lambda given: _whole(plan, entry, given))
    return graph.copy({"plan": entered, "interrupt_before_nodes": ()})


def _whole(plan: Any, entry: Any, given: Any) -> Any:
    return plan.parse_input(given) if isinstance(given, Command) else entry.parse(given, entry)


def _needs_a_loop(graph: Any) -> bool:
    graphs = [graph, *(inner for _, inner in graph.get_subgraphs(recurse=True))]
    nodes = [node for each in graphs for node in each.plan.nodes.values()]
    return any(is_async(part.source) for node in nodes for part in (node, *node.routers))
