"""Tables. Only the commands that print one import this, and with it rich."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.text import Text

from rotonda._base.printable import printable

Cell = str | tuple[str, str] | list[tuple[str, str]]  # text; text and its style; several such lines

_NUMBERS = ("step", "time", "cost")
_GAP, _INDENT = 2, 8
_NARROWEST = 28  # with less room than this, the prose goes under its row


def print_table(headings: Sequence[str], rows: Sequence[Sequence[Cell]]) -> None:
    """The last column is prose, which a terminal wraps. No other is ever cut, and an empty one is left out."""
    if not rows:
        return
    console = Console(highlight=False, emoji=False, soft_wrap=True)
    body = [[_lines(cell) for cell in row] for row in rows]
    widths = {
        at: max(len(heading), *(line.cell_len for row in body for line in row[at]))
        for at, heading in enumerate(headings[:-1])
        if any(row[at] for row in body)
    }
    room = console.width if sys.stdout.isatty() else math.inf
    is_stacked = room - _span(widths) < _NARROWEST
    while len(widths) > 2 and _span(widths) - _GAP > room:  # a column that does not fit joins the prose
        at, _ = widths.popitem()
        for row in body:
            row[-1][:0] = [Text.assemble((f"{headings[at]} ", "dim"), text) for text in row[at]]
    indent = _INDENT if is_stacked else _span(widths)
    titles = [[Text(heading.upper(), "bold")] for heading in headings]
    if is_stacked or not any(row[-1] for row in body):
        titles[-1] = []
    for row in [titles, *body]:
        line = Text()
        for at, width in widths.items():
            text = row[at][0] if row[at] else Text()
            space = " " * (width - text.cell_len)
            line += Text.assemble(*((space, text) if headings[at] in _NUMBERS else (text, space)), " " * _GAP)
        prose = [*_wrapped(console, row[-1], console.width - indent)]
        if prose and not is_stacked:
            line += prose.pop(0)
        for each in [line, *(Text.assemble(" " * indent, rest) for rest in prose)]:
            each.rstrip()
            console.print(each)


def _span(widths: dict[int, int]) -> int:
    return sum(widths.values()) + _GAP * len(widths)


def _lines(cell: Cell) -> list[Text]:
    parts = [(cell, "")] if isinstance(cell, str) else [cell] if isinstance(cell, tuple) else cell
    return [Text(printable(text), style) for text, style in parts if text]


def _wrapped(console: Console, lines: list[Text], width: int) -> Iterator[Text]:
    for line in lines:
        yield from line.wrap(console, max(width, 1), overflow="fold") if sys.stdout.isatty() else [line]
