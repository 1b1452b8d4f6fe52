"""What the sample of a cache holds."""

from datetime import date
from decimal import Decimal

from rotonda.cache.sqlite import SqliteCache

ENTRIES = {
    (("rates",), "EUR"): {"rate": Decimal("1.08"), "on": date(2026, 1, 2)},
    (("rates", "a.b"), "Łódź\0"): [("log", ["x" * 300]), b"\xff", None],
}


def fill(path):
    SqliteCache(path=path).set({key: (value, None) for key, value in ENTRIES.items()})
