"""An edit of a value's JSON keeps the classes, and the secrets, that the JSON does not have."""

import enum
import json
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import pytest
from langchain_core.messages import AIMessage, HumanMessage

from rotonda.observe import mask, to_json
from rotonda.studio._revising import revise

REPLY = AIMessage("yes", id="2")


class Size(enum.Enum):
    SMALL = "s"
    LARGE = "l"


@dataclass(frozen=True)
class Line:
    price: Decimal
    day: date = date(2025, 1, 1)
    tags: tuple = ("a",)
    size: Size = Size.SMALL
    token: str = "hunter2"


def edited(value, old, new):
    text = json.dumps(mask(to_json(value), ["token"]))
    assert old in text
    return revise(value, json.loads(text.replace(old, new)), ["token"])


@pytest.mark.parametrize(
    ("value", "old", "new", "result"),
    [
        (Line(Decimal("1.50")), "1.50", "2.75", Line(Decimal("2.75"))),
        (Line(Decimal(1)), "2025", "2024", Line(Decimal(1), date(2024, 1, 1))),
        (Line(Decimal(1)), '"a"', '"a", "b"', Line(Decimal(1), tags=("a", "b"))),
        (Line(Decimal(1)), '"s"', '"l"', Line(Decimal(1), size=Size.LARGE)),
        ({7: 1.5, "on": 1}, '1.5, "on": 1', '2, "on": true', {7: 2.0, "on": True}),
        (["gone", Line(Decimal(1))], '"gone", ', "", [Line(Decimal(1))]),
        ([HumanMessage("hi", id="1"), REPLY], '"hi"', '"ho"', [HumanMessage("ho", id="1"), REPLY]),
        ({"on": [1]}, "1", "true", {"on": [True]}),
    ],
)
def test_only_what_was_edited_changes(value, old, new, result):
    assert repr(edited(value, old, new)) == repr(result)


def test_a_text_that_does_not_fit_its_class_is_refused():
    with pytest.raises(ValueError, match="decimal"):
        edited(Line(Decimal("1.50")), "1.50", "a lot")


def test_a_mask_is_never_stored_in_place_of_a_secret():
    with pytest.raises(ValueError, match="hidden"):
        revise([], [{"token": "********"}], ["token"])
