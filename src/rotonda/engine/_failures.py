"""Making an exception from a node easy to read."""

from __future__ import annotations

import os
from collections.abc import Iterator
from types import TracebackType
from typing import TYPE_CHECKING, Any

from rotonda._base.diagnostics import did_you_mean, listed
from rotonda._base.places import is_ours
from rotonda._guards.bytecode import subscripted_name
from rotonda.constants import START
from rotonda.errors import InvalidUpdateError

if TYPE_CHECKING:
    from rotonda.engine._plan import Plan, Router
    from rotonda.engine._task import Task

_MOST_FRAMES = 5
_STANDARD_LIBRARY = (os.path.dirname(os.__file__) + os.sep, "<frozen ")


class _ExplainedKey(str):
    """A `KeyError` shows the repr of its key. So the error keeps its type and its key, and still explains."""

    explanation = ""

    def __repr__(self) -> str:
        return self.explanation


def explain_missing_key(task: Task, error: KeyError, state: Any, router: Router | None = None) -> None:
    key, plan = error.args[0] if len(error.args) == 1 else None, task.run.plan
    if type(key) is not str or type(state) is not dict or key in state or task.parent or plan.entry != START:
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

    dropped = {name: node for kind, node, name in sorted(plan.warned.copy()) if kind == "unknown"}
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
    *_, last = None, *_entries(error.__traceback__)
    if last is None:
        return False
    variables = last.tb_frame.f_locals
    name = subscripted_name(last.tb_frame.f_code, last.tb_lasti)
    if name is None:  # a call such as template.format(**state)
        return is_declared and any(value is state for value in variables.values())
    return variables.get(name) is state


def with_short_traceback(error: BaseException) -> BaseException:
    """Drop the engine's frames that lead to the user's. Those below the user's last frame say what it called."""
    entries = [*_entries(error.__traceback__)]
    theirs = [entry for entry in entries if not is_ours(entry.tb_frame.f_code)]
    if not theirs:
        return error.with_traceback(None) if isinstance(error, InvalidUpdateError) else error
    short = theirs.pop()
    for entry in reversed(theirs):
        short = TracebackType(short, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return error.with_traceback(short)


def own_frames(error: BaseException) -> list[tuple[str, int, str]]:
    """The file, line and function of the user's last frames. No source and no variables: they may hold secrets."""
    entries = [entry for entry in _entries(error.__traceback__) if not is_ours(entry.tb_frame.f_code)]
    own = [each for each in entries if not (_package(each) or _file(each).startswith(_STANDARD_LIBRARY))]
    if not own and (first := next(filter(None, map(_package, entries)), None)):  # their app is installed too
        own = [each for each in entries if _package(each) == first]
    return [(_file(each), each.tb_lineno or 0, each.tb_frame.f_code.co_name) for each in own[-_MOST_FRAMES:]]


def _file(entry: TracebackType) -> str:
    return entry.tb_frame.f_code.co_filename.encode(errors="backslashreplace").decode()


def _package(entry: TracebackType) -> str:
    """The name of the installed package that a frame is in, if it is in one."""
    for folder in ("site-packages", "dist-packages"):
        if inside := _file(entry).partition(os.sep + folder + os.sep)[2]:
            return inside.partition(os.sep)[0]
    return ""


def _entries(traceback: TracebackType | None) -> Iterator[TracebackType]:
    while traceback:
        yield traceback
        traceback = traceback.tb_next
