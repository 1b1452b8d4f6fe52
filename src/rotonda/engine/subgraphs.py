"""A run as a subgraph of another: which call it is, where it is stored, and what it hands back."""

from __future__ import annotations

import sys
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple

from rotonda._base.copies import equal, fields_of
from rotonda._records import TaskRecord, Write, digest
from rotonda.channels.base import MISSING
from rotonda.constants import ROOT
from rotonda.engine.state import Keys, Values, Writes
from rotonda.errors import GraphRecursionError, ParentCommand
from rotonda.types import Command, Overwrite

if TYPE_CHECKING:
    from rotonda.engine.plan import Program
    from rotonda.engine.run import Run
    from rotonda.engine.task import Task

_FRAMES_A_LEVEL = 8


@dataclass(slots=True)
class Nesting:
    """How a run was called by a task."""

    depth: int
    secret: frozenset[str]  # the keys that the graphs around it mask
    untracked: frozenset[str]  # and those that they never store
    drains: bool  # it can stop between two steps with nothing lost
    is_whole: bool  # its input is its task's state, so an edit of that reaches it
    shared: Collection[str]  # the keys that accumulate around it, and that it was given as they are there
    is_node: bool  # it is its task's node itself
    was_tried: bool  # an earlier run may have begun its task
    call: str = ""  # the same for each attempt of this call
    seed: str = ""  # set if a retry can start it again
    may_exist: bool = False  # an earlier run may have left checkpoints of this call
    is_other_work: bool = False  # a retry makes this call with other input, or of another graph
    # Shared keys that a migration has changed around it since it began, as it was given them
    migrated: Values = field(default_factory=dict)
    to_store: TaskRecord | None = None  # what leads a later run to those, if it is not stored yet


class Returned(NamedTuple):
    """A subgraph call that has ended."""

    keys: Keys
    shared: Collection[str]
    values: Values
    is_node: bool
    migrated: Values


def nest(run: Run, caller: Task, input: Any) -> None:
    """Make `run` a subgraph of the task that calls it."""
    outer, around = caller.run, caller.run.nesting
    depth = around.depth + 1 if around else 1
    if depth + run.plan.depth > (most := sys.getrecursionlimit() // _FRAMES_A_LEVEL):
        raise GraphRecursionError(
            f"Graphs that call graphs use Python's stack, which has room for {most} "
            f"levels of them, and node {caller.name!r} goes deeper. Go round a loop instead of nesting, or raise "
            "sys.setrecursionlimit()."
        )
    is_node = (
        getattr(caller.node.source, "plan", None) is run.plan
        and caller.kind == "node"
        and caller.writes is None
    )
    is_whole = caller.kind == "node" and caller.send is None and input is caller.input
    nesting = run.nesting = Nesting(
        depth,
        outer.secret_keys,
        outer.plan.keys.untracked | (around.untracked if around else frozenset())
        if is_whole or is_node
        else frozenset(),
        bool(run.settings.saver) and (not around or around.drains),
        is_whole,
        _shared(caller, run, input),
        is_node,
        # A graph without checkpoints does not know, so the task around it is asked.
        outer.continuing or bool(not outer.settings.saver and around and around.was_tried),
    )
    caller.whole.has_graphs, keeps_state = True, run.graph.checkpointer is True
    label = (
        _as_node(nesting, caller, keeps_state)
        if is_node
        else _as_call(run, nesting, caller, input, keeps_state)
    )
    if caller.node.retry or (around and around.seed) or (caller.parent and caller.calls.is_retried):
        nesting.seed = nesting.call
    namespace = lasting(caller.namespace) if keeps_state else caller.namespace
    run.namespace = namespace if label == "0" else f"{namespace}|{label}"
    run.parents = {**outer.parents, outer.namespace: caller.checkpoint_id}
    run.configurable = {**run.configurable, "checkpoint_ns": run.namespace}
    run.observers = [inner for observer in outer.observers if (inner := observer.nested(run))]


def keep_through_retries(run: Run) -> None:
    """To start these subgraphs again would drop an edit, or have a model call its tools again under new keys."""
    for each in run.chain():
        if each.parent and each.nesting and each.nesting.seed and each.recorder:
            each.parent.whole.keep_graphs()


def _as_node(nesting: Nesting, task: Task, keeps_state: bool) -> str:
    """A node that is a graph makes one call, which needs no record. Each new start gets the next label."""
    nesting.call, nesting.may_exist = task.id, nesting.was_tried or task.attempts > 1
    number = (task.notes or {}).get("first_call", 0)
    if keeps_state:
        return "0"
    if task.restarts(nesting.call):
        task.note({"first_call": (number := number + 1)})
        nesting.may_exist, nesting.to_store = False, task.record()
    return str(number)


def _as_call(run: Run, nesting: Nesting, task: Task, input: Any, keeps_state: bool) -> str:
    calls, owner = task.calls, task.whole.id
    record = calls.begin("graph", run.graph.name, None if nesting.is_whole else [input])
    assert record.call is not None
    notes = record.notes or {}
    labels, position = notes.get("labels", ()), record.call.position
    is_by_position = "place" in notes
    nesting.call = (
        owner + task.scope if is_by_position and keeps_state else f"{owner}#{digest(record.call.id)[:8]}"
    )
    before = task.whole.swap_graph(nesting.call, run.graph) if task.whole.node.retry else run.graph
    if record.slot in calls.unlike or not _is_alike(before, run.graph):
        nesting.is_other_work = any(each.attempts > 1 for each in task.around())
    restarts = nesting.is_other_work or task.whole.restarts(nesting.call)
    nesting.may_exist = bool(labels or is_by_position) and not restarts
    if labels and (keeps_state or nesting.may_exist):
        return labels[-1].removeprefix(owner)
    if is_by_position and not keeps_state:
        position += (task.whole.notes or {}).get("first_call", 0)
    for number in count(position):
        label = f"{task.scope[1:]}.{number}".strip(".").removesuffix(".0")
        if keeps_state or calls.claim_label(owner + label):
            break
    nesting.to_store = replace(record, notes=notes | {"labels": [*labels, owner + label]})
    return label


def _is_alike(one: Program, other: Program) -> bool:
    """A node may build its agent anew for each attempt, and with another model."""

    def outline(graph: Program) -> list[tuple[object, ...]]:
        return [
            (name, getattr(node.source, "__code__", None), {*getattr(node.source, "tools_by_name", ())})
            for name, node in graph.plan.nodes.items()
        ]

    if one.plan is other.plan:
        return True
    nodes = outline(one)
    has_tools = any(tools for *_, tools in nodes)
    return nodes == outline(other) and (has_tools or one.stored_name == other.stored_name)


def latest_label(task_id: str, record: TaskRecord | None, calls: Collection[TaskRecord]) -> str:
    """What follows a task's namespace in that of its first subgraph call."""
    firsts = [each for each in calls if each.kind == "graph" and each.call and not each.call.position]
    latest = max(firsts, key=lambda each: each.call.at if each.call else 0, default=None)
    labels = [
        label for label in ((latest and latest.notes) or {}).get("labels", ()) if label.startswith(task_id)
    ]
    label = (
        labels[-1].removeprefix(task_id)
        if labels
        else str(((record and record.notes) or {}).get("first_call", 0))
    )
    return "" if label == "0" else f"|{label}"


# Keys that accumulate on both sides


def _shared(caller: Task, run: Run, input: Any) -> Collection[str]:
    keys = caller.run.plan.keys
    if not (keys.reducers or keys.channels):
        return ()
    given = {ROOT: input} if run.plan.state.bare else fields_of(input)
    offered = (key for key in run.plan.input_keys if keys.accumulates(key) and key in given)
    return [key for key in offered if equal(given[key], caller.values.get(key, MISSING))]


def handed_back(task: Task, writes: Sequence[Write], returned: Sequence[Returned]) -> list[Write]:
    """A node's writes, with only what its subgraphs added to the keys that they were given whole."""
    keys, is_alone = task.run.plan.keys, len(task.run.tasks) == 1 and "ahead" not in (task.notes or ())
    kept = []
    for key, value in writes:
        for inner in returned:
            is_its_own = (
                inner.is_node or not isinstance(value, (int, float, str)) or task.result == inner.values
            )
            if key in inner.shared and value is inner.values.get(key, MISSING) and is_its_own:
                if key in inner.migrated:
                    value = addition(keys, {**task.values, key: inner.migrated[key]}, key, value, False)
                elif inner.keys.accumulates(key):
                    value = addition(keys, task.values, key, _in_order(task, key, value), is_alone)
                elif equal(value, task.values[key]):
                    value = MISSING
                break
        if value is not MISSING:
            kept.append((key, value))
    return kept


def validate_outside(run: Run, values: Values, tasks: Sequence[Task]) -> None:
    """Once a subgraph has ended, nothing could ask its last tasks for a value that the graph around it takes."""
    caller, nesting = run.parent, run.nesting
    assert caller is not None and nesting is not None
    outer = caller.run
    if not (outer.plan.validate and nesting.is_node and len(outer.tasks) == 1 and not run.plan.output.bare):
        return
    result = {
        key: value for key, value in run.plan.output.plain(values).items() if key in outer.plan.keys.writable
    }
    inner = Returned(run.plan.keys, nesting.shared, values, True, nesting.migrated)
    keys, after = outer.plan.keys, {**caller.values}
    for key, write in handed_back(caller, [*result.items()], [inner]):
        after[key] = keys.tried(caller.values, key, write) if keys.accumulates(key) else write
        if after[key] is MISSING:  # the step outside reports what its reducer refuses
            return
    writers = [Writes(task.name, [w for w in task.writes or () if w[0] in result], task) for task in tasks]
    outer.plan.validate(after, writers)


def _in_order(task: Task, key: str, new: Any) -> Any:
    """With an edit, a subgraph got the items of other eager branches later than where the task has them."""
    old, run = task.values.get(key), task.run
    if not (run.is_eager and key in (run.at.edited or ()) and type(old) is type(new) is list):
        return new
    rest = [*new]
    for item in old:
        place = next((place for place, other in enumerate(rest) if equal(item, other)), None)
        if place is None:
            return new
        del rest[place]
    return old + rest


def addition(keys: Keys, values: Values, key: str, new: Any, is_alone: bool, or_else: Any = MISSING) -> Any:
    """The write that makes `new` of a key's value, with nothing counted twice. `MISSING` if none is needed."""
    old = values.get(key, MISSING)
    if old is MISSING or (isinstance(old, (Collection, int, float)) and not _has_anything(old)):
        return new
    knows_its_own = key in keys.conversations or equal(keys.tried(values, key, old), old)
    if knows_its_own and is_alone:
        return new
    if equal(old, new):
        return MISSING
    # What is unchanged must not undo the write of a task beside it.
    wanted = keys.tried(values, key, new) if knows_its_own else new
    for part in _differences(old, new, knows_its_own):
        result = keys.tried(values, key, part)
        if equal(result, wanted) or (type(old) is list and not knows_its_own and equal(result, old + part)):
            return part
    return new if knows_its_own else Overwrite(new) if or_else is MISSING else or_else


def _has_anything(value: Any) -> bool:
    return bool(len(value) if isinstance(value, Collection) else value)


def _differences(old: Any, new: Any, is_by_item: bool) -> Iterator[Any]:
    """The ways in which `new` may have come from `old`."""
    if isinstance(old, (list, tuple, str)) and type(old) is type(new):
        if equal(new[: len(old)], old):
            yield new[len(old) :]
        elif equal(new[-len(old) :], old):
            yield new[: -len(old)]
        if type(old) is list and is_by_item:
            yield [item for place, item in enumerate(new) if place >= len(old) or not equal(item, old[place])]
        elif type(old) is list:  # an edit came between the subgraph's additions
            rest, left = [], old[::-1]
            for item in new:
                left.pop() if left and equal(item, left[-1]) else rest.append(item)
            yield from () if left else [rest]
    elif isinstance(old, dict) and isinstance(new, dict):
        changed = {name: item for name, item in new.items() if not equal(item, old.get(name, MISSING))}
        yield changed
        yield {name: next(_differences(old.get(name), item, False), item) for name, item in changed.items()}
    elif hasattr(new, "__sub__") and hasattr(old, "__sub__"):
        try:
            yield new - old
        except TypeError:
            return


# Command.PARENT


def sent_up(run: Run, tasks: Sequence[Task]) -> ParentCommand:
    """All that a step hands to the graphs around it: its tasks' Commands, and what was written beside them."""
    outer = _receiver(run)
    address = outer.namespace if outer else ""
    commands = [to_parent(run, command) for task in tasks for command in task.sends_up]
    keys = outer.run.plan.keys if outer else run.plan.keys
    updated = {key for command in commands for key in _keys_of(command.update)}
    beside = [
        (key, value)
        for task in tasks
        for key, value in task.writes or ()
        if key in run.plan.output.keys and key != ROOT
        # A tool's reply is of no use without the message that called it, and a plain key takes one write.
        if (key in updated if key in keys.conversations else keys.accumulates(key) or key not in updated)
    ]
    if beside and all(command.graph == address for command in commands):
        commands.append(Command(graph=address, update=beside))
    return ParentCommand(*commands)


def to_parent(run: Run, command: Command[Any]) -> Command[Any]:
    """Turn `Command.PARENT` into the namespace of the task that the command is for."""
    outer = _receiver(run)
    return (
        replace(command, graph=outer.namespace if outer else "")
        if command.graph == Command.PARENT
        else command
    )


def _receiver(run: Run) -> Task | None:
    return next(task for task in run.parent.around() if not task.parent) if run.parent else None


def _keys_of(update: Any) -> Collection[Any]:
    if isinstance(update, (list, tuple)):
        return [pair[0] for pair in update if isinstance(pair, tuple) and pair]
    return fields_of(update)


# Namespaces


def lasting(namespace: str) -> str:
    """What is the same in every step that makes this call: `a:<id>|1|b:<id>` gives `a|1|b`."""
    return "|".join(part.partition(":")[0] for part in namespace.split("|"))


def without_ids(namespace: str) -> str:
    """The node names of a namespace: `a:<id>|1|b:<id>` gives `a|b`."""
    return "|".join(
        part.partition(":")[0] for part in namespace.split("|") if ":" in part or not _is_call(part)
    )


def _is_call(part: str) -> bool:
    return part.replace(".", "").replace("/", "").isdigit()
