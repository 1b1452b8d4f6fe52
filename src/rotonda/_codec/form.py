"""What the writer, the reader and the descriptions of types share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

SCALARS = frozenset({type(None), bool, int, float, str, bytes})


class Form(NamedTuple):
    """How a type that msgpack lacks is stored: as an extension that holds the list of its parts."""

    code: int  # part of the stored format: never change or reuse one
    split: Callable[[Any], list[Any]]
    frozen: bool = False  # a value never changes, unless one of its parts does
    unordered: bool = False  # the order of the parts plays no role in equality
    annotated: bool = False  # the last part plays no role in equality
    container: bool = False  # the parts hold other values, and a change to one of them can be stored alone


class Refusal(Exception):
    """A value cannot be stored. The path to it is collected on the way out."""

    def __init__(self, problem: str, remedy: str) -> None:
        self.problem = problem
        self.remedy = remedy
        self.trail: list[tuple[Any, str]] = []  # each container and the step into it, innermost first


class Closed:
    """A stored object that has not been decoded. It is stored again unchanged."""

    __slots__ = ("code", "data")

    def __init__(self, code: int, data: bytes) -> None:
        self.code = code
        self.data = data


class Unloaded:
    """A stored object whose class is not available, as labelled data. It is stored again unchanged."""

    __slots__ = ("code", "data", "fields", "name", "reason")

    def __init__(self, name: str, fields: dict[str, Any], reason: str, code: int, data: bytes) -> None:
        self.name = name  # such as "billing.models.Invoice"
        self.fields = fields
        self.reason = reason
        self.code = code
        self.data = data

    def _asdict(self) -> dict[str, Any]:
        """As on a named tuple, so that secret keys are masked in here too."""
        return self.fields

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Unloaded) and (self.code, self.data) == (other.code, other.data)

    def __hash__(self) -> int:
        return hash(self.data)

    def __repr__(self) -> str:
        return f"Unloaded({self.name!r}, {self.fields!r})"
