"""Replies for the tool calls that new input leaves behind. Models refuse a conversation in which one has none."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rotonda.channels.base import MISSING
from rotonda.engine.standing import answered_call
from rotonda.engine.transition import due
from rotonda.graph._messages import langchain_messages, with_ids
from rotonda.types import Command

if TYPE_CHECKING:
    from rotonda._records import TaskRecord, Write
    from rotonda.engine.run import Run
    from rotonda.engine.state import Values


def replies(run: Run, values: Values, given: Sequence[Write]) -> list[Write]:
    """The writes that go before the input's. A call that the input answers or removes gets none."""
    keys, writes = run.plan.keys, []
    for key in sorted(keys.conversations.union(key for key, _ in given if keys.accumulates(key))):
        said: Any = values.get(key)
        later = _said_since(said) if key in keys.conversations else []
        before = said[: len(said) - len(later)] if later else said
        calls = [call for call in _open_calls(before) if not later or call["id"] in _unanswered(said)]
        for write in (write for name, write in given if name == key and calls):
            if (after := keys.tried(values, key, write)) is not MISSING:
                left = _unanswered(after if isinstance(after, list) else ())
                calls = [call for call in calls if call["id"] in left]
        if calls:
            closing = with_ids([_reply(run, call) for call in calls])
            if later:  # a reply has to follow its call directly
                closing = [langchain_messages.RemoveMessage("__remove_all__"), *before, *closing, *later]
            writes.append((key, closing))
    return writes


def _said_since(messages: Any) -> list[Any]:
    """What an edit has added after the model's last calls and their replies."""
    if not isinstance(messages, list):
        return []
    places = reversed(range(len(messages)))
    first = next((at + 1 for at in places if getattr(messages[at], "tool_calls", None)), len(messages))
    while first < len(messages) and getattr(messages[first], "type", None) == "tool":
        first += 1
    return messages[first:]


def _open_calls(messages: Any) -> list[Any]:
    """Of the model's last message, if only replies have followed it."""
    answered = set()
    for message in reversed(messages) if isinstance(messages, list) else ():
        if getattr(message, "type", None) != "tool":
            calls = getattr(message, "tool_calls", ()) if getattr(message, "type", None) == "ai" else ()
            return [call for call in calls if call["id"] and call["id"] not in answered]
        answered.add(getattr(message, "tool_call_id", None))
    return []


def _unanswered(messages: Sequence[Any]) -> set[str]:
    asked = {call["id"] for message in messages for call in getattr(message, "tool_calls", None) or ()}
    return asked.difference(map(answered_call, messages))


def _reply(run: Run, call: Mapping[str, Any]) -> Any:
    records = [*_records_of(run, call)]
    for record in sorted(records, key=lambda each: -each.started):  # a corrected call has run twice
        for message in _items_in(record.writes if record.done else None):
            if getattr(message, "tool_call_id", None) == call["id"]:
                return message
    return langchain_messages.ToolMessage(
        _fate(run, records), name=call["name"], tool_call_id=call["id"], status="error"
    )


def _items_in(result: Any) -> Iterator[Any]:
    """A tool may return its reply alone, in a list, or in the update of a Command."""
    if isinstance(result, Command):
        yield from _items_in(result.update)
    elif isinstance(result, (list, tuple, dict)):
        for part in result.values() if isinstance(result, dict) else result:
            yield from _items_in(part)
    else:
        yield result


def _records_of(run: Run, call: Mapping[str, Any]) -> Iterator[TaskRecord]:
    """Of the tasks that may have run it, and of their calls of its tool."""
    tasks = due(run.plan, run.at.next)
    for task in [task for task in tasks if task.send and _carries(task.send.arg, call)] or tasks:
        if task.slot in run.records:
            yield run.records[task.slot]
        for record in run.calls.get(task.slot, ()):
            if record.kind == "tool" and record.node == call["name"]:
                yield record
    yield from (record for record in run.resumption.dropped_tools if record.node == call["name"])


def _carries(argument: Any, call: Mapping[str, Any]) -> bool:
    sent = [argument.get("tool_call", argument)] if isinstance(argument, dict) else argument
    return isinstance(sent, list) and any(
        isinstance(each, dict) and each.get("id") == call["id"] for each in sent
    )


def _fate(run: Run, records: Sequence[TaskRecord]) -> str:
    """An error's own words are left out: they were not meant for the model."""
    unfinished = [record for record in records if not record.done]
    own = [record for record in unfinished if record.kind == "tool"] or unfinished
    thread = run.recorder.lease.thread if run.recorder else None
    if any(record.waiting for record in own):
        return "This call was not completed: it was waiting for an answer, and new input came instead."
    if errors := [record.error for record in unfinished if record.error is not None]:
        return f"This call has no result: the run failed with {type(errors[0]).__name__}. It may have taken effect."
    if thread and thread.status == "interrupted" and not records:
        return "This call was not run: new input came first."
    return "This call has no result: the run was stopped before it finished. It may have taken effect."
