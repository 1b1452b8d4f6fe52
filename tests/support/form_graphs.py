"""Graphs whose input and questions have every kind of field. They write down the Python values that they get."""

import enum
import operator
import time
from dataclasses import dataclass, field
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, field_validator
from typing_extensions import TypedDict

from rotonda.graph import START, StateGraph
from rotonda.types import Send, interrupt


class Speed(enum.Enum):
    SLOW = "slow"
    FAST = "fast"


class Address(BaseModel):
    city: str
    zip: str = Field("00000", pattern=r"^\d{5}$")
    country: str = "PE"


class Line(BaseModel):
    item: str
    price: Decimal = Field(gt=0)


@dataclass
class Order:
    customer: str
    speed: Speed = Speed.SLOW
    copies: int = 1
    coupon: str | None = "WELCOME"
    lines: list[Line] = field(default_factory=list)
    billing: Address | None = None
    shipping: Address | None = None
    log: Annotated[list[str], operator.add] = field(default_factory=list)


@dataclass
class Shop:
    region: str = "north"
    speed: Speed = Speed.SLOW


def take_order(order: Order, runtime):
    seen = {name: value for name, value in vars(order).items() if name != "log"}
    return {"log": [f"{seen} {runtime.context}"]}


def confirm(order: Order):
    interrupt(f"Ship to {order.customer}?")


ordering = StateGraph(Order, context_schema=Shop).add_sequence([take_order, confirm])
ordering.add_edge(START, "take_order")


class Card(BaseModel):
    kind: Literal["card"] = "card"
    last_digits: str = Field(pattern=r"^\d{4}$")


class Transfer(BaseModel):
    kind: Literal["transfer"] = "transfer"
    iban: str


def not_unlucky(amount):
    """A rule that no schema shows, so only the graph can refuse the value."""
    if amount == 13:
        raise ValueError("13 is unlucky")
    return amount


class Payment(BaseModel):
    amount: float = Field(le=20_000)
    already_paid: bool
    method: Card | Transfer = Field(discriminator="kind")
    speeds: list[Speed] = [Speed.SLOW]
    tags: list[str] = ["urgent"]
    memo: str | None = "monthly"
    payer: Address = Address(city="Lima", zip="15001")
    due: date | None = None
    reference: int | str | None = None

    _not_unlucky = field_validator("amount")(not_unlucky)


class Verdict(BaseModel):
    approved: bool
    reason: str


class Asked(TypedDict, total=False):
    questions: list[dict]
    answers: Annotated[list, operator.add]


def ask(sent):
    """An answer may name what the node does next: `fail`, or `wait FILE`."""
    schema = sent.get("schema")
    schema = {"payment": Payment, "verdict": Verdict}[schema] if isinstance(schema, str) else schema
    due = {"deadline": timedelta(seconds=sent["seconds"]), "default": None} if "seconds" in sent else {}
    answer = interrupt(sent["question"], response_schema=schema, **due)
    if answer == "fail":
        raise ConnectionError("the bank is down")
    while str(answer).startswith("wait ") and not Path(answer[5:]).exists():
        time.sleep(0.02)
    return {"answers": [answer.model_dump(mode="json") if isinstance(answer, BaseModel) else answer]}


polling = StateGraph(Asked).add_node(ask)
polling.add_conditional_edges(
    START, lambda state: [Send("ask", each) for each in state["questions"]], ["ask"]
)
