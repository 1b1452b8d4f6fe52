"""What every command prints with: safe text, JSON, exit codes and a line of progress."""

from __future__ import annotations

import json
import os
import sys
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import datetime
from shutil import get_terminal_size
from typing import Any

import click

from rotonda._base.printable import printable

NEGATIVE, CANNOT, PAUSED, INTERRUPTED = 1, 2, 3, 130  # exit codes


class Refusal(click.ClickException):
    """The command could not do what was asked."""

    exit_code = CANNOT

    def format_message(self) -> str:
        return lines(self.message)


def lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def say(text: str = "", color: str | None = None, *, err: bool = False) -> None:
    shown = printable(text)
    if color and not os.environ.get("NO_COLOR"):
        shown = click.style(shown, dim=True) if color == "dim" else click.style(shown, fg=color)
    click.echo(shown, err=err)


def print_json(value: Any) -> None:
    from rotonda.observe import to_json

    click.echo(json.dumps(to_json(value), indent=2))


def shown(value: Any, width: int | None = None) -> str:
    """A value on one line, much as JSON, cut to `width` characters."""
    from rotonda.observe import to_json

    text = _spelled(to_json(value))
    return printable(text if width is None or len(text) <= width else text[: width - 1] + "…")


def _spelled(data: Any) -> str:
    if isinstance(data, list):
        return f"[{', '.join(map(_spelled, data))}]"
    if not isinstance(data, dict):
        return json.dumps(data, ensure_ascii=False)
    fields = {name: item for name, item in data.items() if name != "$type"}
    if "$type" not in data:
        return f"{{{', '.join(f'{name}: {_spelled(item)}' for name, item in fields.items())}}}"
    if data["$type"].endswith("Message"):
        fields.pop("id", None)
    return f"{data['$type']}({', '.join(f'{name}={_spelled(item)}' for name, item in fields.items())})"


def duration(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    if seconds >= 1:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds * 1000:.0f} ms" if seconds >= 0.001 else "<1 ms"


def moment(when: float) -> str:
    return f"{datetime.fromtimestamp(when):%Y-%m-%d %H:%M:%S}"


def relative(when: float) -> str:
    gap = when - time.time()
    return "just now" if abs(gap) < 1 else f"in {duration(gap)}" if gap > 0 else f"{duration(-gap)} ago"


def cost(usage: Mapping[str, float]) -> str:
    """A price that is not known shows as a question mark, never as nothing."""
    if not usage.get("calls"):
        return ""
    tokens = usage.get("input_tokens", 0) + usage.get("output_tokens", 0)
    money = f"${usage.get('cost') or 0:,.4f}"
    if usage.get("unpriced_calls"):
        money = f"{money}+?" if usage.get("cost") else "$?"
    return f"{tokens:,.0f} tok {money}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def tally(names: Iterable[str]) -> str:
    """a, b x3"""
    return ", ".join(name if count == 1 else f"{name} x{count}" for name, count in Counter(names).items())


class Progress:
    """One line that is redrawn in a terminal, and a line now and then in a log."""

    def __init__(self, *, at_once: bool = False) -> None:
        self._in_terminal = sys.stderr.isatty()
        self._due = 0.0 if at_once else time.monotonic() + self._gap
        self._drawn = False

    @property
    def _gap(self) -> float:
        return 0.1 if self._in_terminal else 5

    def show(self, text: str) -> None:
        if time.monotonic() < self._due:
            return
        self._due, self._drawn = time.monotonic() + self._gap, self._in_terminal
        if self._in_terminal:
            click.echo(f"\r{printable(text)[: get_terminal_size().columns - 1]}\x1b[K", err=True, nl=False)
        else:
            say(text, err=True)

    def clear(self) -> None:
        if self._drawn:
            click.echo("\r\x1b[K", err=True, nl=False)
            self._drawn = False

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *failure: object) -> None:
        self.clear()
