"""Checksums of a value's top-level fields, by which the database skips items that cannot pass a filter.

Marks only rule items out. The filter itself still decides on the rest.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any
from zlib import crc32

from rotonda.store._tables import Where

_SCALARS = (str, int, float, bool)
_NEVER_EQUAL_A_SCALAR = (dict, list, tuple, type(None))


def marks_of(value: Mapping[Any, Any]) -> str | None:
    """None stands for a value that any filter might match."""
    if not all(type(name) is str for name in value):
        return None
    return " ".join(
        _mark(name, part) for name, part in value.items() if type(part) not in _NEVER_EQUAL_A_SCALAR
    )


def narrowed(where: Where, filter: Mapping[Any, Any]) -> Where:
    sql, parameters = where
    for name, wanted in list(filter.items())[:8]:  # more would rule out little else
        if isinstance(wanted, Mapping):
            wanted = wanted.get("$eq")
        if type(name) is str and "." not in name and not name.startswith("$") and type(wanted) in _SCALARS:
            sql += " AND (marks IS NULL OR marks LIKE ? OR marks LIKE ?)"
            parameters += (f"%{_mark(name, wanted)}%", f"%{_mark(name, ...)}%")
    return Where(sql, parameters)


def _mark(name: str, value: Any) -> str:
    """Equal scalars share a mark. Anything else, such as an enum or a Decimal, might equal any of them."""
    if type(value) is str:
        text = f"{name}={value}"
    elif type(value) in _SCALARS:
        text = f"{name}#{value.hex() if type(value) is float and not value.is_integer() else hex(int(value))}"
    else:
        text = name
    return f"{crc32(text.encode(errors='surrogatepass')):08x}"
