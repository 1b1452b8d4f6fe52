"""Tables. Only the commands that print one import this, and with it rich."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from rotonda.cli._output import printable

Cell = str | tuple[str, str] | list[tuple[str, str]]  # text; text and its style; several such lines

_UNLIMITED = 100_000  # columns, for a pipe or a file: nothing there is wrapped or cut
_NUMBERS = ("step", "time", "cost")


def print_table(headings: Sequence[str], rows: Sequence[Sequence[Cell]], *, wrap: Sequence[str] = ()) -> None:
    """Columns with nothing in them are left out. Only those named in `wrap` give way in a narrow terminal."""
    used = [at for at in range(len(headings)) if any(_text(row[at]) for row in rows)]
    table = Table(box=None, pad_edge=False, header_style="bold", show_header=any(headings))
    for at in used:
        heading = headings[at]
        table.add_column(
            heading.upper(),
            justify="right" if heading in _NUMBERS else "left",
            no_wrap=heading not in wrap,
            overflow="fold",
            max_width=None if heading in wrap or not sys.stdout.isatty() else 40,
        )
    for row in rows:
        table.add_row(*(_text(row[at]) for at in used))
    console = Console(width=None if sys.stdout.isatty() else _UNLIMITED, highlight=False, emoji=False)
    with console.capture() as captured:
        console.print(table)
    sys.stdout.write("".join(f"{line.rstrip()}\n" for line in captured.get().splitlines()))


def _text(cell: Cell) -> Text:
    parts = [(cell, "")] if isinstance(cell, str) else [cell] if isinstance(cell, tuple) else cell
    return Text("\n").join(Text(printable(text), style) for text, style in parts if text)
