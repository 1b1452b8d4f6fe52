"""Explaining the `KeyError` of a node or router that read a key which its state lacks."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from rotonda._base.diagnostics import did_you_mean, listed
from rotonda._base.tracebacks import frames_of
from rotonda._guards.bytecode import subscripted_name
from rotonda._guards.learnt import learnt
from rotonda.constants import START

if TYPE_CHECKING:
    from rotonda.engine.plan import Plan, Router
    from rotonda.engine.task import Task


class _ExplainedKey(str):
    """A `KeyError` shows the repr of its key. So the error keeps its type and its key, and still explains."""

    explanation = ""

    def __repr__(self) -> str:
        return self.explanation


def explain_missing_key(task: Task, error: KeyError, state: Any, router: Router | None = None) -> None:
    key, plan = error.args[0] if len(error.args) == 1 else None, task.run.plan
    if (
        type(error) is not KeyError
        or type(key) is not str
        or type(state) is not dict
        or key in state
        or task.parent
        or plan.entry != START
    ):
        return
    if not _was_read_from(state, error, is_declared=key in plan.keys.writable):
        return
    who = f"The router {router.name!r} after {task.name!r}" if router else f"Node {task.node.name!r}"
    has = f"only {listed(state)}" if state else "no keys yet"
    explained = _ExplainedKey(key)
    explained.explanation = (
        f"{key!r}. {who} read state[{key!r}], and its state has {has}. "
        f"{_dropped_like(key, plan)}{_remedy(task, key, router)}"
    )
    error.args = (explained,)


def _dropped_like(key: str, plan: Plan) -> str:
    """The likely cause, whose warning went to a log that the caller may never see."""
    from difflib import get_close_matches

    dropped = {name: node for kind, node, name in sorted(learnt(plan).warned.copy()) if kind == "unknown"}
    for name in get_close_matches(key, dropped, n=1):
        return f"Node {dropped[name]!r} has returned the key {name!r}, which is not in the schema and was dropped. "
    return ""


def _remedy(task: Task, key: str, router: Router | None) -> str:
    plan = task.run.plan
    if task.send and not router:
        return f"It was started by a Send, whose argument is all that it sees: add {key!r} to that."
    if key not in plan.keys.writable:
        return (
            f"The schema has no such key, so it is dropped from inputs and updates."
            f"{did_you_mean(key, plan.keys.writable)} Add it to the schema, or correct the name."
        )
    if key not in (router.view if router else task.node.view).keys:
        return f"It sees only the keys of its own input schema: add {key!r} there."
    supply = (
        "Pass it in the input, return" if key in plan.input_keys else "It is not in the input_schema. Return"
    )
    return (
        "A TypedDict only describes the keys: it neither fills them in nor checks that they are there. "
        f"{supply} it from an earlier node, or read it with state.get({key!r}, default)."
    )


def _was_read_from(state: dict[str, Any], error: KeyError, is_declared: bool) -> bool:
    """Whether the dict that lacked the key was the state, and not some other one."""
    *_, last = None, *frames_of(error.__traceback__)
    if last is None:
        return False
    variables = last.tb_frame.f_locals
    name = subscripted_name(last.tb_frame.f_code, last.tb_lasti)
    if name is None:  # a call such as template.format(**state)
        return is_declared and any(value is state for value in variables.values())
    return variables.get(name) is state
