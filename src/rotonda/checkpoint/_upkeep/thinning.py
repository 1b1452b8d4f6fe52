"""Chooses the checkpoints that a thread still needs, and leaves out the rest."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Collection, Iterator
from typing import TypeAlias

from rotonda.checkpoint._rows.frames import Frames, pack, task_label
from rotonda.checkpoint._rows.reader import GIVEN, LINK, Stored
from rotonda.checkpoint._upkeep.image import Image
from rotonda.checkpoint.backend import TaskRow

Address: TypeAlias = tuple[str, str]  # a namespace, and a checkpoint's id


class History:
    def __init__(self, image: Image, frames: Frames) -> None:
        self.image = image
        self.frames = frames
        self.stored = {(row.namespace, row.id): Stored(row, frames) for row in image.checkpoints}
        self.spaces: dict[str, list[Stored]] = {}
        for (namespace, _), stored in self.stored.items():
            self.spaces.setdefault(namespace, []).append(stored)

    def needed(self, keep: int, since: float | None) -> set[Address]:
        """The newest of each live namespace, and what a run that goes on from one of them would read."""
        kept: dict[str, set[str]] = {}
        carried: set[str] = set()  # ids that tasks took along to a later checkpoint; they name namespaces
        moments: set[str] = set()  # those that a subgraph with state of its own may be taken back to
        for namespace in sorted(self.spaces, key=lambda name: (name.count("|"), name)):  # outermost first
            rows = self.spaces[namespace]
            latest_calls = {
                at: row.row.id for row in rows if (at := self._caller(row)) and self._is_live(at, kept)
            }
            lasting = not namespace or any("caller" in row.marks for row in rows)
            tasks = {part.partition(":")[2] for part in namespace.split("|")}
            ids = kept[namespace] = set(latest_calls.values())
            if lasting or ids or tasks & carried or not self._caller(rows[-1]):
                ids.update(row.row.id for row in rows[-keep:])
                ids.update(row.row.id for row in rows if since is not None and row.created >= since)
            if not namespace:
                ids.update(self._pinned())
            elif lasting:
                places = (bisect_left(rows, moment, key=lambda row: row.row.id) for moment in moments)
                ids.update(rows[place - 1].row.id for place in places if place)
            for row in (row for row in rows if row.row.id in ids):
                carried.update(row.marks.get("task_ids", {}).values())
                if not namespace:
                    moments.update(_moments(row))
        return {(namespace, id) for namespace, ids in kept.items() for id in ids} & self.stored.keys()

    def _pinned(self) -> Iterator[str]:
        yield from self.image.runs.values()
        head = self.stored.get(("", self.image.row.head or ""))
        if head:
            yield head.row.id
            if head.schedule[0] and "origin" in head.marks:  # an answer may come with the replay's config
                yield head.marks["origin"]

    def _caller(self, stored: Stored) -> Address | None:
        """The innermost enclosing checkpoint, among the namespaces that keep any."""
        enclosing: list[Address] = [at for at in stored.parents.items() if at[0] in self.spaces]
        return max(enclosing, key=lambda at: len(at[0]), default=None)

    def _is_live(self, caller: Address, kept: dict[str, set[str]]) -> bool:
        namespace, id = caller
        ids = kept.get(namespace, ())
        return id in ids or bool(ids and id > self.spaces[namespace][-1].row.id)  # it was not stored yet

    def only(self, kept: Collection[Address]) -> Image:
        image = self.image
        checkpoints = [row for row in image.checkpoints if (row.namespace, row.id) in kept]
        tasks = [
            row for row in image.tasks if (row.namespace, row.checkpoint_id.rstrip(LINK + GIVEN)) in kept
        ]
        # So that a checkpoint's first child has the last word.
        for at, stored in reversed(self.stored.items()):
            if at not in kept and stored.row.source == "loop" and (at[0], stored.row.parent_id) in kept:
                tasks += self._outcome(stored)
        return Image(
            image.row,
            checkpoints,
            image.pieces_of(checkpoints, self.frames),
            [*{(row.namespace, row.checkpoint_id, row.slot): row for row in tasks}.values()],
            {key: head for key, head in image.runs.items() if ("", head) in kept},
        )

    def _outcome(self, child: Stored) -> Iterator[TaskRow]:
        """What a parent read in this child: that its step is over, and what its tasks asked."""
        namespace, parent = child.row.namespace, child.row.parent_id or ""
        yield TaskRow(namespace, parent + LINK, child.row.id, b"")
        if child.number == self.stored[namespace, parent].number + 1:
            for slot, node, _, *rest in child.ran:
                body = self.frames.close(pack([slot, node, [], *rest]), task_label(namespace, parent, slot))
                yield TaskRow(namespace, parent, slot, body)


def _moments(stored: Stored) -> Iterator[str]:
    row = stored.row
    yield (row.source in ("update", "fork") and row.parent_id) or row.id
    yield from stored.marks.get("rewind", ())[:1]
