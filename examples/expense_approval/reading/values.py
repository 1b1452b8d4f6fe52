"""Amounts and dates, in their many spellings."""

import datetime
import re
from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal
from typing import Literal

DateOrder = Literal["day-first", "month-first"]

MAX_AMOUNT = Decimal(1_000_000_000)
_SIGNS = {"€": "EUR", "£": "GBP", "₹": "INR", "US$": "USD", "R$": "BRL"}  # $ and ¥ name several each
_CODES = (
    "AED|ARS|AUD|BRL|CAD|CHF|CLP|CNY|COP|CZK|DKK|EUR|GBP|HKD|HUF|ILS|"
    "INR|JPY|KRW|MXN|NOK|NZD|PEN|PLN|RON|SEK|SGD|TRY|USD|ZAR"
)
CURRENCY = rf"(?i:{_CODES})|[A-Z]{{0,2}}\$|[€£¥₹₩]"
_MONEY = re.compile(rf"(?P<before>{CURRENCY})? ?(?P<number>.*?) ?(?P<after>{CURRENCY})?")
_NUMBER = re.compile(
    r"(?P<whole>\d*|[1-9]\d{0,2}(?P<group>[., '\u2019])(?:\d{2,3}(?P=group))*\d{3})"
    r"(?:(?!(?P=group))[.,](?P<fraction>\d+))?"
)

_TIME = re.compile(
    r"(T|,? )\d{1,2}:\d\d(:\d\d(\.\d+)?)?( ?[AP]M)?( ?(Z|UTC|[+-]\d\d:?\d\d))?$", re.IGNORECASE
)
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)|(20\d\d)(\d\d)(\d\d)")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)")
_WITH_MONTH_NAME = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y")
_SPREADSHEET_DAY_ZERO = datetime.date(1899, 12, 30)


class BadValue(ValueError):
    """A value is missing, malformed or ambiguous."""


def read_money(value: str | Decimal) -> tuple[Decimal, str]:
    """The amount, and the currency written beside it, if any."""
    amount, currency = (value, "") if isinstance(value, Decimal) else _parse_money(value)
    if not 0 < amount < MAX_AMOUNT:
        raise BadValue(f"the amount '{value}' must be above 0 and below {MAX_AMOUNT:,}")
    cents = amount.quantize(Decimal("0.01"))
    if abs(amount - cents) > Decimal("1e-6") or not cents:  # less is the noise of a binary float
        raise BadValue(f"the amount '{value}' has more than two decimals")
    return cents, currency


def read_currency(text: str) -> str:
    code = _SIGNS.get(text, text.rstrip(".").upper())
    if code and not re.fullmatch(rf"[A-Z]{{3}}|{CURRENCY}", code):
        raise BadValue(f"the currency {text!r} is not a code such as EUR or USD")
    return code


def one_currency(sign: str, stated: str) -> str:
    """What an amount's sign and a stated currency say together. `$` fits USD, and `£` does not."""
    vague = not sign.isalpha() and stated not in ("EUR", "GBP")
    if sign and stated and sign != stated and not vague:
        raise BadValue(f"the amount is in {sign} and the currency is {stated}")
    return stated or sign


def _parse_money(text: str) -> tuple[Decimal, str]:
    money = _MONEY.fullmatch(text)
    assert money  # every part of it is optional
    number = money["number"]
    before, after = (read_currency(money[side] or "") for side in ("before", "after"))
    currency = one_currency(before, after)
    if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", number):
        thousands = re.sub("[.,]", "", number)
        raise BadValue(
            f"the amount {text!r} is ambiguous: {number[-4]!r} may mark thousands or decimals; "
            f"write {thousands}, or give two decimals"
        )
    if re.fullmatch(r"\d+([.,]\d+)?[eE][-+]?\d{1,2}", number):
        return Decimal(number.replace(",", ".")), currency
    if number and (parts := _NUMBER.fullmatch(number)):
        whole = re.sub(r"\D", "", parts["whole"])
        return Decimal(f"{whole}.{parts['fraction'] or 0}"), currency
    raise BadValue(f"the amount {text!r} is not a positive number such as 1234.50")


def date_order(dates: Iterable[str]) -> DateOrder | None:
    """The order that a file's dates prove, as 31/01/2025 does, unless others contradict it."""
    pairs = [(int(m[1]), int(m[3])) for text in dates if (m := _YEAR_LAST.match(text)) and m[2] != "."]
    day_first = any(second <= 12 < first <= 31 for first, second in pairs)
    month_first = any(first <= 12 < second <= 31 for first, second in pairs)
    if day_first == month_first:
        return None
    return "day-first" if day_first else "month-first"


def read_date(text: str, order: DateOrder | None = None) -> datetime.date:
    try:
        date = _parse_date(_TIME.sub("", text), order)
    except BadValue:
        raise
    except ValueError:
        date = None
    if date is None or not 2000 <= date.year < 2100:
        raise BadValue(f"the date {text!r} is not a day of this century, such as 2025-01-31")
    return date


def _parse_date(text: str, order: DateOrder | None) -> datetime.date | None:
    if match := _YEAR_FIRST.fullmatch(text):
        return datetime.date(*(int(part) for part in match.groups() if part))
    if match := _YEAR_LAST.fullmatch(text):
        first, second, year = (
            int(match[1]),
            int(match[3]),
            int(match[4]) + (2000 if len(match[4]) == 2 else 0),
        )
        if match[2] == ".":  # where dates are written with points, the day comes first
            order = "day-first"
        if order is None and first != second and max(first, second) <= 12:
            raise BadValue(
                f"the date {text!r} is ambiguous: the day or the month may come first; "
                "write it as year-month-day, or submit with --dates"
            )
        month_first = order == "month-first" if order else second > 12
        return datetime.date(year, first, second) if month_first else datetime.date(year, second, first)
    if re.fullmatch(r"\d{5}(\.\d+)?", text):
        return _SPREADSHEET_DAY_ZERO + datetime.timedelta(days=int(text[:5]))
    words = " ".join(re.sub(r"(?<=\d)(st|nd|rd|th)\b|(?<=[Ss]ep)t\b|[-/.,]", " ", text).split())
    for pattern in _WITH_MONTH_NAME:
        with suppress(ValueError):
            return datetime.datetime.strptime(words, pattern).date()
    return None
