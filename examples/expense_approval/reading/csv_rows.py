"""From delimited text to rows."""

import csv
import re
from collections.abc import Iterator

from .columns import Columns, Problem, Row
from .files import UnreadableFile
from .values import BadValue

_DELIMITERS = ",;\t|"
_LINES_ABOVE_HEADER = 50
_LINES_PER_ROW = 50  # bounds what one stray quote costs
_TOTAL = re.compile(r"(grand |sub-?)?(totals?|sum):?", re.IGNORECASE)


def csv_rows(text: str) -> Iterator[Row | Problem]:
    lines = [line + "\n" for line in text.split("\n")]
    header_at, delimiter, header = _find_header(lines)
    columns = Columns(header)
    try:
        columns.check()
    except BadValue as error:
        raise UnreadableFile(f"in the header (line {header_at + 1}), {error}") from None

    records = list(_records(lines, header_at + 1, delimiter, len(header)))
    table = [cells for _, cells in records if cells and _filled(cells)]
    # A separator after every row is a habit. After some rows only, it is a cell that has slipped.
    padded = len(table) > 1 and all(len(cells) == len(header) + 1 and not cells[-1] for cells in table)
    named = max(at for at, name in enumerate(header, 1) if name.strip())
    for line, cells in records:
        if cells is None:
            yield Problem(line, "a quote is out of place or never closed")
        elif not _filled(cells) or cells == header or _is_total(cells, columns):
            continue
        elif named <= len(cells) <= len(header) + padded and not _filled(cells[named:]):
            yield Row(line, columns.pick(cells))
        else:
            hint = f"; put quotes round a value that holds {delimiter!r}" if len(cells) > named else ""
            yield Problem(line, f"the header has {named} cells and this row has {len(cells)}{hint}")


def _find_header(lines: list[str]) -> tuple[int, str, list[str]]:
    """The first line, and the delimiter, that give the most of the required names."""
    candidates = [
        (at, delimiter, next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True)))
        for at, line in enumerate(lines[:_LINES_ABOVE_HEADER])
        for delimiter in _DELIMITERS
    ]
    return min(candidates, key=lambda candidate: len(Columns(candidate[2]).missing))


def _records(lines: list[str], at: int, delimiter: str, width: int) -> Iterator[tuple[int, list[str] | None]]:
    """Each record with its line number. Broken quoting gives None, and reading goes on at the next line."""
    while at < len(lines):
        window = lines[at : at + _LINES_PER_ROW]
        reader = csv.reader(window, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            cells: list[str] | None = next(reader)
        except csv.Error:
            cells = None
        if cells and any("\n" in cell and cell.count(delimiter) >= width - 1 for cell in cells):
            cells = None  # two stray quotes have swallowed the rows between them
        yield at + 1, cells
        at += 1 if cells is None else reader.line_num


def _filled(cells: list[str]) -> list[str]:
    return [cell.strip() for cell in cells if cell.strip()]


def _is_total(cells: list[str], columns: Columns) -> bool:
    """A row that says "Total" and lacks what every report has."""
    identity = [
        cell for field in ("id", "employee", "date") for cell in cells[columns.positions[field] :][:1]
    ]
    labelled = any(_TOTAL.fullmatch(cell) for cell in _filled(cells))
    return labelled and all(_TOTAL.fullmatch(cell) for cell in _filled(identity))
