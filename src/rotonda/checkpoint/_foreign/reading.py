"""One thread of a saver, read through `get_tuple` and `list`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from rotonda._base.copies import detached
from rotonda._records import Saved, checkpoint_id
from rotonda.checkpoint._foreign.calls import Calls
from rotonda.checkpoint._foreign.envelopes import KEY, Envelope, decoded, envelope_of
from rotonda.checkpoint._foreign.shapes import id_named_by, metadata_of, step_of
from rotonda.checkpoint._rows.frames import Frames
from rotonda.errors import StorageError

_FIRST_PAGE = 16


class Found(NamedTuple):
    """A `CheckpointTuple`, with its envelopes opened."""

    id: str
    given: Any
    envelope: Envelope


class Reader:
    def __init__(self, calls: Calls, frames: Frames, namespace: str, lenient: bool = False) -> None:
        self._calls = calls
        self._frames = frames
        self._at = frames.thread_id, namespace
        self._lenient = lenient

    def get(self, wanted: str | None) -> Found | None:
        """The newest, unless one is named."""
        try:
            given = self._calls.call("get_tuple", self._calls.config(*self._at, wanted))
        except Exception as error:
            self._frames.name_thread(error)
            raise
        # A saver that keeps no history gives its one checkpoint for any id.
        return self._found(given) if given and wanted in (None, given.checkpoint["id"]) else None

    def older(self, before: str | None, size: int = _FIRST_PAGE) -> Iterator[Found]:
        """Newest first. Pages double, and each is asked for from the last id: a saver may ignore both options."""
        while True:
            cut = before and self._calls.config(*self._at, before)
            page = self._calls.list(self._calls.config(*self._at, None), before=cut or None, limit=size)
            own = {each.checkpoint["id"]: each for each in page if self._is_here(each)}
            ids = sorted((id for id in own if before is None or id < before), reverse=True)
            yield from (self._found(own[id]) for id in ids)
            if len(page) != size:
                return
            before, size = ids[-1] if ids else before, size * 2

    def read(
        self, wanted: str | None, before: str | None, limit: int | None, filter: Mapping[str, Any] | None
    ) -> Iterator[Saved]:
        """The filter is applied here, so that it means the same with every saver."""
        is_one = wanted or (limit == 1 and not before and not filter)
        left, above = float("inf") if limit is None else limit, None
        if left <= 0:
            return
        size = limit if limit and not filter else _FIRST_PAGE
        for found in [self.get(wanted)] if is_one else self.older(before, size):
            if found is None or (before and found.id >= before):
                return
            saved, above = self.saved(found, above), found
            if all(metadata_of(saved.step).get(name) == value for name, value in (filter or {}).items()):
                left -= 1
                yield saved
            if not left:  # before another page is asked for
                return

    def saved(self, found: Found, above: Found | None = None) -> Saved:
        given, envelope = found.given, found.envelope
        parent_id, metadata = id_named_by(given.parent_config), given.metadata or {}
        step = step_of(given.checkpoint, metadata, parent_id, envelope, self._frames, self._lenient)
        step.values = detached(step.values)  # a saver may hand out the objects that it keeps
        records, is_closed = envelope.tasks, envelope.closed
        for id in envelope.children:
            child = above if above and above.id == id else self.get(id)
            if child and (outline := child.envelope.outline):
                # After steps that were not stored, the child's tasks are another step's.
                records, is_closed = outline.ran if outline.number == step.number + 1 else [], True
                break
        tasks = {task.slot: task for task in decoded(records, self._frames, self._lenient)}
        return Saved(*self._at, step, tasks, is_closed)

    def _is_here(self, given: Any) -> bool:
        return bool((given.config["configurable"].get("checkpoint_ns") or "") == self._at[1])

    def _found(self, given: Any) -> Found:
        writes = given.pending_writes or ()
        envelope = envelope_of(given.checkpoint, writes, self._frames)
        if envelope.outline is None and KEY in (given.checkpoint.get("channel_versions") or ()):
            raise StorageError(
                f"The saver gave a checkpoint of thread {self._at[0]!r} without the value of {KEY}, which says "
                "what runs next. It must give back all of the channel_values that it was given."
            )
        if latest := max((id for id, channel, _ in writes if channel == KEY), default=None):
            checkpoint_id(latest)  # so that later envelopes sort after it, whatever this host's clock says
        return Found(given.checkpoint["id"], given, envelope)
