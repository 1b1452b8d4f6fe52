"""Threads and their histories, for a person to read."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from rotonda.cli._output import cost, counted, duration, moment, relative, say, shown, tally
from rotonda.cli._sources import questions_of
from rotonda.cli._tables import Cell, print_table
from rotonda.constants import END, START
from rotonda.observe import (
    Blame,
    Call,
    Change,
    Diff,
    Pause,
    StoredState,
    Trail,
    TrailStep,
    Visit,
    to_json,
)
from rotonda.observe._face import changes

if TYPE_CHECKING:
    from rotonda.checkpoint.base import Thread

_COLORS = {"done": "green", "failed": "red", "interrupted": "yellow", "paused": "yellow", "running": "cyan"}
_MOST_CHANGES = 200
_MOST_ROWS = 20


def _width(characters: int) -> int | None:
    """Values are cut only for a terminal."""
    return characters if sys.stdout.isatty() else None


def _status(thread: Thread) -> tuple[str, str]:
    if thread.status == "running" and not thread.held:
        return "cut off", "red"
    return thread.status, _COLORS[thread.status]


def _graph(thread: Thread) -> str:
    return f"{thread.graph or ''} {thread.version or ''}".strip()


def _waits_for(thread: Thread) -> str:
    questions = questions_of(thread)
    more = f" (+{len(questions) - 1} more)" if len(questions) > 1 else ""
    return thread.problem or (shown(questions[0].value, _width(60)) + more if questions else "")


def print_threads(page: Sequence[Thread], total: int, cursor: str | None) -> None:
    rows: list[list[Cell]] = [
        [
            (thread.thread_id, "bold"),
            _status(thread),
            _graph(thread),
            relative(thread.changed_at),
            cost(thread.spend),
            relative(thread.wake_at) if thread.wake_at else "",
            _waits_for(thread),
        ]
        for thread in page
    ]
    if rows:
        print_table(["thread", "status", "graph", "changed", "cost", "due", "asks"], rows)
    if cursor:
        say(f"{len(page):,} of {total:,}. For more: --after {shlex.quote(cursor)}", "dim", err=True)
    elif not rows:
        say("No threads.", err=True)


def print_thread(thread: Thread, trail: Trail, state: StoredState, *, with_ids: bool) -> None:
    status, color = _status(thread)
    graph = _graph(thread) and f"graph {_graph(thread)}"
    facts = filter(None, [status, graph, moment(thread.changed_at), cost(thread.spend)])
    say(f"Thread {thread.thread_id}: {', '.join(facts)}", color)
    say()
    if trail.earlier:
        say(f"For earlier steps: --before {trail.earlier}", "dim")
    headings = ["step", "node", "time", "cost", "next", "checkpoint", "what happened"]
    print_table(headings, [*_trail_rows(trail, 0, with_ids)])
    for node, error, frames in [*dict.fromkeys(_failures(trail))][-_MOST_ROWS:]:
        say()
        say(f"{node} failed: {error}", "red")
        for file, line, function in frames:
            say(f"  {file.removeprefix(os.getcwd() + os.sep)}:{line} in {function}")
    say()
    rows = [row for key, value in state.values.items() for row in _value_rows(key, value)]
    print_table(["key", f"value at step {state.step}"], rows)
    if rows := [*_next_rows(trail, state)]:
        say()
        most = _width(_MOST_ROWS) or len(rows)
        print_table(["next", "status", "to look inside", "its input"], rows[:most])
        if len(rows) > most:
            say(f"{len(rows) - most:,} more. A pipe or --json gets them all.", "dim")
    for pause in thread.interrupts if state.checkpoint_id == thread.head else ():
        due = f" (until {moment(pause.deadline)}, {relative(pause.deadline)})" if pause.deadline else ""
        say()
        say(f"Sleeps{due}" if pause.is_timer else f"Asks{due}: {shown(pause.value)}", "yellow")
        say(f"id {pause.id}", "dim")


def _failures(trail: Trail, outer: str = "") -> Iterator[tuple[str, str, tuple[tuple[str, int, str], ...]]]:
    """Failed tasks with their frames. One that only passed on the error of its subgraph is left out."""
    for visit in (visit for step in trail.steps for visit in step.visits if visit.status == "failed"):
        inner = [each for call in visit.subgraphs for each in _failures(call, f"{outer}{visit.node}|")]
        yield from inner
        if visit.error and visit.frames and all(error != visit.error for _, error, _ in inner):
            yield outer + visit.node, visit.error, visit.frames


def _value_rows(key: str, value: Any) -> Iterator[list[Cell]]:
    """A conversation gets a row for each message, since its end is what one looks for."""
    items = to_json(value) if isinstance(value, list) else None
    if not (items and all(map(_is_message, items))):
        yield [(key, "bold"), shown(value, _width(300))]
        return
    for at in range(len(items))[-(_width(_MOST_ROWS) or len(items)) :]:
        yield [(f"{key}[{at}]", "bold"), shown(value[at], _width(300))]


def _is_message(item: Any) -> bool:
    return isinstance(item, dict) and ("role" in item or str(item.get("$type")).endswith("Message"))


def _next_rows(trail: Trail, state: StoredState) -> Iterator[list[Cell]]:
    """What the state does not tell of the next step: its tasks' own inputs and subgraphs. Failures first."""
    waiting = [
        step for step in trail.steps if step.parent_id == state.checkpoint_id and not step.checkpoint_id
    ]
    visits = [visit for step in waiting for visit in step.visits]
    for visit in sorted(visits, key=lambda visit: (visit.status != "failed", visit.status == "done")):
        inside = [step.checkpoint_id for call in visit.subgraphs for step in call.steps if step.checkpoint_id]
        if (send := state.sends.get(visit.id)) or inside:
            yield [
                visit.node,
                (visit.status, _COLORS.get(visit.status, "dim")),
                f"--at {inside[-1]}" if inside else "",
                shown(send.arg, _width(120)) if send else "",
            ]
    for send in () if visits else state.sends.values():
        yield [send.node, "", "", shown(send.arg, _width(120))]


def _trail_rows(trail: Trail, depth: int, with_ids: bool) -> Iterator[list[Cell]]:
    indent = "  " * depth
    if depth and trail.earlier:
        yield ["", (f"{indent}…", "dim"), "", "", "", "", ""]
    numbers = {step.checkpoint_id: step.step for step in trail.steps}
    previous = None
    for step in trail.steps:
        number: Cell = (str(step.step), "dim" if depth else "")
        ending: list[Cell] = [
            _cut(tally(step.next)) or ("END" if step.checkpoint_id else ""),
            (step.checkpoint_id or "", "dim") if with_ids else "",
        ]
        if step.source == "fork" or (with_ids and previous and step.parent_id != previous):
            origin = f"from step {numbers[step.parent_id]}" if step.parent_id in numbers else ""
            name = f"{indent}(fork)", "magenta"
            yield (
                ["", name, "", "", "", "", origin] if step.visits else [number, name, "", "", *ending, origin]
            )
        previous = step.checkpoint_id or previous
        visits = [visit for visit in step.visits if not (depth and visit.kind == "input")]
        for at, visit in enumerate(visits, 1):
            yield [
                number if at == 1 else "",
                (indent + _name(visit), "dim" if visit.kind != "node" else _COLORS.get(visit.status, "dim")),
                duration(visit.seconds) if visit.attempts and visit.kind in ("node", "task") else "",
                cost(visit.usage),
                *(ending if at == len(visits) else ["", ""]),
                [*_happened(visit, step)],
            ]
            yield from (_call_row(call, indent) for call in visit.calls)
            for inner in visit.subgraphs:
                yield from _trail_rows(inner, depth + 1, with_ids)


def _call_row(call: Call, indent: str) -> list[Cell]:
    name = f"{indent}{'    ' if call.caller_id else '  '}{call.kind} {_cut(call.name)}"
    told = (
        []
        if call.status == "done"
        else [(f"{call.status}{f': {call.error}' if call.error else ''}", "yellow")]
    )
    told += [(f"asked {shown(text, _width(120))}", "dim") for text in (call.request or ())[-1:]]
    told += [(shown(_gist(to_json(call.reply)), _width(120)), "")] if call.reply is not None else []
    return ["", (name, "dim"), duration(call.seconds), cost(call.usage), "", "", told]


def _gist(reply: Any) -> Any:
    """A message's text, or the tools that it asks for. `--json` has the rest."""
    if not _is_message(reply):
        return reply
    asked = [{call.get("name"): call.get("args")} for call in reply.get("tool_calls") or ()]
    return [*filter(None, [reply.get("content")]), *asked] if asked else reply.get("content")


def _cut(names: str) -> str:
    return names if len(names) <= 30 else f"{names[:29]}…"


def _name(visit: Visit) -> str:
    if visit.kind == "update":
        return "(update)" if visit.node == START else f"(update as {visit.node})"
    return "(input)" if visit.kind == "input" else f"@{visit.node}" if visit.kind == "task" else visit.node


def _happened(visit: Visit, step: TrailStep) -> Iterator[tuple[str, str]]:
    keys = [key for key in visit.wrote if key in step.changed or not step.checkpoint_id]
    if len(step.visits) == 1 and step.checkpoint_id and step.parent_id:
        keys = list(step.changed)
    if keys := [key for key in keys if key not in (END, "__return__", "__previous__")]:
        yield f"set {', '.join(keys)}", ""
    if visit.status == "scheduled":
        yield "not finished", "dim"
    if visit.status == "cancelled":
        yield "cancelled", "yellow"
    if visit.attempts > 1:
        yield f"{visit.attempts} attempts", "yellow"
    if visit.error:
        yield (
            (f"failed: {visit.error}", "red")
            if visit.status == "failed"
            else (f"after {visit.error}", "yellow")
        )
    if not visit.subgraphs or any(pause.answered or pause.expired for pause in visit.pauses):
        yield from ((_asked(pause, visit), "yellow") for pause in visit.pauses)
    if visit.escalated:
        yield "escalated", "yellow"
    yield from ((f"dropped {counted(count, 'item')} of {key}", "yellow") for key, count in visit.lost.items())
    yield from ((f"warning: {warning}", "yellow") for warning in visit.warnings)


def _asked(pause: Pause, visit: Visit) -> str:
    if pause.answered:
        return f"{pause.answered_by or 'was'} answered {shown(pause.answer, _width(60))}"
    verb = "asks" if visit.status == "paused" else "asked"
    return "time ran out" if pause.expired else f"{verb} {shown(pause.question, _width(60))}"


def print_blame(key: str, found: Sequence[Blame]) -> None:
    if not found:
        say(f"No step has set {key}: it has its starting value.")
    for number, each in enumerate(found):
        if number:
            say()
        who = {
            "input": "was set by the input",
            "update": "was set by a caller's update" + f" as {each.node}" * (each.node != START),
            "in place": f"was changed in place by {tally(each.nodes)}",
            "pruned": "was set in steps that are not stored, ending",
        }.get(each.how, f"was set by {tally([*each.nodes[:-1], each.node])}")
        say(f"{key} {who} in step {each.step}, {moment(each.created_at)}", "yellow")
        say(f"checkpoint {each.checkpoint_id}", "dim")
        while each.inner:
            each = each.inner
        differences = [*changes({} if each.previous is None else {key: each.previous}, {key: each.value})]
        print_changes(differences)
        if not differences:
            say(f"  {key}: {shown(each.value, _width(300))}")


def print_diff(found: Diff) -> None:
    for sign, state, color in (("---", found.old, "red"), ("+++", found.new, "green")):
        say(f"{sign} {state.thread_id}, step {state.step}, next: {tally(state.next) or 'END'}", color)
    say()
    print_changes(found.changes)
    if not found.changes:
        say("The states are the same.")


def print_changes(found: Sequence[Change]) -> None:
    most = _width(_MOST_CHANGES) or len(found)
    for change in found[:most]:
        key, *rest = change.path
        path = f"{key}" + "".join(f".{part}" if str(part).isidentifier() else f"[{part!r}]" for part in rest)
        if change.kind != "added":
            say(f"- {path}: {shown(change.old, _width(300))}", "red")
        if change.kind != "removed":
            say(f"+ {path}: {shown(change.new, _width(300))}", "green")
    if len(found) > most:
        say(f"{len(found) - most:,} more. A pipe or --json gets them all.", "dim")
