"""An expense report, a reviewer's view of it, and the verdict."""

import datetime
import hashlib
import json
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal


@dataclass(frozen=True)
class Report:
    id: str
    employee: str
    date: datetime.date
    amount: Decimal
    currency: str = ""
    category: str = ""
    receipt: str = ""
    description: str = ""

    @property
    def money(self) -> str:
        return f"{self.amount:,.2f} {self.currency}".strip()

    @property
    def fingerprint(self) -> str:
        """The same for two filings of one expense, whatever their id, letter case or currency sign."""
        parts = self.employee, self.date, f"{self.amount:.2f}", self.category, self.receipt, self.description
        return hashlib.sha256(json.dumps([str(part).casefold() for part in parts]).encode()).hexdigest()

    def as_text(self) -> dict[str, str]:
        return {name: str(value) for name, value in vars(self).items()}


@dataclass(frozen=True)
class Review:
    reviewer: str
    risks: tuple[str, ...]
    comment: str = ""


@dataclass(frozen=True)
class Verdict:
    outcome: Literal["approved", "rejected", "returned", "duplicate"]
    by: str
    note: str = ""

    def __str__(self) -> str:
        outcome = "closed as a duplicate" if self.outcome == "duplicate" else self.outcome
        return f"{outcome} by {self.by}" + (f": {self.note}" if self.note else "")


@dataclass(frozen=True)
class Filed:
    """The attempt that opened a report's thread, and what the report said then."""

    attempt: str
    fingerprint: str
