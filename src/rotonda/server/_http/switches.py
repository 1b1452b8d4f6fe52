"""The groups of routes that can be turned off."""

from __future__ import annotations

from starlette.routing import BaseRoute

_META = ("info", "metrics")


def groups_of(route: BaseRoute) -> set[str]:
    first, *rest = getattr(route, "path", "").removeprefix("/").split("/")
    needs = getattr(route, "needs", None)
    if first == "retries":
        return {"runs"}
    if first == "threads" and (rest[1:2] == ["runs"] or (needs and needs.action == "create_run")):
        return {"runs"}
    return {"meta" if first in _META else first}
