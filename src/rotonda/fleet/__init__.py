"""The same graphs on many machines: Temporal says who runs what and when, and PostgreSQL keeps the rest."""

from typing import TYPE_CHECKING, Any

from rotonda._base.optional import require

require("temporalio", "fleet", "A fleet")

from rotonda.fleet._workflows import run_graph  # noqa: E402

if TYPE_CHECKING:
    from rotonda.fleet._client import Fleet

__all__ = ["Fleet", "run_graph"]


def __getattr__(name: str) -> Any:
    """Temporal's sandbox imports this module for each workflow that calls `run_graph`, so it stays light."""
    if name != "Fleet":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from rotonda.fleet._client import Fleet

    return Fleet
