"""Ids in paths. A server decodes `%2F` before routes are matched, which would cut an id with a slash in two."""

from __future__ import annotations

from collections.abc import Sequence
from urllib.parse import unquote

from starlette.routing import BaseRoute, Match
from starlette.types import Scope

_SLASH = "\ud800"  # no decoded URL holds a lone surrogate


def hide_slashes(scope: Scope) -> None:
    """Before routing."""
    if b"%2f" in (raw := scope.get("raw_path") or b"").lower():
        parts = [unquote(part) for part in raw.decode("latin-1").split("/")]
        if "/".join(parts) == scope["path"]:  # else an outer app has rewritten it
            scope["path"] = "/".join(part.replace("/", _SLASH) for part in parts)


def match(routes: Sequence[BaseRoute], scope: Scope) -> dict[str, str] | None:
    """The ids in the path, if it is one of these routes', under whichever method."""
    hide_slashes(scope := {**scope, "path_params": {}})
    found = [each for each in (route.matches(scope) for route in routes) if each[0] is not Match.NONE]
    if not found:
        return None
    _, matched = max(found, key=lambda each: each[0].value)
    return {name: text.replace(_SLASH, "/") for name, text in matched["path_params"].items()}


def restore_slashes(scope: Scope) -> None:
    """Once a route has matched."""
    if _SLASH in scope["path"]:
        scope["path"] = scope["path"].replace(_SLASH, "/")
        scope["path_params"] = {
            name: text.replace(_SLASH, "/") for name, text in scope["path_params"].items()
        }
