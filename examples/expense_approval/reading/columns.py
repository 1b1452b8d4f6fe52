"""What the fields of a report are called in people's files."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from .values import CURRENCY, BadValue

REQUIRED = ("id", "employee", "date", "amount")
_NAMES = {  # the best name first
    "id": ("id", "reportid", "expenseid", "report", "reference"),
    "employee": ("employee", "employeeid", "employeename", "name"),
    "date": ("date", "expensedate"),
    "amount": ("amount", "total", "cost"),
    "currency": ("currency",),
    "category": ("category", "type"),
    "receipt": ("receipt", "receiptno", "receiptnumber", "receiptid", "invoice"),
    "description": ("description", "purpose", "details", "notes"),
}
_AMOUNT_IN_CURRENCY = re.compile(rf"(?i:amount|total|cost)[ _]?[(\[]?({CURRENCY})[)\]]?")


class Row(NamedTuple):
    line: int
    fields: dict[str, object]


class Problem(NamedTuple):
    line: int
    message: str


class Columns:
    """Finds the fields among a header's or an object's names. Other columns are ignored."""

    def __init__(self, names: Sequence[str]) -> None:
        self._defaults: dict[str, object] = {}
        keys = []
        for name in names:
            name = unicodedata.normalize("NFKC", name).strip()
            if match := _AMOUNT_IN_CURRENCY.fullmatch(name):
                name, self._defaults["currency"] = "amount", match[1]
            keys.append(re.sub(r"[\W_]", "", name).casefold())
        found = {field: next((name for name in _NAMES[field] if name in keys), None) for field in _NAMES}
        self.positions = {field: keys.index(name) for field, name in found.items() if name}
        self._repeated = [name for name in found.values() if name and keys.count(name) > 1]
        self.missing = [field for field in REQUIRED if field not in self.positions]

    def check(self) -> None:
        if self.missing:
            raise BadValue(
                f"found no {' and no '.join(map(repr, self.missing))}; the names that are required "
                f"are {', '.join(REQUIRED)}"
            )
        if self._repeated:
            raise BadValue(f"{self._repeated[0]!r} is there twice; remove or rename one")

    def pick(self, cells: Sequence[object]) -> dict[str, object]:
        return self._defaults | {field: cells[at] for field, at in self.positions.items()}
