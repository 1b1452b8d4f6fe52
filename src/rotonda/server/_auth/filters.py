"""A handler's filter on metadata, as a condition that the database checks."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from uuid import UUID

# Neither database reads a NUL in JSON whole, so both sides of a comparison have this in its place.
_NUL, _STAND_IN = r"\u0000", r"\u0001\u0001"
_JSON = "replace(coalesce(nullif(metadata, ''), '{}'), ?, ?)"
for _number in ("NaN", "Infinity", "-Infinity"):  # which a program's threads may have, and JSON has not
    _JSON = f"""replace({_JSON}, '": {_number}', '": {{}}')"""
_MOST_TESTS = 500  # SQLite nests an expression 1,000 deep

# Each takes the two texts above, a key and a value, in JSON.
_ENTRY = f"SELECT 1 FROM json_each({_JSON}) e WHERE e.key = json_extract(?, '$')"
_ITEMS = "SELECT 1 FROM json_each(CASE e.type WHEN 'array' THEN e.value END) i"
_WANTED = "SELECT 1 FROM json_each('[' || ? || ']') w"
_MEMBER = f"CAST({_JSON} AS jsonb) -> (CAST(CAST(? AS text) AS jsonb) #>> '{{}}')"
_TESTS = {
    (
        "sqlite",
        "$eq",
    ): f"EXISTS ({_ENTRY} AND EXISTS ({_WANTED} WHERE w.type = e.type AND w.value IS e.value))",
    ("sqlite", "$contains"): f"""EXISTS ({_ENTRY} AND EXISTS ({_ITEMS}
        WHERE EXISTS ({_WANTED} WHERE w.type = i.type AND w.value IS i.value)))""",
    ("postgres", "$eq"): f"({_MEMBER}) = CAST(CAST(? AS text) AS jsonb)",
    ("postgres", "$contains"): f"jsonb_contains({_MEMBER}, CAST('[' || CAST(? AS text) || ']' AS jsonb))",
}


class FilterError(ValueError):
    pass


class Filter(NamedTuple):
    """SQL on a column called `metadata`."""

    clause: str
    values: Sequence[str] = ()


NOTHING = Filter("1 = 0")


def compiled(given: Any, dialect: str) -> Filter:
    found = _all_of(given, dialect)
    if len(found.values) > 4 * _MOST_TESTS:
        raise FilterError(f"it has more than {_MOST_TESTS} conditions")
    return found


def _all_of(given: Any, dialect: str) -> Filter:
    if not isinstance(given, Mapping):
        raise FilterError(f"a filter is a dict, not a {type(given).__name__}")
    return _joined("AND", [_entry(key, wanted, dialect) for key, wanted in given.items()])


def _entry(key: Any, wanted: Any, dialect: str) -> Filter:
    if key in ("$and", "$or") and isinstance(wanted, list | tuple) and wanted:
        return _joined(key[1:].upper(), [_all_of(each, dialect) for each in wanted])
    if not isinstance(key, str) or key.startswith("$"):
        raise FilterError(f"{key!r} is neither a key of metadata, nor $and or $or with a list of filters")
    tests = []
    for operator, value in (wanted if isinstance(wanted, Mapping) else {"$eq": wanted}).items():
        if (dialect, operator) not in _TESTS:
            raise FilterError(f"{key!r} has the operator {operator!r}, and there are only $eq and $contains")
        several = operator == "$contains" and isinstance(value, list | tuple)
        for each in value if several else [value]:
            tests.append(Filter(_TESTS[dialect, operator], [_NUL, _STAND_IN, _json(key), _json(each)]))
    if not tests:
        raise FilterError(f"{key!r} is compared with nothing")
    return _joined("AND", tests)


def _json(value: Any) -> str:
    return json.dumps(_plain(value), separators=(",", ":")).replace(_NUL, _STAND_IN)


def _plain(value: Any) -> Any:
    if isinstance(value, UUID):
        return str(value)
    if isinstance(value, list | tuple):
        return [*map(_plain, value)]
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    raise FilterError(f"it compares with a {type(value).__name__}, which is no text, number or list of them")


def _joined(word: str, parts: Sequence[Filter]) -> Filter:
    clause = f" {word} ".join(part.clause for part in parts) or "1 = 1"
    return Filter(f"({clause})", [value for part in parts for value in part.values])
