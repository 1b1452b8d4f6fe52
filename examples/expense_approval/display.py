"""How reports are put on the terminal."""

import os
import re
import sys
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import click

from .desk import Case, Event
from .graph import reasons_to_ask

# Control characters, line separators, the marks that reorder text, and halves of characters.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_COLOURS = {"approved": "green", "rejected": "red", "duplicate": "red"}


def plain(text: str) -> str:
    """The text with whatever a terminal would obey, or could not encode, spelled out."""
    encoding = sys.stdout.encoding or "utf-8"
    return (
        _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)
        .encode(encoding, "backslashreplace")
        .decode(encoding)
    )


def say(line: str = "", *, err: bool = False, **style: Any) -> None:
    """Every line of output goes through here."""
    coloured = style and not os.environ.get("NO_COLOR")
    click.echo(click.style(plain(line), **style) if coloured else plain(line), err=err)


def summary(report: Mapping[str, str]) -> str:
    money = f"{Decimal(report['amount']):>9,.2f} {report['currency']}".rstrip()
    return f"{report['id']}  {report['employee']}  {report['date']}  {money}  {report['category']}".rstrip()


def details(report: Mapping[str, str]) -> str:
    receipt = f"receipt {report['receipt']}" if report["receipt"] else "no receipt"
    return f"{report['description']} ({receipt})".strip()


def show_case(case: Case, prefix: str = "") -> None:
    if case.pause:
        question = case.pause.value
        status, colour = f"waits for a {question['needs']} ({', '.join(question['why'])})", "yellow"
    elif case.finished and (verdict := case.state["verdict"]):
        status, colour = str(verdict), _COLOURS[verdict.outcome]
    else:
        status, colour = "is being worked on, or was cut short; `recover` continues it", "yellow"
    say(f"{prefix}{status}", fg=colour)


def show_question(question: Mapping[str, Any]) -> None:
    say(summary(question["report"]), bold=True)
    say(f"  {details(question['report'])}")
    say(f"  waits for a {question['needs']}: {', '.join(question['why'])}", fg="yellow")
    if question.get("comment"):
        say(f"  reviewer: {question['comment']}")


def show_trail(events: list[Event]) -> None:
    for before, event in zip([None, *events], events, strict=False):
        node = "submit" if before is None else event.node
        say(f"{event.time.astimezone():%Y-%m-%d %H:%M:%S}  {node:<12}  {_describe(event, before)}")


def _describe(event: Event, before: Event | None) -> str:
    state, report = event.state, event.state["report"].as_text()
    if before is None:
        return f"{state['report'].money} for {report['employee']}: {details(report)}"
    match event.node:
        case "screen":
            return f"round {state['round']}, {state['verdict'] or 'no duplicate'}"
        case "review":
            review = state["review"]
            return f"{review.reviewer} found {', '.join(review.risks) or 'no risk'}. {review.comment}".strip()
        case "decide":
            return (
                f"asked for {', '.join(reasons_to_ask(state))}; {state['verdict'] or 'no decision in time'}"
            )
        case "correct":
            old = before.state["report"].as_text()
            changes = [f"{name} {old[name]!r} -> {new!r}" for name, new in report.items() if new != old[name]]
            return ", ".join(changes) or "nothing changed"
        case "notify":
            return f"notice sent to {report['employee']}"
    return str(state["verdict"])
