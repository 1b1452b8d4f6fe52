"""The model and tool calls of a step, for people to read."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from rotonda._records import CALLS, Saved, TaskRecord
from rotonda._secrets import MASK, Scrubber, mask, without_inputs
from rotonda.engine.call_book import reply_in
from rotonda.engine.requests import requests_of
from rotonda.observe._json import to_json


@dataclass(frozen=True, slots=True)
class Call:
    """One call of a model or a tool."""

    id: str
    kind: Literal["model", "tool"]
    name: str
    status: Literal["done", "failed", "paused", "discarded"]  # a reply is discarded when its node fails
    caller_id: str | None  # of the tool call that it was made in
    started_at: float  # Unix time
    ended_at: float
    seconds: float
    usage: Mapping[str, float]
    error: str | None
    reply: Any = None  # with `replies=True`
    request: tuple[str, ...] | None = None  # likewise, if it was kept: the settings, then each message


class Contents:
    """What a step's calls were asked and answered. Secrets are hidden by their values too."""

    def __init__(self, before: Saved, after: Saved | None, secret: Collection[str]) -> None:
        self._records = {each.slot: each for each in (after.step.ran if after else before.tasks.values())}
        self._requests = requests_of(self._records.values(), before.step.values)
        self._secret = secret
        self._scrubber = scrubber_for(before, after, secret) if secret or self._requests else Scrubber(())

    def reply(self, slot: str) -> Any:
        record = self._records.get(slot)
        if not (record and record.writes and record.call):
            return None
        task = self._records.get(record.call.root)
        if task and any(key in self._secret for key, _ in task.writes or ()):
            return MASK  # the secret may be made of it in any way
        reply = mask(reply_in(record) if record.kind == "model" else record.writes[-1][1], self._secret)
        if self._scrubber and (scrubbed := self._scrubber.scrub(plain := to_json(reply))) != plain:
            return scrubbed
        return reply

    def request(self, slot: str) -> tuple[str, ...] | None:
        texts = self._requests.get(slot)
        return None if texts is None else tuple(self._scrubber.scrub(texts))


def scrubber_for(before: Saved, after: Saved | None, secret: Collection[str]) -> Scrubber:
    tasks = after.step.ran if after else before.tasks.values()
    held = [(task.writes, task.answers) for task in tasks]
    return Scrubber(secret, before.step.values, before.step.next, after and after.step.values, held)


def calls_by_task(
    records: Sequence[TaskRecord], contents: Contents | None, has_secrets: bool
) -> dict[str, list[Call]]:
    """By the slot of the nearest node or `@task` around each, in the order in which they began."""
    by_id = {record.call.id: record for record in records if record.call and record.kind in CALLS}
    found: dict[str, list[Call]] = {}
    for record in sorted(by_id.values(), key=lambda record: record.started):
        if record.call and record.kind in ("model", "tool"):
            callers = [*_callers(record, by_id)]
            tool = callers[0].call if callers and callers[0].kind == "tool" else None
            slot = next((each.slot for each in callers if each.kind == "task"), record.call.root)
            found.setdefault(slot, []).append(
                Call(
                    record.call.id,
                    record.kind,
                    record.node,
                    "done"
                    if record.done
                    else "failed"
                    if record.error
                    else "paused"
                    if record.pauses
                    else "discarded",
                    tool.id if tool else None,
                    record.started,
                    record.started + record.seconds,
                    record.seconds,
                    (record.notes or {}).get("usage", {}),
                    error_of(record, has_secrets),
                    contents and contents.reply(record.slot),
                    contents.request(record.slot) if contents else None,
                )
            )
    return found


def error_of(record: TaskRecord, has_secrets: bool) -> str | None:
    if not record.error:
        return None
    return without_inputs(repr(record.error)) if has_secrets else repr(record.error)


def _callers(record: TaskRecord, by_id: Mapping[str, TaskRecord]) -> Iterator[TaskRecord]:
    while record.call and (caller := by_id.get(record.call.caller)):
        yield (record := caller)
