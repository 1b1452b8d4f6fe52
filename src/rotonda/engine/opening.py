"""How a run begins: with new input, with an answer, or where an earlier run stopped."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

from rotonda._base.context import CURRENT_TASK
from rotonda._base.copies import detached
from rotonda._records import Target, TaskRecord, Write
from rotonda.channels.base import MISSING
from rotonda.constants import START
from rotonda.engine import subscriptions
from rotonda.engine.drivers import Job, sleep
from rotonda.engine.run import DEFAULT_RECURSION_LIMIT, Run
from rotonda.engine.state import Values, Writes
from rotonda.engine.subgraphs import addition
from rotonda.engine.transition import NONE, Position, with_more
from rotonda.errors import EmptyInputError
from rotonda.types import Command, Send

_GOTO = ":goto"  # among an input's writes, where its Command goes


def begin(run: Run, input: Any) -> Job[None]:
    command = input if isinstance(input, Command) else None
    if command and command.resume is None and command.update is None and not command.goto:
        raise EmptyInputError(
            "The Command is empty, and None is not an answer. To answer a pause give any other value as "
            "resume=; to continue without an answer, pass None as the input."
        )
    if run.nesting and run.parent:
        if run.settings.script and run.settings.script.stands_in(run, input):
            return
        if record := run.nesting.to_store:
            yield from run.parent.calls.keep(record, synced=False)
        if not run.nesting.is_node:
            yield sleep(0)  # so that calls which were gathered all begin before one of them pauses
    elif around := run.context.get(CURRENT_TASK):
        refuse_in_replay(around)
    if run.settings.saver:
        from rotonda.engine._threads import begin_on_thread  # with the savers and their codec

        yield from begin_on_thread(run, input, command)
    elif command and command.resume is not None:
        raise RuntimeError(
            "Cannot use Command(resume=...) without checkpointer: nothing remembers the pause. "
            "Compile the graph with checkpointer=InMemorySaver() or a SqliteSaver, and give a thread_id."
        )
    else:
        stand_at_nothing(run)
        take_input(run, input)


def refuse_in_replay(around: Any) -> None:
    """A graph that a node runs on a thread of its own would call models and write."""
    if script := around.run.settings.script:
        script.refuse(around, "uses a graph on another thread")


def stand_at_nothing(run: Run) -> None:
    run.at = Position(run.plan.keys.restore({}), (), NONE, (), NONE)
    run.last_step = run.number + 2 + run.config.get("recursion_limit", DEFAULT_RECURSION_LIMIT)


def take_input(run: Run, input: Any, values: Values | None = None, kept: Sequence[TaskRecord] = ()) -> None:
    """Start from the graph's entry. What was scheduled is dropped, and so is a join that was half met.

    `values` is the state to start on, if it is not the run's own, as when the tasks that are `kept` have added to it.
    """
    if input is None:
        where = (
            f"thread {run.thread_id!r} has no run to continue" if run.recorder else "there is no checkpointer"
        )
        raise EmptyInputError(
            f"Received no input for {START}: None continues an earlier run, and {where}. "
            "Pass the input, or {} to start with an empty state."
        )
    if run.parent and run.nesting and run.nesting.seed:
        run.parent.whole.allow_restart(run.nesting.call)
    if run.marks:
        run.mark({}, without=("run_began", "span", "escalated", "replied"))  # these are per run
    if run.graph.is_eager or run.is_eager:
        run.set_schedule(run.graph.is_eager)
    plan, payload, has_state = run.plan, input, run.step or values
    values = run.at.values if values is None else values
    if plan.entry == START:
        writes, goto = plan.parse_input(input)
        if has_state and run.nesting:
            writes = unknown_to(run, values, run.nesting.shared, writes)
        if plan.guard:
            plan.guard.inspect_input(run, input, writes)
        if (run.at.next or (run.step and run.step.source == "update")) and plan.close_abandoned:
            writes = [*plan.close_abandoned(run, values, writes), *writes]
        validate_input(run, values, writes)
        payload = [*writes, (_GOTO, goto)] if goto else writes
    deferred = run.at.deferred and [n for n in run.at.deferred if n in plan.nodes and plan.nodes[n].defer]
    at = Position(values, [Send(plan.entry, payload)], NONE, deferred, NONE)
    if plan.subscribers:  # it has no step that applies the input
        values, woken = subscriptions.after_input(plan, values, Writes(START, writes), run.at.next_names)
        at = Position(values, with_more(goto, woken), NONE, (), NONE)
    run.move_to("input", at, kept)
    if plan.entry == START and not plan.subscribers:
        run.input = input
    for observer in run.observers:
        observer.stepped(run, ())
    if run.settings.break_before and run.is_breakpoint((), at):
        run.stop_at_breakpoint()


def validate_input(run: Run, values: Values, writes: Sequence[Write]) -> None:
    """Before the thread takes it."""
    plan = run.plan
    if plan.validate and run.recorder:
        given = [Writes(START, writes)]
        try:
            after = plan.keys.apply(values, [Writes(START, detached(writes))], trial=True, is_step=False)
        except Exception:  # the step reports what a reducer refuses
            return
        plan.validate(after, given)


def parts_of(payload: Sequence[Write]) -> tuple[Sequence[Write], Sequence[Target]]:
    """A stored input's writes, and where its Command goes."""
    return (payload[:-1], payload[-1][1]) if payload and payload[-1][0] == _GOTO else (payload, ())


def unknown_to(run: Run, values: Values, shared: Collection[str], writes: Sequence[Write]) -> list[Write]:
    """A subgraph that keeps its state is handed its parent's whole value each time, and takes only what it lacks."""
    keys = run.plan.keys
    lacking = (
        (
            key,
            addition(keys, values, key, value, True, value)
            if key in shared and keys.accumulates(key)
            else value,
        )
        for key, value in writes
    )
    return [write for write in lacking if write[1] is not MISSING]
