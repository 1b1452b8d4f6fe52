"""Values as the bytes that a store or a cache keeps."""

from __future__ import annotations

from typing import Any

from rotonda._codec import decode, encode
from rotonda.checkpoint._face import storage_options
from rotonda.errors import SerializationError, StorageError


class Values:
    """`place` names an entry in errors, and ties its encrypted bytes to it."""

    def __init__(self, serde: Any) -> None:
        self._options = storage_options(serde)
        self.are_sealed = self._options.seal is not None

    def dump(self, value: Any, place: tuple[tuple[str, ...], str]) -> bytes:
        try:
            blob = encode(value)
        except SerializationError as error:
            raise SerializationError(f"{_named(place)} was not stored. {error}") from error
        return self._options.seal(blob, _context(place)) if self._options.seal else blob

    def resealed(self, blob: bytes, place: tuple[tuple[str, ...], str]) -> bytes:
        seal, unseal, context = self._options.seal, self._options.unseal, _context(place)
        assert seal and unseal
        try:
            return seal(unseal(blob, context), context)
        except StorageError as error:
            error.args = (f"{_named(place)} cannot be read. {error}",)
            raise

    def load(self, blob: bytes, place: tuple[tuple[str, ...], str]) -> Any:
        try:
            if self._options.unseal:
                blob = self._options.unseal(blob, _context(place))
            return decode(blob, **self._options.decode_options)
        except StorageError as error:
            error.args = (f"{_named(place)} cannot be read. {error}",)
            raise


def _named(place: tuple[tuple[str, ...], str]) -> str:
    return f"The value for key {place[1]!r} in {place[0]!r}"


def _context(place: tuple[tuple[str, ...], str]) -> bytes:
    return "".join(f"{len(part)}:{part}" for part in (*place[0], place[1])).encode(errors="surrogatepass")
