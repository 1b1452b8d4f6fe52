"""The default serializer."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from typing import Any, Literal

from msgspec import MsgspecError

from rotonda._codec import decode, dotted, encode, name_of
from rotonda.errors import SerializationError

__all__ = ["JsonPlusSerializer"]

_FORMAT = "rotonda"
_LANGGRAPHS = ("msgpack", "null", "bytes", "bytearray")  # what a saver written for it may already hold


class JsonPlusSerializer:
    """Stores values exactly, and loads them without importing or calling what the data names.

    `allowed_msgpack_modules` limits which of the program's own classes are loaded: classes or
    `(module, name)` tuples, `None` for none of them, or `True` for all. `allowed_json_modules` governs a
    JSON format that Rotonda neither writes nor reads, so it has nothing to limit.

    Towards the 256 levels of nesting, a list or dict counts as one, a tuple or set as two, and an object
    as three. Classes in `__main__` and in functions load too; of several with one name, the one last
    stored is used, unless the name has been defined again since. A Struct's `__post_init__` runs, and its
    fields are then set back.

    These rare values come back changed:

    - a message's `.text`, as a `str`, and a `Path` from another operating system, as a `PurePath`;
    - something unstorable in a model's `exclude=True` field, or in a private attribute with a
      `default_factory`, as the default;
    - `Box[int](...)`, in a program that has not evaluated `Box[int]`, as a `Box`;
    - an exception, without its unstorable attributes; if it cannot be rebuilt, as a stand-in with the same
      class name, `str` and `repr`.

    Of pandas it also refuses an Arrow extension type (use `astype`), a bare array (wrap it in a
    `Series`), a zone of dateutil or, under pandas 3, of pytz (use `tz_convert`), and an index whose
    frequency has no name (set `freq = None`).
    """

    _allowed: frozenset[str] | None = None

    def __init__(
        self,
        *,
        pickle_fallback: bool = False,
        allowed_json_modules: Iterable[tuple[str, ...]] | Literal[True] | None = None,
        allowed_msgpack_modules: Iterable[tuple[str, ...] | type] | Literal[True] | None = True,
    ) -> None:
        if pickle_fallback:
            raise ValueError(
                "pickle_fallback=True is not offered, because loading a pickle runs whatever code it names. "
                "Leave it out, and keep the data in a dict, a dataclass, a pydantic model, a numpy array "
                "or a pandas frame."
            )
        if allowed_msgpack_modules is not True:
            self._allowed = _class_names(allowed_msgpack_modules or ())

    def with_msgpack_allowlist(self, extra_allowlist: Iterable[tuple[str, ...] | type]) -> JsonPlusSerializer:
        """A serializer that also allows these classes."""
        wider = copy.copy(self)
        if self._allowed is not None:
            wider._allowed = self._allowed | _class_names(extra_allowlist)
        return wider

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        """The name of the format, and `obj` in it."""
        return _FORMAT, encode(obj)

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        """The value that `dumps_typed` turned into `data`, here or in LangGraph."""
        kind, blob = data
        if kind in _LANGGRAPHS:
            blob = _converted(kind, blob)
        elif kind != _FORMAT:
            raise SerializationError(
                f"This serializer reads the format {_FORMAT!r}, and the data is in {kind!r}. "
                "Load it with the serializer that wrote it."
            )
        return decode(blob, allowed=self._allowed)


def _converted(kind: str, blob: bytes) -> bytes:
    from rotonda._blobs import Blobs, CannotCarry

    try:
        return encode(Blobs().read(kind, blob))
    except (
        CannotCarry,
        MsgspecError,
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        RecursionError,
    ) as error:
        raise SerializationError(f"A value in LangGraph's format cannot be read. {error}") from error


def _class_names(entries: Iterable[Any]) -> frozenset[str]:
    names = set()
    for entry in entries:
        if isinstance(entry, type):
            names.add(dotted(name_of(entry)).partition("[")[0])
        elif isinstance(entry, tuple | list) and len(entry) > 1 and all(isinstance(p, str) for p in entry):
            names.add(".".join(entry))
        else:
            raise TypeError(
                "allowed_msgpack_modules lists classes or tuples like ('billing.models', 'Invoice'), "
                f"not {entry!r}."
            )
    return frozenset(names)
