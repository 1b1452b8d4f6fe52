"""Turns steps into rows, storing only what changed since the step before.

A checkpoint's `body` is a MessagePack array, in which "encoded" means bytes from the value codec:

| index | content                                                                         |
|-------|---------------------------------------------------------------------------------|
| 0, 1  | step number, time                                                               |
| 2     | each state key with its encoded value if that is small, and otherwise nil       |
| 3     | the schedule: what runs next, the arrivals at each join, the deferred nodes     |
| 4     | the records of the tasks that led here; see `tasks.py`                          |
| 5     | the caller's metadata, encoded, or nil                                          |
| 6, 7  | the checkpoint of each enclosing namespace; the `Marks`                         |
| 8     | the format's number. Format 1 has none                                          |

What runs next is a node's name, `[node, encoded argument, holes, encoded timeout]` for a `Send`, or
`["__start__", writes]` for an input. A hole is `[path, state key, reference]`: the argument holds nil at
that path of dict keys, in place of part of the state.

`spans` maps each larger key to `[chain, last id]`. Ids grow along a chain, so one range query fetches a
value, and the `previous` links pick out its branch. A subgraph's chain may continue a value of the graph
around it. `spans` then also has that value's span, under the chain's negated id, and the chain has only
changes. Its last id is 0 until the first of them.

A "loop" checkpoint deletes its parent's task rows, since its own records replace them. If it is not the
row that follows its parent, it leaves an empty task row with the checkpoint id `<parent id>>` and its own
id as the slot, by which history finds it. Pruning leaves such a row too when it keeps a checkpoint and
removes its child, with the child's records less their writes.
"""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from rotonda._codec import encode, encode_as, refusal
from rotonda._records import Step, TaskRecord, Write
from rotonda.checkpoint._delta import Tracker, is_appending
from rotonda.checkpoint._rows.frames import Frames, checkpoint_label, piece_label
from rotonda.checkpoint._rows.references import WHOLE, Hole, Referrer
from rotonda.checkpoint._rows.tasks import encode_write, pack_plain, task_fields
from rotonda.checkpoint.backend import FORMAT, CheckpointRow, PieceRow, Span
from rotonda.constants import START
from rotonda.errors import SerializationError
from rotonda.types import Send

_INLINE = 96  # bytes: a value up to this size is repeated in every checkpoint's row
_INLINE_INPUT = 256  # an input is in one row only

Place = bytes | Span  # a small value's one piece, or where the pieces of a large one are
# By state key, by number for the large values of an input, and by a chain's negated id for what it continues.
Spans = dict[str | int, Span]


class Base(NamedTuple):
    """A large value in the database, which a subgraph's chains may continue."""

    span: Span
    tracker: Tracker
    links: Spans  # what its own chain continues


class Amendment(NamedTuple):
    """An input's row once more, pointing into the next step's pieces, and those of its own that it then spares."""

    row: CheckpointRow
    spared: list[Span]


_last_piece_id = 0


def _piece_id(after: int) -> int:
    """Unique within a thread. The random part keeps two forks apart on hosts whose clocks are behind."""
    global _last_piece_id
    now = max(time.time_ns(), after + 1) + int.from_bytes(os.urandom(3), "big")
    # No call between reading and writing the last id, so threads cannot draw the same one.
    new = _last_piece_id = now if now > _last_piece_id else _last_piece_id + 1
    return new


class StepWriter:
    """Remembers the values of the last step that was written or loaded."""

    def __init__(self, frames: Frames, namespace: str, inherited: Sequence[Base] = ()) -> None:
        self._inherited = inherited
        self._frames = frames
        self._namespace = namespace
        self._metadata: Mapping[str, Any] | None = None
        self._encoded_metadata: bytes | None = None
        self.prime({}, {}, {})

    def prime(self, trackers: dict[str, Tracker], places: dict[str, Place], links: Spans) -> None:
        self._links = links  # for each chain that starts with a change
        self._trackers = trackers
        self._places = places
        self._input: dict[str, tuple[bytes, Span]] = {}  # the large values of an input just stored
        self._handed: dict[str, tuple[Tracker, Span]] = {}  # those that a graph around had stored already
        self._appended: dict[str, Span] = {}  # the pieces that add just such a value to its key's list
        self._input_row: tuple[CheckpointRow, Spans, bytes] | None = None  # with its spans and its body
        self.amendment: Amendment | None = None  # of the row before the last

    @property
    def latest(self) -> tuple[dict[str, Place], dict[str, Tracker]]:
        return self._places, self._trackers

    def bases(self) -> list[Base]:
        """The large values of the last step."""
        bases = []
        for key, place in self._places.items():
            if type(place) is tuple:
                bases.append(Base(place, self._trackers[key].copy(), self._links_under([place])))
        return bases

    def write(
        self, step: Step, unchanged: Mapping[str, Any] | None = None
    ) -> tuple[CheckpointRow, list[PieceRow], list[str]]:
        """The step's row, its new pieces, and the keys that changed."""
        pieces: list[PieceRow] = []
        moved: dict[str, Tracker | None] = {}  # for each key that changed, the tracker to go back to
        try:
            places, spans = self._track(step.values, unchanged, pieces, moved)
            row = self._row(step, places, spans, pieces)
        except BaseException:
            for key, tracker in moved.items():
                self._trackers[key] = tracker or Tracker()
            raise
        before, self._places = self._places, places
        changed = [*moved]
        if len(self._trackers) > len(places):
            for key in before.keys() - places.keys():
                del self._trackers[key]
                changed.append(key)
        return row, pieces, changed

    def _track(
        self,
        values: dict[str, Any],
        unchanged: Mapping[str, Any] | None,
        pieces: list[PieceRow],
        moved: dict[str, Tracker | None],
    ) -> tuple[dict[str, Place], Spans]:
        trackers, before = self._trackers, self._places
        places: dict[str, Place] = {}
        spans: Spans = {}
        for key, value in values.items():
            if (tracker := trackers.get(key)) is None:
                tracker = trackers[key] = Tracker()
            old = before.get(key)
            if self._handed and type(old) is not tuple and (handed := self._as_handed(key, value)):
                trackers[key], span = handed
                places[key], spans[key], moved[key] = span, span, None
                continue
            # A small value needs no way back: a new tracker gives the same bytes for it.
            undo = tracker.copy() if type(old) is tuple else None
            try:
                change = None if unchanged and unchanged.get(key, self) is value else tracker.update(value)
            except SerializationError as error:
                raise refusal(error, f"The value of state key {key!r}", key) from error
            if change is None or (change[0] and change[1] == old):
                place = before[key]
            else:
                moved[key] = undo
                is_whole, piece = change
                place = (
                    piece if is_whole and len(piece) <= _INLINE else self._keep(key, value, change, pieces)
                )
            places[key] = place
            if type(place) is tuple:
                spans[key] = place
        return places, spans

    def _keep(self, key: str, value: Any, change: tuple[bool, bytes], pieces: list[PieceRow]) -> Span:
        """Start a chain with a whole value, or go on with the key's."""
        is_whole, piece = change
        if is_whole:
            return self._from_input(key, piece) or self._start_chain(value, piece, pieces)
        base = self._places[key]
        span = self._add_piece(base, None, pieces) if isinstance(base, bytes) else base
        span = self._add_piece(piece, span, pieces)
        if key in self._input and is_appending(piece, self._input[key][0]):
            self._appended[key] = span
        return span

    def _start_chain(self, value: Any, whole: bytes, pieces: list[PieceRow]) -> Span:
        """What a subgraph is handed is not stored again. Its chain is its own, so that others need not fetch it."""
        for span, tracker, links in self._inherited:
            if (change := tracker.branch(value, len(whole))) is not None:
                empty = self._link(span, links)
                return self._add_piece(change, empty, pieces) if change else empty
        return self._add_piece(whole, None, pieces)

    def _link(self, span: Span, links: Spans) -> Span:
        empty = _piece_id(max(span)), 0
        self._links |= {**links, -empty[0]: span}
        return empty

    def _inherit(self, value: Any) -> tuple[Tracker, Span] | None:
        for span, tracker, links in self._inherited:
            if twin := tracker.if_holding(value):
                return twin, self._link(span, links)
        return None

    def _as_handed(self, key: str, value: Any) -> tuple[Tracker, Span] | None:
        if key in self._handed and (twin := self._handed[key][0].if_holding(value)):
            return twin, self._handed[key][1]
        return None

    def _links_under(self, spans: Iterable[Span]) -> Spans:
        links: Spans = {}
        for chain, _ in spans:
            while -chain in self._links:
                links[-chain] = self._links[-chain]
                chain = links[-chain][0]
        return links

    def _add_piece(self, piece: bytes, span: Span | None, pieces: list[PieceRow]) -> Span:
        chain, previous = span or (0, 0)
        new = _piece_id(previous)
        chain = chain or new
        pieces.append((chain, new, previous, self._frames.close(piece, piece_label(chain, new, previous))))
        return chain, new

    def _from_input(self, key: str, piece: bytes) -> Span | None:
        stored, span = self._input.get(key, (None, None))
        return span if stored == piece else None

    def _row(
        self, step: Step, places: dict[str, Place], spans: Spans, pieces: list[PieceRow]
    ) -> CheckpointRow:
        inline: Mapping[str, Any] = places
        referrer = None
        if spans:
            inline = {key: None if key in spans else at for key, at in places.items()}
            referrer = Referrer(step.values, spans, step.ran)
        ran = []
        for task in step.ran:  # before Python 3.12 a comprehension costs a call
            ran.append(self._task(task, step.values, referrer, spans))
        new_input: dict[str, tuple[bytes, Span]] = {}
        handed: dict[str, tuple[Tracker, Span]] = {}
        scheduled: list[Any] = []
        for target in step.next:
            if isinstance(target, str):
                scheduled.append(target)
            elif target.node == START and _are_writes(target.arg):
                scheduled.append((START, self._store_input(target.arg, spans, pieces, new_input, handed)))
            else:
                scheduled.append(_send(target, referrer, step.ran))
        if step.metadata is not self._metadata:
            self._encoded_metadata = (
                encode_as(dict(step.metadata), "The run's metadata") if step.metadata else None
            )
            self._metadata = step.metadata
        if self._links:
            spans |= self._links_under(spans.values())
        schedule = scheduled, step.joins, step.deferred
        body = (
            step.number,
            step.created,
            inline,
            schedule,
            ran,
            self._encoded_metadata,
            step.parents,
            step.marks,
            FORMAT,
        )
        row = CheckpointRow(
            self._namespace, step.id, step.parent_id, step.source, pack_plain(spans) if spans else b"", b""
        )
        row.body = self._frames.close(packed := pack_plain(body), checkpoint_label(row))
        self.amendment = self._input_row and self._amend(*self._input_row, spans)
        self._input, self._handed, self._appended = new_input, handed, {}
        self._input_row = (row, spans, packed) if new_input else None
        return row

    def _amend(self, row: CheckpointRow, spans: Spans, body: bytes, now: Spans) -> Amendment | None:
        """Items that an input added to a list are then stored once, in the list's chain."""
        moves = {}
        for key, (_, own) in self._input.items():
            if (to := self._appended.get(key)) and to == now.get(key) and to[0] == spans.get(key, own)[0]:
                moves[own] = to
        if not moves or not moves.keys().isdisjoint(now.values()):
            return None
        moved = pack_plain({name: moves.get(span, span) for name, span in spans.items()})
        row = CheckpointRow(row.namespace, row.id, row.parent_id, row.source, moved, b"")
        row.body = self._frames.close(body, checkpoint_label(row))
        return Amendment(row, [*moves])

    def _task(
        self,
        task: TaskRecord,
        values: dict[str, Any],
        referrer: Referrer | None,
        spans: Spans,
    ) -> tuple[Any, ...]:
        writes: list[Any] | None = None
        if task.writes is not None:
            writes = []
            for key, value in task.writes:
                if values.get(key, self) is value:
                    writes.append((key, WHOLE))
                elif referrer and (part := referrer.to_part(key, value)):
                    writes.append((key, part))
                elif handed := self._as_handed(key, value):
                    writes.append((key, _numbered(handed[1], spans)))
                else:
                    data = encode_write(task.node, key, value)
                    span = self._from_input(key, data)
                    writes.append((key, _numbered(span, spans) if span else data))
        goto = [(to.node,) if isinstance(to, Send) else to for to in task.goto] if task.goto else ()
        return task_fields(task, writes, goto)

    def _store_input(
        self,
        writes: Sequence[Write],
        spans: Spans,
        pieces: list[PieceRow],
        large: dict[str, tuple[bytes, Span]],
        handed: dict[str, tuple[Tracker, Span]],
    ) -> list[tuple[str, bytes | int]]:
        """A large value becomes a piece, which the next step shares if it takes the value as it is."""
        stored: list[tuple[str, bytes | int]] = []
        for key, value in writes:
            if inherited := self._inherit(value):
                handed[key] = inherited
                stored.append((key, _numbered(inherited[1], spans)))
            elif len(piece := encode_write(START, key, value)) <= _INLINE_INPUT:
                stored.append((key, piece))
            else:
                span = self._start_chain(value, piece, pieces)
                large[key] = piece, span
                stored.append((key, _numbered(span, spans)))
        return stored


def _numbered(span: Span, spans: Spans) -> int:
    spans[number := len(spans) + 1] = span
    return number


def _are_writes(argument: Any) -> bool:
    return type(argument) is list and all(
        type(write) is tuple and len(write) == 2 and type(write[0]) is str for write in argument
    )


def _send(send: Send, referrer: Referrer | None, ran: Sequence[TaskRecord]) -> tuple[Any, ...]:
    holes: list[Hole] = []
    argument = referrer.hollow(send.arg, holes) if referrer else send.arg
    try:
        return send.node, encode(argument), holes, None if send.timeout is None else encode(send.timeout)
    except SerializationError as error:
        senders = (f" from node {task.node!r}" for task in ran if any(to is send for to in task.goto))
        raise refusal(error, f"The Send{next(senders, '')} to node {send.node!r}") from error
