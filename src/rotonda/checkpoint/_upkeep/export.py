"""One thread as text: JSON Lines, described in docs/storage-format.md."""

from __future__ import annotations

import json
from hashlib import sha256
from typing import Any

import msgspec

from rotonda._records import digest
from rotonda.checkpoint._ledger import Ledger
from rotonda.checkpoint._listing import STATUSES
from rotonda.checkpoint._rows.frames import Frames
from rotonda.checkpoint._rows.reader import Stored
from rotonda.checkpoint._rows.threads import read_thread
from rotonda.checkpoint._upkeep.image import CARRIED, Image, create_thread, read_image
from rotonda.checkpoint.backend import FORMAT, CheckpointRow, PieceRow, TaskRow, ThreadRow
from rotonda.checkpoint.serde._options import StorageOptions
from rotonda.errors import DecryptionError, StorageError

_KINDS: dict[str, Any] = {
    "thread": ThreadRow,
    "checkpoint": CheckpointRow,
    "piece": tuple[str, str, str, bytes],  # as text, since few JSON readers keep 63 bits
    "task": TaskRow,
    "run": tuple[str, str],
    "shape": tuple[str, bytes],
}


def export_thread(ledger: Ledger, thread_id: str, decrypt: bool) -> str:
    image, frames = read_image(ledger, thread_id), ledger.frames(thread_id)
    digests = {Stored(row, frames).marks.get("shape", "") for row in image.checkpoints} - {""}
    plain = image.reframed(frames, Frames("", thread_id, StorageOptions()))  # damage is found now, either way
    image = plain if decrypt else image
    entries: list[tuple[str, Any]] = [
        ("rotonda_thread", FORMAT),
        ("thread", {name: getattr(image.row, name) for name in ("thread_id", *CARRIED)}),
        *(("checkpoint", row) for row in image.checkpoints),
        *(
            ("piece", (*map(str, piece[:3]), piece[3]))
            for piece in image.pieces_of(image.checkpoints, frames)
        ),
        *(("task", row) for row in sorted(image.tasks, key=msgspec.structs.astuple)),
        *(("run", run) for run in sorted(image.runs.items())),
        *(("shape", (name, shape)) for name in sorted(digests) if (shape := ledger.backend.shape(name))),
    ]
    lines = [json.dumps({kind: msgspec.to_builtins(value)}) for kind, value in entries]
    return "\n".join([*lines, _last_line(lines), ""])


def import_thread(ledger: Ledger, text: str | bytes, thread_id: str | None) -> str:
    lines = _checked_lines(text)
    try:
        image, shapes = _parse(lines)
        old = Frames("The export", image.row.thread_id, ledger.storage)
        _check_whole(image, old)
        image = image.reframed(old, ledger.frames(old.thread_id if thread_id is None else thread_id))
    except DecryptionError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError, StorageError) as error:
        raise ValueError(f"This export is malformed, so nothing was imported ({error!r:.300}).") from error
    create_thread(ledger, image)
    for name, shape in shapes:
        if digest(shape.decode(errors="replace")).startswith(name):  # other threads may share it
            ledger.remember_shape(name, shape)
    return image.row.thread_id


def _last_line(lines: list[str]) -> str:
    return json.dumps({"sha256": sha256("\n".join([*lines, ""]).encode(errors="replace")).hexdigest()})


def _checked_lines(text: str | bytes) -> list[str]:
    if not isinstance(text, str | bytes):
        raise TypeError(f"import_thread takes the text of an export, not a {type(text).__name__}.")
    text = text if isinstance(text, str) else text.decode(errors="replace")
    lines = text.removeprefix("\ufeff").strip().splitlines() or [""]
    version = lines[0].removeprefix('{"rotonda_thread": ').removesuffix("}")
    if version == lines[0] or not version.isdecimal() or len(version) > 9:
        raise ValueError("This is not an exported thread. Give the text that export_thread() returned.")
    if int(version) > FORMAT:
        raise ValueError(
            f"This export is in format {version}, which is newer than format {FORMAT} of this Rotonda. "
            "Upgrade Rotonda to import it."
        )
    if lines[-1] != _last_line(lines[:-1]):
        raise ValueError("This export was cut short or altered, so nothing was imported. Export it again.")
    return lines[1:-1]


def _parse(lines: list[str]) -> tuple[Image, list[tuple[str, bytes]]]:
    found: dict[str, list[Any]] = {kind: [] for kind in _KINDS}
    for line in lines:
        [(kind, value)] = json.loads(line).items()
        found[kind].append(msgspec.convert(value, _KINDS[kind]))
    [row] = found["thread"]
    pieces: list[PieceRow] = [
        (int(chain), int(at), int(last), body) for chain, at, last, body in found["piece"]
    ]
    return Image(row, found["checkpoint"], pieces, found["task"], dict(found["run"])), found["shape"]


def _check_whole(image: Image, frames: Frames) -> None:
    for row in image.checkpoints:
        Stored(row, frames)
    image.pieces = image.pieces_of(image.checkpoints, frames)
    thread = read_thread(image.row, frames)
    heads = {None, *(row.id for row in image.checkpoints if not row.namespace)}
    if thread.status not in STATUSES or thread.head not in heads or not image.checkpoints:
        raise ValueError("its status or its head is missing")
    if not (thread.changed_at > 0 and isinstance(thread.metadata, dict) and isinstance(thread.spend, dict)):
        raise ValueError("its time, metadata or spend has the wrong form")
