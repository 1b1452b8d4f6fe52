"""From rows to reports."""

import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

from ..report import Report
from .columns import REQUIRED, Problem, Row
from .csv_rows import csv_rows
from .files import UnreadableFile, read_text
from .json_rows import json_rows
from .values import BadValue, DateOrder, date_order, one_currency, read_currency, read_date, read_money

MAX_CHARACTERS = 1000
_NO_RECEIPT = {"-", "0", "false", "lost", "missing", "n", "n/a", "na", "no", "none", "null", "#n/a"}
_KEYWORDS = ("date", "amount", "currency", "category")  # full-width letters and digits mean the same here
_JSON = re.compile(r'\s*(\[\s*[\[\]{"]|\{)')


def read_file(
    path: Path, dates: DateOrder | None = None, encoding: str = "utf-8"
) -> tuple[list[tuple[int, Report]], list[Problem]]:
    """The good reports with their line numbers, and what is wrong with each other row."""
    text = read_text(path, encoding)
    is_json = path.suffix.lower() in (".json", ".jsonl") or _JSON.match(text)
    found = list(json_rows(text) if is_json else csv_rows(text))
    if not found:
        raise UnreadableFile("it holds no reports")
    rows = [row for row in found if isinstance(row, Row)]
    problems = [problem for problem in found if isinstance(problem, Problem)]
    written = []
    for row in rows:
        with suppress(BadValue):  # named below
            written.append(_text("date", row.fields["date"]))
    dates = dates or date_order(written)
    reports = []
    for line, fields in rows:
        try:
            reports.append((line, read_report(fields, dates)))
        except BadValue as error:
            problems.append(Problem(line, str(error)))
    return reports, sorted(problems)


def read_report(fields: Mapping[str, object], dates: DateOrder | None = None) -> Report:
    text = {name: _text(name, value) for name, value in fields.items()}
    if empty := [name for name in REQUIRED if not text.get(name)]:
        raise BadValue(f"there is no {' and no '.join(empty)}")
    if not text["id"].isprintable():
        raise BadValue(f"the id {text['id']!r} has characters that cannot be typed")
    number = fields["amount"]
    amount, sign = read_money(number if isinstance(number, Decimal) else text["amount"])
    receipt = text.get("receipt", "")
    return Report(
        id=text["id"],
        employee=text["employee"],
        date=read_date(text["date"], dates),
        amount=amount,
        currency=one_currency(sign, read_currency(text.get("currency", ""))),
        category=text.get("category", "").casefold().rstrip("."),
        receipt="" if receipt.casefold() in _NO_RECEIPT else receipt,
        description=text.get("description", ""),
    )


def _text(name: str, value: object) -> str:
    if not isinstance(value, str | Decimal | int | float | None):
        raise BadValue(f"the {name} must be text or a number")
    text = "" if value is None else str(value)
    if len(text) > MAX_CHARACTERS:
        raise BadValue(f"the {name} is over {MAX_CHARACTERS} characters long")
    text = re.sub(
        "[\0\u00ad\u200b\u200e\u200f\u2060]", "", text.encode(errors="replace").decode()
    )  # invisible
    return " ".join(unicodedata.normalize("NFKC" if name in _KEYWORDS else "NFC", text).split())
