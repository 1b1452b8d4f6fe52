"""A short text for each field of a value, by which the database skips items that cannot pass a filter.

| field                    | mark, after a space and the checksum of the field's dotted path   |
|--------------------------|-------------------------------------------------------------------|
| a number                 | `#`, and the number in 16 digits that sort as numbers do          |
| text                     | `=`, its checksum and its start; and as a number if it spells one |
| what might equal those   | `?`, under the first name of its path                             |

Marks only rule items out. The filter itself still decides on the rest.

Checksums are CRC-32, in 8 hexadecimal digits. A number is the bits of its double: all inverted if it is
negative, and otherwise with the first set. Of a text, up to 24 characters are kept, as far as they lie
from `"` to `}`, and then `~` if the next is higher. Dicts of up to 32 string keys are entered, down to
the third level. Lists, tuples and None have no mark.
"""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any
from zlib import crc32

from rotonda.store._tables import Where

_SCALARS = (str, int, float, bool)
_UNLIKE_ANY_SCALAR = (list, tuple, type(None))
_DEEPEST, _WIDEST = 3, 32  # of the dicts within a value that are marked
_MOST_CONDITIONS = 8  # more would rule out little else
_START = 24  # characters of a text, enough for a time to the millisecond
_SORTED_AS_IT_IS = re.compile(r'["-}]*')  # ASCII, between the space that ends a mark and "~"


def marks_of(value: Mapping[Any, Any]) -> str | None:
    """None stands for a value that any filter might match."""
    if not _has_names(value):
        return None
    marks, seen = [], set()
    for path, part in _fields(value, "", 1):
        name = _name(path)
        if type(part) not in _SCALARS or name in seen:
            marks.append(_unknown(path))
            continue
        seen.add(name)
        if type(part) is str:
            marks.append(f"{name}={_checksum(part)}{_text_key(part)}")
        if key := _number_key(part):
            marks.append(f"{name}#{key}")
    return "".join(marks)


def narrowed(where: Where, filter: Mapping[Any, Any], find: str) -> Where:
    """`find` is the SQL function that gives the place of one text in another."""
    sql, parameters = where
    for path, operator, wanted in islice(_conditions(filter, ""), _MOST_CONDITIONS):
        has = f"{find}(marks, ?) > 0"
        ways = [*_ways_to_pass(_name(path), operator, wanted, find), Where(has, (_unknown(path),))]
        sql += f" AND ({' OR '.join(way.sql for way in ways)} OR marks IS NULL)"
        parameters += tuple(parameter for way in ways for parameter in way.parameters)
    return Where(sql, parameters)


def _fields(value: Mapping[str, Any], above: str, depth: int) -> Iterator[tuple[str, Any]]:
    for name, part in value.items():
        if type(part) is dict and depth < _DEEPEST and len(part) <= _WIDEST and _has_names(part):
            yield from _fields(part, f"{above}{name}.", depth + 1)
        elif type(part) not in _UNLIKE_ANY_SCALAR:
            yield above + name, part


def _conditions(filter: Mapping[Any, Any], above: str) -> Iterator[tuple[str, str, Any]]:
    """Those that marks can speak to: a path, a SQL operator that they imply, and a scalar."""
    operators = {"$eq": "=", "$gt": ">=", "$gte": ">=", "$lt": "<=", "$lte": "<="}
    for name, wanted in filter.items():
        if type(name) is not str:
            continue
        if not name.startswith("$"):
            inner = wanted if isinstance(wanted, Mapping) else {"$eq": wanted}
            yield from _conditions(inner, f"{above}{name}.")
        elif above and name in operators and type(wanted) in _SCALARS and wanted == wanted:
            yield above[:-1], operators[name], wanted


def _ways_to_pass(name: str, operator: str, wanted: Any, find: str) -> Iterator[Where]:
    has = f"{find}(marks, ?) > 0"

    def compared(mark: str, skipped: int, width: int, key: str) -> Where:
        stored = f"substr(marks, {find}(marks, ?) + {len(mark) + skipped}, {width})"
        # A short key is followed by the space of the next mark, which sorts below "!".
        return Where(f"{has} AND {stored} {operator} ?", (mark, mark, f"{key}!" if operator == "<=" else key))

    is_text, number = type(wanted) is str, _number_key(wanted)
    if operator == "=":
        yield Where(has, (f"{name}={_checksum(wanted)}" if is_text else f"{name}#{number}",))
        return
    if is_text:
        yield compared(f"{name}=", 8, _START, _text_key(wanted))
    if number:
        yield compared(f"{name}#", 0, 16, number)


def _number_key(value: str | float) -> str | None:
    """Sorts as the number does, except that close numbers may share a key."""
    try:
        number = float(value) + 0.0  # which makes -0.0 positive
    except ValueError:
        return None
    except OverflowError:
        number = math.inf if int(value) > 0 else -math.inf
    [bits] = struct.unpack(">Q", struct.pack(">d", number))
    return None if math.isnan(number) else f"{bits ^ (2**64 - 1 if number < 0 else 2**63):016x}"


def _text_key(text: str) -> str:
    """Sorts as the text does, except that texts with the same start share a key."""
    start = _SORTED_AS_IT_IS.match(text, 0, _START)[0]  # type: ignore[index]
    return f"{start}~" if text[len(start) : _START] >= "~" else start


def _has_names(value: Mapping[Any, Any]) -> bool:
    return all(type(name) is str for name in value)


def _name(path: str) -> str:
    return f" {_checksum(path)}"


def _unknown(path: str) -> str:
    return f"{_name(path.partition('.')[0])}?"


def _checksum(text: str) -> str:
    return f"{crc32(text.encode(errors='surrogatepass')):08x}"
