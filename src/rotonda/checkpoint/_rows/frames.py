"""The wrapping of every stored blob: encryption if it was asked for, and a checksum.

A blob is a payload, one byte (0 for plain, 1 for encrypted; any other is a newer format) and a
little-endian CRC-32 of a label and those bytes. The label is the row's key without the thread id, with a
checkpoint's parent, source and spans, or a piece's previous id. Encryption authenticates the label and
the thread id.
"""

from __future__ import annotations

import struct
from collections.abc import Mapping
from typing import Any
from zlib import crc32

import msgspec

from rotonda._codec import decode
from rotonda.checkpoint._delta import rebuild
from rotonda.checkpoint.backend import CheckpointRow
from rotonda.checkpoint.serde._options import StorageOptions
from rotonda.errors import CorruptCheckpointError, DecryptionError, StorageError

_PLAIN, _SEALED = b"\x00", b"\x01"
_RESIDUE = 0x2144DF1C  # the CRC-32 of any bytes that end with their own

# A label says where a blob belongs, so that one in the wrong row is noticed.
piece_label = struct.Struct(">qqq").pack


def checkpoint_label(row: CheckpointRow) -> bytes:
    return (
        f"{row.namespace} {row.id} {row.parent_id} {row.source}".encode("utf-8", "surrogatepass") + row.spans
    )


def task_label(namespace: str, checkpoint_id: str, slot: str) -> bytes:
    return f"{namespace} {checkpoint_id} {slot}".encode("utf-8", "surrogatepass")


def _as_plain(value: Any) -> Any:
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"{type(value).__name__} is not plain data")


# For the structure of a row. Users' values lie inside it as bytes from the codec.
pack = msgspec.msgpack.Encoder(enc_hook=_as_plain).encode
unpack = msgspec.msgpack.Decoder().decode


class Frames:
    """Closes and opens the blobs of one thread."""

    __slots__ = ("_database", "_seal", "_unseal", "options", "thread_id")

    def __init__(self, database: str, thread_id: str, storage: StorageOptions) -> None:
        self._database = database
        self._seal = storage.seal
        self._unseal = storage.unseal
        self.thread_id = thread_id
        self.options = storage.decode_options

    def close(self, payload: bytes, label: bytes) -> bytes:
        body = self._seal(payload, self._bound(label)) + _SEALED if self._seal else payload + _PLAIN
        return body + crc32(body, crc32(label)).to_bytes(4, "little")

    def open(self, frame: bytes, label: bytes) -> bytes:
        if type(frame) is not bytes or len(frame) < 5 or crc32(frame, crc32(label)) != _RESIDUE:
            raise self.damaged("a row does not match its checksum")
        if not frame[-5]:
            return frame[:-5]
        if frame[-5:-4] != _SEALED:
            raise StorageError(
                f"Thread {self.thread_id!r} has data in a newer format. Upgrade Rotonda to read it."
            )
        if self._unseal is None:
            raise DecryptionError(
                f"Thread {self.thread_id!r} is encrypted. Give the saver its key: serde=EncryptedSerializer(...)."
            )
        try:
            return self._unseal(frame[:-5], self._bound(label))
        except StorageError as error:
            self.name_thread(error)
            raise

    def decode(self, data: bytes, lenient: bool) -> Any:
        return decode(data, lenient=lenient, **self.options)

    def rebuild(self, pieces: list[bytes], lenient: bool) -> Any:
        return rebuild(pieces, lenient=lenient, **self.options)

    def damaged(self, how: str) -> CorruptCheckpointError:
        return CorruptCheckpointError(
            f"{self._database} holds damaged data for thread {self.thread_id!r}: {how}. Restore it from a backup, "
            "continue from an earlier checkpoint, or delete the thread. Other threads are not affected."
        )

    def name_thread(self, error: BaseException) -> None:
        """Make a storage error from below say which thread it concerns."""
        if isinstance(error, StorageError) and f"hread {self.thread_id!r}" not in str(error):
            error.args = (f"Thread {self.thread_id!r}: {error}",)

    def _bound(self, label: bytes) -> bytes:
        thread = self.thread_id.encode("utf-8", "surrogatepass")
        return b"%d:%b%b" % (len(thread), thread, label)
