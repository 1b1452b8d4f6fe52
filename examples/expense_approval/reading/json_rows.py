"""From JSON to rows: a list of objects, an object that holds that list, or one object a line."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal

from .columns import Columns, Problem, Row
from .files import UnreadableFile
from .values import BadValue

_BRACES = re.compile(r'"(?:[^"\\\n]|\\.)*"?|[{}\n]')
_SPACE = re.compile(r"\s*")


@dataclass
class _Object:
    line: int
    pairs: list[tuple[str, object]]  # a dict would hide a repeated key

    @property
    def columns(self) -> Columns:
        return Columns([name for name, _ in self.pairs])


def json_rows(text: str) -> Iterator[Row | Problem]:
    line = 1
    for number, item in enumerate((item for value in _documents(text) for item in _items(value)), 1):
        if not isinstance(item, _Object):
            yield Problem(line, f"item {number} (on this line or after it) is not an object")
            continue
        line, columns = item.line, item.columns
        try:
            columns.check()
            yield Row(line, columns.pick([value for _, value in item.pairs]))
        except BadValue as error:
            yield Problem(line, str(error))


def _documents(text: str) -> Iterator[object]:
    lines = _opening_lines(text)
    decoder = json.JSONDecoder(
        object_pairs_hook=lambda pairs: _Object(next(lines), pairs), parse_float=Decimal, parse_int=Decimal
    )
    at = 0
    while (space := _SPACE.match(text, at)) and space.end() < len(text):
        try:
            value, at = decoder.raw_decode(text, space.end())
        except json.JSONDecodeError as error:
            raise UnreadableFile(
                f"it is not valid JSON at line {error.lineno}, column {error.colno} ({error.msg}); "
                "JSON allows no comments and no comma after the last item"
            ) from None
        except (RecursionError, ArithmeticError):
            raise UnreadableFile("its JSON is nested too deeply, or has a number out of range") from None
        yield value


def _opening_lines(text: str) -> Iterator[int]:
    """The line on which each object opens, in the order in which they close, as the decoder meets them."""
    line, opened = 1, []
    for token in _BRACES.finditer(text):
        if token[0] == "\n":
            line += 1
        elif token[0] == "{":
            opened.append(line)
        elif token[0] == "}":
            yield opened.pop()


def _items(value: object) -> list[object]:
    if isinstance(value, _Object) and value.columns.missing:
        lists = [inner for _, inner in value.pairs if isinstance(inner, list)]
        if tables := [items for items in lists if any(isinstance(item, _Object) for item in items)]:
            return [item for items in tables for item in items]
    return value if isinstance(value, list) else [value]
