"""LangGraph stores a `DeltaChannel` key as its writes, so its value takes the graph's reducer."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rotonda._blobs import CannotCarry, Snapshot
from rotonda._codec import decode, encode
from rotonda.channels.base import MISSING
from rotonda.engine.plan import Plan
from rotonda.importer._source import Checkpoint


class Deltas:
    """Follows one namespace. `plan` gives its graph's plan or raises, and is called only if need be."""

    def __init__(self, plan: Callable[[str], Plan], load: Callable[[str], Checkpoint]) -> None:
        self._plan = plan
        self._load = load
        self._keys: dict[str, None] = {}
        self._last: Checkpoint | None = None
        self._values: dict[str, Any] = {}  # at the last checkpoint

    def values_at(self, checkpoint: Checkpoint) -> dict[str, Any]:
        stored = checkpoint.body.channel_values
        self._keys.update(dict.fromkeys(checkpoint.metadata.counters_since_delta_snapshot))
        self._keys.update((key, None) for key, value in stored.items() if type(value) is Snapshot)
        values = {key: self._value(key, checkpoint) for key in self._keys}
        self._last, self._values = checkpoint, values
        return {key: value for key, value in values.items() if value is not MISSING}

    def _value(self, key: str, at: Checkpoint) -> Any:
        """Goes back to a checkpoint where the value is known, which is nearly always the parent."""
        newest_first: list[Any] = []
        while (value := self._known(key, at)) is MISSING and at.parent_id:
            parent = self._last if self._last and self._last.id == at.parent_id else self._load(at.parent_id)
            if parent.id >= at.id:
                raise ValueError("a checkpoint is older than its parent")
            if parent.body.channel_versions.get(key) != at.body.channel_versions.get(key):
                newest_first += [row.value for row in reversed(parent.writes) if row.channel == key]
            at = parent
        return self._reduce(key, value, newest_first[::-1]) if newest_first else value

    def _known(self, key: str, at: Checkpoint) -> Any:
        if at is self._last and key in self._values:
            return self._values[key]
        value = at.body.channel_values.get(key, MISSING)
        return value.value if type(value) is Snapshot else value

    def _reduce(self, key: str, value: Any, writes: list[Any]) -> Any:
        channel = self._plan(key).keys.channels[key]
        # The reducer needs real objects, and gets copies since it may change them.
        channel = channel.from_checkpoint(value if value is MISSING else decode(encode(value)))
        for write in decode(encode(writes)):
            try:
                channel.update([write])
            except Exception as error:
                raise CannotCarry(
                    f"The reducer of {key!r} raised {error!r} on a stored write. Give the graph that wrote it."
                ) from error
        return channel.checkpoint()
