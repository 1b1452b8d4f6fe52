"""Limits on the runs of a graph or a caller: how many at a time, and how many starts in a period."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from rotonda._base.diagnostics import did_you_mean

_PERIODS = {"s": 1.0, "min": 60.0, "h": 3600.0}
_RULE = re.compile(r"(graph|caller)\s*:\s*(\S.*?)\s*=\s*([1-9][0-9]{0,8})(?:\s*/\s*(s|min|h))?")
_EACH = "*"


class Limit(NamedTuple):
    kind: str  # "graph" or "caller"
    name: str
    most: int
    seconds: float  # the period of a rate; 0 for runs at a time


class Limits:
    def __init__(self, rules: Iterable[str], graphs: Collection[str]) -> None:
        self._named: dict[tuple[str, str], dict[float, Limit]] = {}
        for rule in rules:
            if not (found := _RULE.fullmatch(rule.strip())):
                raise ValueError(
                    f"{rule!r} is not a limit. Write graph:ID=4 for four runs at a time, or caller:NAME=60/min "
                    "for a rate, per s, min or h. The name * stands for each graph or caller."
                )
            limit = Limit(found[1], found[2], int(found[3]), _PERIODS.get(found[4], 0.0))
            if limit.kind == "graph" and limit.name not in (_EACH, *graphs):
                raise ValueError(
                    f"The limit {rule!r} names no served graph.{did_you_mean(limit.name, graphs)}"
                )
            if self._named.setdefault(limit[:2], {}).setdefault(limit.seconds, limit) != limit:
                raise ValueError(f"The limit {rule!r} contradicts an earlier one. Keep one of them.")

    def __bool__(self) -> bool:
        return bool(self._named)

    def of(self, kind: str, name: str | None) -> list[Limit]:
        """A limit with the name replaces the like one for `*`. The server's own runs have no caller."""
        if name is None or not self._named:
            return []
        chosen = self._named.get((kind, _EACH), {}) | self._named.get((kind, name), {})
        return [limit._replace(name=name) for limit in chosen.values()]
