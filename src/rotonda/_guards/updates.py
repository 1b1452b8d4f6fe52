"""Updates that are legal and probably not what their author meant."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from rotonda._base.copies import ATOMS, equal, fields_of
from rotonda._base.diagnostics import did_you_mean, listed
from rotonda._base.optional import loaded
from rotonda._base.places import callers_place
from rotonda._guards import bytecode
from rotonda._guards.complaints import complain, complain_of_task, subject
from rotonda._guards.learnt import learnt
from rotonda.constants import ROOT, START
from rotonda.types import Command, Overwrite

if TYPE_CHECKING:
    from rotonda._records import Write
    from rotonda.engine.plan import Plan, Router
    from rotonda.engine.run import Run
    from rotonda.engine.task import Task

_ROLES = ("system", "user", "human", "assistant", "ai", "tool")


def inspect_result(task: Task, writes: Sequence[Write]) -> None:
    """Look at what a node returned, before it counts."""
    plan, result = task.run.plan, task.result
    if task.parent or plan.entry != START:  # a plain function's result is no update
        return
    if type(result) is not dict or len(result) != len(writes):
        _unknown_keys(task)
    if plan.check_types:
        plan.check_types(writes, f"The update of node {task.node.name!r}", task.run.secret_keys)
    for key, write in writes:
        if key in plan.harmless:
            continue
        old = task.values.get(key)
        if key not in plan.keys.reducers:
            if type(old) is list and old and key not in plan.keys.channels:
                _replaced_list(task, key, old, write)
        elif key not in learnt(plan).idempotent and _includes(write, old):
            _handed_back(task, key, old, write)


def inspect_input(run: Run, given: Any, writes: Sequence[Write]) -> None:
    """Look at the caller's input, before the thread takes it."""
    plan = run.plan
    inspect_edit(run, given, writes, "The input", plan.nodes[START].routers)
    for key, write in writes if run.step and not run.parent else ():
        old: Any = run.at.values.get(key)
        is_plain = key not in plan.keys.reducers and key not in plan.keys.channels
        if is_plain and _is_conversation(key, old) and _count_lost(old, write) == len(old):
            message = _loss_message("The input", key, old, len(old), True)
            complain(run, ("lost", START, key), message, callers_place())


def inspect_edit(
    run: Run, given: Any, writes: Sequence[Write], who: str, routers: Sequence[Router] = ()
) -> None:
    """Look at what a caller gave. A subgraph is meant to take only its own keys of that."""
    plan = run.plan
    if not run.parent and (type(given) is not dict or len(given) != len(writes)):
        managed = [key for node in plan.nodes.values() for key in node.view.managed or ()]
        for key, problem, is_certain in _dropped(plan, given, routers, managed):
            complain(run, ("given", who, key), f"{who} has {problem}", callers_place(), is_certain)
    if plan.check_types:
        plan.check_types(writes, who, run.secret_keys)


def inspect_end(run: Run) -> None:
    """Look at the joins that a run which has ended left half met, unless an escalation meant it to."""
    for name, arrived in () if "escalated" in run.marks else run.at.joins.items():
        join = run.plan.joins[name]
        message = (
            f"The run ended without {join.target!r}: its join waits for {listed(sorted(join.sources))}, and only "
            f"{listed(arrived)} ran. The next run starts afresh. If not all of them have to run, give each a plain "
            f"edge to {join.target!r}, and add it with defer=True."
        )
        complain(run, ("join", join.target, name), message, join.place)


# A key that the state does not have


def _unknown_keys(task: Task) -> None:
    node = task.node
    if task.has_graphs:  # a subgraph's own keys are meant to stay behind
        return
    for key, problem, is_certain in _dropped(task.run.plan, task.result, node.routers, fields_of(task.input)):
        message = f"Node {node.name!r} returned {problem}"
        complain_of_task(task, "unknown", key, message, is_certain=is_certain)


def _dropped(
    plan: Plan, update: Any, routers: Sequence[Router], seen: Collection[str] = ()
) -> Iterator[tuple[str, str, bool]]:
    """Each key that no schema has, the words for that, and whether it is certain that no router reads it."""
    known = plan.keys.writable
    for key in () if ROOT in known else _returned_keys(update):
        if key in known or key in plan.aliases or key in seen or str(key).startswith("__"):
            continue
        readers = [router.source for router in routers if router.sees_result]
        if not any(bytecode.may_name(source, key) for source in readers):
            problem = (
                f"the key {key!r}, which is not in the state's schema, so its value is dropped."
                f"{did_you_mean(key, known)} Add it to the schema, or use one of {listed(known)}."
            )
            yield str(key), problem, not readers


def _returned_keys(result: Any) -> Iterator[Any]:
    for part in result if type(result) in (list, tuple) else (result,):
        if isinstance(part, Command) and part.graph:  # its keys are another graph's
            continue
        update = part.update if isinstance(part, Command) else part
        if isinstance(update, Mapping):
            yield from update
        elif update is not part and type(update) in (list, tuple):
            yield from (key for key, _ in update)


# A reducer that is given what it already has


def _includes(write: Any, old: Any) -> bool:
    kind = type(old)
    if kind is list or kind is tuple:
        return type(write) is kind and len(write) >= len(old) > 0 and equal(write[: len(old)], old)
    return write is old and kind in (int, float, str) and bool(old)


def _handed_back(task: Task, key: str, old: Any, write: Any) -> None:
    plan, name = task.run.plan, task.node.name
    inner, is_certain = getattr(task.node.source, "plan", None), True
    if inner and task.has_graphs:
        if not isinstance(old, (list, tuple)) or key not in inner.input_keys or inner.keys.accumulates(key):
            return
        cause = f"The subgraph {name!r} returns its whole state, with the old value of {subject(key)}"
        remedy = (
            "Give the key the same reducer in the subgraph, or leave it out of the subgraph's input_schema."
        )
    elif task.inside and any(
        key in inner.shared and inner.keys.accumulates(key) and write is not inner.values.get(key)
        for inner in task.inside.returned
    ):
        return  # only what the subgraph added is left
    elif (is_certain := _is_the_states_own(task, key, write)) or _seems_to_come_from_it(task, key, write):
        cause = f"Node {name!r} returned the old value of {subject(key)} as part of its update"
        new = "[new_item]" if isinstance(old, (list, tuple)) else "amount_to_add"
        remedy = (
            f"Return only what is new, as in {new if key == ROOT else f'{{{key!r}: {new}}}'}, and leave out the "
            "keys that did not change. To replace the value, return Overwrite(value)."
        )
    else:
        return
    if plan.keys.is_idempotent(key, old):
        learnt(plan).idempotent.add(key)
    else:
        message = f"{cause}, and the reducer adds that to what it has, so it is counted twice. {remedy}"
        complain_of_task(task, "doubled", key, message, is_certain=is_certain)


def _given_to(task: Task, key: str) -> Mapping[str, Any]:
    return {ROOT: task.input} if key == ROOT else fields_of(task.input)


def _is_the_states_own(task: Task, key: str, write: Any) -> bool:
    """Whether the objects themselves show it. Texts and numbers that are equal may be one object by chance."""
    given = _given_to(task, key)
    if key not in given or task.result is task.input:
        return key in given
    if not isinstance(write, (list, tuple)):
        return False
    old = given[key]
    return (
        write is old
        or (task.has_graphs and given.keys() <= fields_of(task.result).keys())
        or (
            len(write) > len(old)
            and all(map(operator.is_, write, old))
            and not ATOMS.issuperset(map(type, old))
        )
    )


def _seems_to_come_from_it(task: Task, key: str, write: Any) -> bool:
    """A loop that adds `["tick"]` or `1` also repeats what is there, so the node's code has to suggest it."""
    given = _given_to(task, key)
    if key not in given:
        return False
    function = task.node.function
    results = bytecode.returns_of(function)
    is_whole = (
        all(result and result.keys is not None and key not in result.keys for result in results)
        and given.keys() <= fields_of(task.result).keys()
    )
    if is_whole or not isinstance(write, (list, tuple)):
        return is_whole
    is_new_list = any(result and key in result.new_lists for result in results)
    return not is_new_list and all(map(operator.is_, write, given[key])) and bytecode.reads(function, key)


# A list without a reducer that loses items


def _replaced_list(task: Task, key: str, old: list[Any], write: Any) -> None:
    run, is_conversation = task.run, _is_conversation(key, old)
    if not is_conversation and not (
        type(write) is list and (run.plan.strict or run.recorder or run.observers)
    ):
        return
    if lost := _count_lost(old, write):
        if run.plan.strict or (is_conversation and lost == len(old)):
            message = _loss_message(f"Node {task.node.name!r}", key, old, lost, is_conversation)
            complain_of_task(task, "lost", key, message)
        task.note({"lost": {**(task.notes or {}).get("lost", {}), key: lost}})


def _loss_message(who: str, key: str, old: Collection[Any], lost: int, is_conversation: bool) -> str:
    noun = "message" if is_conversation else "item"
    amount = f"{lost} of its" if lost < len(old) else "all its"
    what = f"{amount} {len(old)} {noun}s" if len(old) > 1 else f"its one {noun}"
    is_langchain = isinstance(next(iter(old)), loaded("langchain_core.messages", "BaseMessage") or ())
    annotation = f"Annotated[list, {'add_messages' if is_langchain else 'operator.add'}]"
    return (
        f"{who} replaced {subject(key)} and lost {what}: without a reducer, only the last value is kept. "
        f"To append, declare it as  {annotation if key == ROOT else f'{key}: {annotation}'}  and give only the "
        f"new {noun}s. If replacing is meant, say so with Overwrite(value), from rotonda.types."
    )


def _is_conversation(key: str, value: Any) -> bool:
    if type(value) is not list or not value:
        return False
    return key == "messages" or (_content(value[0]) is not None and _content(value[-1]) is not None)


def _content(item: Any) -> Any:
    """What a chat message says, in any of its usual forms. None for anything else."""
    if type(item) is dict:
        return item.get("content") if "role" in item else None
    if type(item) is tuple:
        return item[1] if len(item) == 2 and type(item[0]) is str and item[0] in _ROLES else None
    kind = loaded("langchain_core.messages", "BaseMessage")
    return item.content if kind in type(item).__mro__ else None


def _count_lost(old: list[Any], write: Any) -> int:
    if type(write) is Overwrite:
        return 0
    new = write if isinstance(write, (list, tuple)) else [write]
    if len(new) >= len(old) and equal(new[: len(old)], old):
        return 0
    shared = {*map(id, old)} & {*map(id, new)}
    gone, come = ([item for item in items if id(item) not in shared] for items in (old, new))
    if not gone or not come:
        return len(gone)
    return (Counter(map(_likeness, gone)) - Counter(map(_likeness, come))).total()


def _likeness(item: Any) -> Hashable:
    """Equal for an item and its copy, and for one message in two forms."""
    content = _content(item)
    item = item if content is None else content
    if type(item) in (str, int, float):
        return item  # type: ignore[no-any-return]
    with suppress(Exception):
        return (repr(item),)
    return id(item)
