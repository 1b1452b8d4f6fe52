"""Made-up reports with made-up decisions, to try a change on."""

import datetime
import random
from collections.abc import Iterator
from decimal import Decimal

from .desk import Desk
from .report import Report
from .reviewers import USUAL_MAXIMUM

_BOUGHT = {
    "meals": ("Lunch with a client", "Team dinner", "Birthday dinner"),
    "transport": ("Taxi to the airport", "Train to a customer"),
    "supplies": ("Printer paper", "Cables and adapters", "Gift for a supplier"),
    "lodging": ("Hotel for a conference", "Hotel and minibar"),
    "software": ("Design tool, one year",),
    "equipment": ("Monitor", "Laptop"),
    "training": ("Security course",),
    "travel": ("Flights to a trade fair",),
}


def fill(desk: Desk, count: int) -> Iterator[str]:
    """File the same reports each time, and answer for finance. Yields what became of each."""
    for number in range(1, count + 1):
        chance = random.Random(number)
        category = chance.choice(list(_BOUGHT))
        share = chance.lognormvariate(-0.7, 0.6)  # of the usual maximum
        report = Report(
            id=f"M-{number:04}",
            employee=f"E-{chance.randrange(1000, 1200)}",
            date=datetime.date(2025, 3, chance.randint(1, 31)),
            amount=round(USUAL_MAXIMUM[category] * Decimal(share), 2),
            currency="EUR",
            category=category,
            receipt=f"RC-{number}" if chance.random() < 0.95 else "",
            description=chance.choice(_BOUGHT[category]),
        )
        desk.submit(report)
        if (pause := desk.case(report.id).pause) and pause.value["needs"] == "decision":
            # Finance is stricter the further an amount is over.
            is_refused = chance.random() < (share - 0.9 if report.receipt else 0.7)
            desk.decide(report.id, "reject" if is_refused else "approve", "finance", "")
        verdict = desk.case(report.id).state.get("verdict")
        yield f"{verdict.outcome} by {verdict.by}" if verdict else "waiting"
