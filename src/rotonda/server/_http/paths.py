"""Ids in paths. A server decodes `%2F` before routes are matched, which would cut an id with a slash in two."""

from __future__ import annotations

from urllib.parse import unquote

from starlette.types import Scope

_SLASH = "\ud800"  # no decoded URL holds a lone surrogate


def hide_slashes(scope: Scope) -> None:
    """Before routing."""
    if b"%2f" in (raw := scope.get("raw_path") or b"").lower():
        parts = [unquote(part) for part in raw.decode("latin-1").split("/")]
        if "/".join(parts) == scope["path"]:  # else an outer app has rewritten it
            scope["path"] = "/".join(part.replace("/", _SLASH) for part in parts)


def restore_slashes(scope: Scope) -> None:
    """Once a route has matched."""
    if _SLASH in scope["path"]:
        scope["path"] = scope["path"].replace(_SLASH, "/")
        scope["path_params"] = {
            name: text.replace(_SLASH, "/") for name, text in scope["path_params"].items()
        }
