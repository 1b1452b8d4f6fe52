"""The state's keys: how writes change them, and what nodes and callers see of them.

A state is a plain dict that is never changed once made; applying writes gives a new one.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from rotonda._base.copies import detached
from rotonda._base.diagnostics import add_note, listed
from rotonda.channels._face import overwritten
from rotonda.channels.base import MISSING, BaseChannel
from rotonda.errors import InvalidUpdateError
from rotonda.types import Overwrite

Values = dict[str, Any]

_CHANNELS = ":channels"  # where a state keeps the live objects behind its channel keys


class Writer(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def writes(self) -> Sequence[tuple[str, Any]] | None: ...

    def reject(self, error: BaseException) -> None: ...


@dataclass(slots=True)
class Writes:
    """Some of a task's writes, or writes that are no task's."""

    name: str
    writes: Sequence[tuple[str, Any]] | None
    of: Writer | None = None

    def reject(self, error: BaseException) -> None:
        if self.of:
            self.of.reject(error)


@dataclass(slots=True)
class View:
    """Some keys of the state, in the shape that one reader wants."""

    keys: Collection[str]  # in order
    bare: bool = False  # the one key's value, rather than a dict
    model: Callable[..., Any] | None = None  # the dataclass or pydantic model to build
    managed: Mapping[str, Callable[[int], Any]] | None = None

    def read(self, values: Values, remaining_steps: int = 0, plain: bool = False) -> Any:
        """If `plain`, a dict stays a dict, and has no managed values."""
        if self.bare:
            return values.get(*self.keys)
        seen = {}
        for key in self.keys:  # before Python 3.12 a comprehension costs a call
            if key in values:
                seen[key] = values[key]
        if plain:
            return seen
        if self.managed:
            seen.update((key, compute(remaining_steps)) for key, compute in self.managed.items())
        return seen if self.model is None else self.model(**seen)

    def plain(self, values: Values) -> Any:
        return self.read(values, 0, True)


@dataclass(slots=True)
class Keys:
    """How each key takes writes. One that has neither a reducer nor a channel keeps the last value."""

    writable: Collection[str]
    reducers: dict[str, Callable[[Any, Any], Any]] = field(default_factory=dict)
    starts: dict[str, Callable[[], Any]] = field(default_factory=dict)
    channels: dict[str, BaseChannel] = field(default_factory=dict)
    untracked: frozenset[str] = frozenset()
    secret: frozenset[str] = frozenset()
    conversations: frozenset[str] = frozenset()  # those that `add_messages` reduces
    # Keys whose reducer is known to leave its arguments alone, and how to make one write of many to a value
    pure: dict[str, Callable[[Any, list[Any]], list[Any]]] = field(default_factory=dict)

    def restore(self, stored: Mapping[str, Any]) -> Values:
        values = dict(stored)
        for key, start in self.starts.items():
            if key not in stored:
                values[key] = start()
        if self.channels:
            live = values[_CHANNELS] = {}
            for key, template in self.channels.items():
                live[key] = template.from_checkpoint(values.get(key, MISSING))
                _show(values, key, live[key])
        return values

    def stored(self, values: Values) -> Values:
        if not self.channels:
            return values
        stored = {key: value for key, value in values.items() if key not in self.channels}
        saved = ((key, channel.checkpoint()) for key, channel in stored.pop(_CHANNELS).items())
        stored.update((key, value) for key, value in saved if value is not MISSING)
        return stored

    def replaced(self, values: Values, stored: Mapping[str, Any]) -> Values:
        """The state with these keys as given, in the form that `stored` has them in."""
        after = {**values, **stored}
        if self.channels:
            live = after[_CHANNELS] = dict(values[_CHANNELS])
            for key in stored.keys() & live.keys():
                live[key] = self.channels[key].from_checkpoint(stored[key])
                _show(after, key, live[key])
        return after

    def accumulates(self, key: str) -> bool:
        return key in self.reducers or key in self.channels

    def may_change(self, key: str) -> bool:
        """Whether a write may change the key's value in place."""
        return self.accumulates(key) and key not in self.pure

    def tried(self, values: Values, key: str, write: Any) -> Any:
        """What one write would make of a key's value, or `MISSING` if it is refused."""
        try:
            return self.apply(values, [Writes("", [(key, detached(write))])], trial=True, is_step=False)[key]
        except Exception:
            return MISSING

    def apply(
        self,
        values: Values,
        writers: Sequence[Writer],
        *,
        trial: bool = False,
        is_step: bool = True,
        changed: set[str] | None = None,
    ) -> Values:
        """The state after these writes. Writers to a key that cannot take them are rejected.

        A `trial` leaves no trace, even if a reducer works in place. Only a step expires ephemeral keys.
        Each channel adds its key to `changed`, or takes it out.
        """
        after = values.copy()
        if len(writers) == 1 and not self.channels:
            writes = writers[0].writes or ()
            for key, value in writes:
                if key in self.reducers or type(value) is Overwrite:
                    break
                after[key] = value
            else:
                if len(writes) < 2 or len(dict(writes)) == len(writes):
                    return after  # each write simply replaced a key of its own
        grouped: dict[str, list[Any]] = {}
        for writer in writers:
            for key, value in writer.writes or ():
                if key in grouped:
                    grouped[key].append(value)
                else:
                    grouped[key] = [value]
        key = ""
        try:
            for key, given in grouped.items():
                if key in self.reducers:
                    after[key] = self._reduce(key, after.get(key, MISSING), given, trial)
                elif key not in self.channels:
                    if len(given) > 1:
                        raise _conflict(key, writers)
                    after[key] = given[0].value if type(given[0]) is Overwrite else given[0]
            if self.channels:
                live = after[_CHANNELS] = {}
                for key, channel in values[_CHANNELS].items():
                    live[key] = detached(channel) if trial and key in grouped else channel.copy()
                    if is_step or key in grouped:
                        is_changed = live[key].update(grouped.get(key, ()))
                        if changed is not None:
                            (changed.add if is_changed else changed.discard)(key)
                    _show(after, key, live[key])
        except Exception as error:
            if not isinstance(error, InvalidUpdateError):
                add_note(error, f"While the reducer of {key!r} took the update of {_authors(key, writers)}")
            for writer in _writers_of(key, writers):
                writer.reject(error)
            raise
        return after

    def finish(self, values: Values) -> list[str]:
        """Tell the channels of a state that was just made that nothing more is scheduled. Returns those it changed."""
        changed = [key for key, channel in values[_CHANNELS].items() if channel.finish()]
        for key in changed:
            _show(values, key, values[_CHANNELS][key])
        return changed

    def consumed(self, values: Values, keys: Collection[str]) -> Values:
        """The state once the subscribers of these keys have run. A barrier then waits again."""
        for key in self.channels.keys() & keys:
            if (channel := values[_CHANNELS][key].copy()).consume():
                values = {**values, _CHANNELS: {**values[_CHANNELS], key: channel}}
                _show(values, key, channel)
        return values

    def is_idempotent(self, key: str, value: Any) -> bool:
        """Whether the key's reducer, given its own value as an update, is not seen to change it."""
        try:
            return bool(self.reducers[key](detached(value), detached(value)) == value)
        except Exception:  # the step itself will report that
            return True

    def _reduce(self, key: str, value: Any, writes: list[Any], trial: bool) -> Any:
        replacements = [new for new in map(overwritten, writes) if new is not MISSING]
        if len(replacements) > 1:
            raise InvalidUpdateError(
                f"At key {key!r}: can receive only one Overwrite value per super-step, and got "
                f"{len(replacements)}. Let one node overwrite it, or run those nodes one after another."
            )
        if replacements:
            return replacements[0]
        reducer = self.reducers[key]
        if key not in self.pure:
            if value is MISSING:  # the first write becomes the value, and its task's record must not change
                writes = [detached(writes[0]), *writes[1:]] if len(writes) > 1 else writes
            elif trial:
                value = detached(value)
        elif len(writes) > 2:
            writes = self.pure[key](value, writes)  # one copy of the value, not one per write
        for write in writes:
            value = write if value is MISSING else reducer(value, write)
        return value


def _show(values: Values, key: str, channel: BaseChannel) -> None:
    if channel.is_available():
        values[key] = channel.get()
    else:
        values.pop(key, None)


def _writers_of(key: str, writers: Sequence[Writer]) -> list[Writer]:
    return [writer for writer in writers if any(written == key for written, _ in writer.writes or ())]


def _authors(key: str, writers: Sequence[Writer]) -> str:
    return listed(dict.fromkeys(writer.name for writer in _writers_of(key, writers)))


def _conflict(key: str, writers: Sequence[Writer]) -> InvalidUpdateError:
    several = len({writer.name for writer in _writers_of(key, writers)}) > 1
    who = (
        f"nodes {_authors(key, writers)} each wrote it"
        if several
        else f"node {_authors(key, writers)} wrote it more than once"
    )
    return InvalidUpdateError(
        f"At key {key!r}: Can receive only one value per step, but {who}.\n"
        f"To keep them all, give it a reducer:  {key}: Annotated[list, operator.add]"
    )
