"""Graphs behind HTTP, in the protocol that the LangGraph clients speak."""

from rotonda._base.optional import require

for _package in ("fastapi", "cronsim", "httpx", "prometheus_client"):
    require(_package, "server", "The server")

from rotonda.server._auth.access import Caller  # noqa: E402
from rotonda.server._http.app import create_app  # noqa: E402
from rotonda.server._settings import Settings  # noqa: E402

__all__ = ["Caller", "Settings", "create_app"]
