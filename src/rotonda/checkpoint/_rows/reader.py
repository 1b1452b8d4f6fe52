"""Turns rows back into steps, a page at a time."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from typing import Any, cast

from rotonda._records import Marks, Saved, Source, Step, TaskRecord
from rotonda.checkpoint._delta import Tracker
from rotonda.checkpoint._rows.frames import Frames, checkpoint_label, piece_label, task_label, unpack
from rotonda.checkpoint._rows.references import fill, resolve
from rotonda.checkpoint._rows.tasks import decode_task, identity_in, notes_in
from rotonda.checkpoint._rows.writer import Place, Spans
from rotonda.checkpoint.backend import Backend, CheckpointRow, PieceRow, Span, TaskRow
from rotonda.errors import CorruptCheckpointError
from rotonda.types import Send

# The "loop" child of a checkpoint is nearly always the next row. One that is not leaves a task row under
# its parent's id plus this suffix, with its own id as the slot. So no index on parents is needed.
LINK = ">"
# What `put` and `put_writes` were given, and a step has no place for, lies in task rows under this suffix.
GIVEN = "+"

_FIRST_PAGE, _LARGEST_PAGE = 16, 128


class Stored:
    """A checkpoint's row, checked and unpacked, with its values still encoded."""

    def __init__(self, row: CheckpointRow, frames: Frames) -> None:
        if type(row.spans) is not bytes:
            raise frames.damaged("a row does not match its checksum")
        self.row = row
        body = unpack(frames.open(row.body, checkpoint_label(row)))
        self.number, self.created, self.inline, self.schedule, self.ran, self.metadata, *rest = body
        self.parents, marks, *format = rest
        self.marks: Marks = marks if format else marks | {"by_position": True}  # format 1 has no number
        spans = unpack(row.spans) if row.spans else {}
        self.spans: dict[str | int, Span] = {name: (chain, last) for name, (chain, last) in spans.items()}

    def place(self, key: str) -> Place:
        return self.spans.get(key) or self.inline[key]


class Reader:
    """Reads one namespace of one thread."""

    def __init__(self, backend: Backend, frames: Frames, namespace: str, lenient: bool = False) -> None:
        self._backend = backend
        self._frames = frames
        self._at = frames.thread_id, namespace
        self._lenient = lenient
        self._chains: dict[int, dict[int, PieceRow]] = {}
        self._links: Spans = {}  # what the fetched chains continue
        self._task_rows: dict[str, list[TaskRow]] = {}
        self.found = False  # whether the namespace has shown any checkpoint

    def read(
        self,
        checkpoint_id: str | None,
        before: str | None,
        limit: int | None,
        filter: Mapping[str, Any] | None,
    ) -> Iterator[Saved]:
        left = float("inf") if limit is None else limit
        size = _FIRST_PAGE if filter else int(min(left, _FIRST_PAGE))
        if left <= 0:
            return
        rows, above = self._first_rows(checkpoint_id, before, size)
        while rows:
            for saved in self._page(rows, above, filter):
                yield saved
                if (left := left - 1) <= 0:
                    return
            if checkpoint_id is not None or len(rows) < size:
                return
            size = min(size * 2, _LARGEST_PAGE)
            size = size if filter else int(min(left, size))
            rows, above = self._backend.older(*self._at, rows[-1].id, size), rows[-1]

    def load(
        self, checkpoint_id: str | None, before: str | None, warm: Mapping[Any, Tracker]
    ) -> tuple[Saved, dict[str, Tracker], dict[str, Place], Spans] | None:
        """A checkpoint to go on from, its trackers, and where its values are."""
        rows, above = self._first_rows(checkpoint_id, before, 1)
        if not rows:
            return None
        stored = Stored(rows[0], self._frames)
        self._fetch_tasks(rows)
        places = {key: stored.place(key) for key in stored.inline}
        ready = {key: found for key, at in places.items() if at in warm and (found := warm[at].reload())}
        self._fetch_pieces([stored], without=ready)
        values, trackers, links = {}, {}, self._links
        for key, place in places.items():
            values[key], trackers[key] = ready.get(key) or Tracker.load(
                self._pieces(place), **self._frames.options
            )
        step = self._step(stored, values, [_outline(fields) for fields in stored.ran])
        if child_row := self._child(rows[0], above):
            try:
                child = Stored(child_row, self._frames)
                self._fetch_pieces([child])
                tasks = self._ran_after(stored, child)
            except CorruptCheckpointError:  # going back to before the damage is its remedy
                tasks = {}
        else:
            tasks = self._pending(step.id)
        return (
            Saved(*self._at, step, tasks, self._is_closed(step.id, child_row), above is None),
            trackers,
            places,
            links,
        )

    def _first_rows(
        self, checkpoint_id: str | None, before: str | None, size: int
    ) -> tuple[list[CheckpointRow], CheckpointRow | None]:
        """Rows, newest first, and the row that follows the first of them."""
        if checkpoint_id is not None:
            rows = self._backend.newer(*self._at, checkpoint_id, 2)
            wanted = rows and rows[0].id == checkpoint_id and (before is None or checkpoint_id < before)
            rows, above = (rows[:1], rows[1:]) if wanted else ([], [])
        else:
            rows = self._backend.older(*self._at, before, size)
            above = self._backend.newer(*self._at, before, 1) if rows and before is not None else []
        self.found = bool(rows)
        return rows, above[0] if above else None

    def _page(
        self, rows: list[CheckpointRow], above: CheckpointRow | None, filter: Mapping[str, Any] | None
    ) -> Iterator[Saved]:
        self._fetch_tasks(rows)
        wanted: list[tuple[Stored, Stored | None]] = []
        damage = None
        try:
            for row, following in zip(rows, [above, *rows], strict=False):
                stored = Stored(row, self._frames)
                if not filter or self._matches(stored, filter):
                    child = self._child(row, following)
                    wanted.append((stored, Stored(child, self._frames) if child else None))
        except CorruptCheckpointError as error:
            damage = error  # what is newer than the damage can still be shown
        self._fetch_pieces(stored for pair in wanted for stored in pair if stored)
        for stored, after in wanted:
            try:
                values = {key: self._value(stored.place(key)) for key in stored.inline}
                step = self._step(stored, values, self._ran(stored, values.__getitem__))
                tasks = self._ran_after(stored, after) if after else self._pending(step.id)
            except CorruptCheckpointError:
                if self._backend.newer(*self._at, stored.row.id, 1) == [stored.row]:
                    raise
                continue  # it was deleted between two queries
            yield Saved(*self._at, step, tasks, self._is_closed(step.id, after))
        if damage:
            raise damage

    def _matches(self, stored: Stored, filter: Mapping[str, Any]) -> bool:
        metadata = self._metadata(stored)
        metadata.update(source=stored.row.source, step=stored.number, parents=stored.parents)
        return all(metadata.get(name) == value for name, value in filter.items())

    def _child(self, row: CheckpointRow, following: CheckpointRow | None) -> CheckpointRow | None:
        if following and following.parent_id == row.id and following.source == "loop":
            return following
        if links := self._task_rows.get(row.id + LINK):
            first = min(link.slot for link in links)
            return next(
                (child for child in self._backend.newer(*self._at, first, 1) if child.id == first), None
            )
        return None

    def _is_closed(self, checkpoint_id: str, child: object) -> bool:
        """A link outlasts a child that was pruned."""
        return child is not None or checkpoint_id + LINK in self._task_rows

    def _fetch_tasks(self, rows: list[CheckpointRow]) -> None:
        self._task_rows = {}
        for row in self._backend.tasks(*self._at, rows[-1].id, rows[0].id + LINK):
            self._task_rows.setdefault(row.checkpoint_id, []).append(row)

    def _fetch_pieces(self, page: Iterable[Stored], without: Container[Any] = ()) -> None:
        """Keeps the chains that this page shares with the one before, and lets go of the rest."""
        chains: dict[int, dict[int, PieceRow]] = {}
        missing: dict[int, int] = {}
        links: Spans = {}
        for stored in page:
            for key, (chain, last) in stored.spans.items():
                if type(key) is int and key < 0:
                    links[key] = chain, last
                fetched = chains.setdefault(chain, self._chains.get(chain, {}))
                if last and last not in fetched and key not in without:
                    missing[chain] = max(last, missing.get(chain, 0))
        self._chains, self._links = chains, links
        if missing:
            for piece in self._backend.pieces(self._at[0], list(missing.items())):
                if piece[1] <= missing[piece[0]]:
                    chains[piece[0]][piece[1]] = piece

    def _pieces(self, place: Place) -> list[bytes]:
        if isinstance(place, bytes):
            return [place]
        chain, at = place
        pieces = []
        while at:
            piece, at = self._piece(chain, at)
            pieces.append(piece)
        pieces.reverse()
        base = self._links.get(-chain)
        return self._pieces(base) + pieces if base and base[0] < chain else pieces

    def _piece(self, chain: int, at: int) -> tuple[bytes, int]:
        """With the id of the one before it."""
        _, _, previous, frame = self._chains[chain].get(at) or (0, 0, None, b"")
        if type(previous) is not int or previous >= at:
            raise self._frames.damaged("a part of a value is missing")
        return self._frames.open(frame, piece_label(chain, at, previous)), previous

    def _value(self, place: Place) -> Any:
        return self._frames.rebuild(self._pieces(place), self._lenient)

    def _metadata(self, stored: Stored) -> dict[str, Any]:
        return self._frames.decode(stored.metadata, lenient=True) if stored.metadata else {}

    def _step(self, stored: Stored, values: dict[str, Any], ran: Sequence[TaskRecord]) -> Step:
        row, (scheduled, joins, deferred) = stored.row, stored.schedule
        targets = [to if type(to) is str else self._send(to, stored, values) for to in scheduled]
        return Step(
            id=row.id,
            parent_id=row.parent_id,
            number=stored.number,
            source=cast(Source, row.source),
            created=stored.created,
            values=values,
            next=targets,
            joins=joins,
            deferred=deferred,
            ran=ran,
            metadata=self._metadata(stored),
            parents=stored.parents,
            marks=stored.marks,
        )

    def _send(self, fields: list[Any], stored: Stored, values: dict[str, Any]) -> Send:
        decode, lenient = self._frames.decode, self._lenient
        if len(fields) == 2:  # an input
            node, writes = fields
            return Send(
                node,
                [
                    (key, decode(at, lenient) if type(at) is bytes else self._input(stored, key, at))
                    for key, at in writes
                ],
            )
        node, argument, holes, timeout = fields
        return Send(
            node, fill(decode(argument, lenient), holes, values), timeout=timeout and decode(timeout, False)
        )

    def _input(self, stored: Stored, key: str, number: int) -> Any:
        """One that lies in its key's own chain is what the last piece appends."""
        span = stored.spans[number]
        if key in stored.spans and stored.spans[key][0] == span[0]:
            return self._frames.decode(self._piece(*span)[0], self._lenient)[3]
        return self._value(span)

    def _ran(self, stored: Stored, value_of: Callable[[str], Any]) -> list[TaskRecord]:
        def follow(key: str, at: Any) -> Any:
            if type(at) is int:
                return self._value(stored.spans[at])
            return resolve(at, value_of(key))

        return [decode_task(fields, self._frames, self._lenient, follow) for fields in stored.ran]

    def _ran_after(self, parent: Stored, child: Stored) -> dict[str, TaskRecord]:
        if child.number > parent.number + 1:
            # The steps between were not stored, so the child's tasks are another step's.
            return self._pending(parent.row.id)
        values: dict[str, Any] = {}

        def value_of(key: str) -> Any:
            if key not in values:
                values[key] = self._value(child.place(key))
            return values[key]

        return {task.slot: task for task in self._ran(child, value_of)}

    def _pending(self, checkpoint_id: str) -> dict[str, TaskRecord]:
        tasks = {}
        for row in sorted(self._task_rows.get(checkpoint_id, ()), key=lambda row: row.slot):
            fields = unpack(self._frames.open(row.body, task_label(row.namespace, checkpoint_id, row.slot)))
            tasks[row.slot] = decode_task(fields, self._frames, self._lenient, lambda key, at: None)
        return tasks

    def has_pending(self, checkpoint_id: str) -> bool:
        return checkpoint_id in self._task_rows


def _outline(fields: list[Any]) -> TaskRecord:
    """A committed task without its writes, pauses or error, which a run has no use for."""
    slot, node, _, goto, done, started, seconds, attempts, notes, *_ = fields
    goto = [to if type(to) is str else Send(to[0], None) for to in goto]
    return TaskRecord(
        slot,
        node,
        (),
        goto,
        done,
        None,
        (),
        None,
        started,
        seconds,
        attempts,
        notes_in(notes),
        *identity_in(fields),
    )
