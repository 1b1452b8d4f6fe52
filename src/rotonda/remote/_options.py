"""The keyword arguments of a `RemoteGraph`'s calls."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from typing_extensions import TypedDict

from rotonda._base.context import Config
from rotonda._base.diagnostics import did_you_mean


class HttpOptions(TypedDict, total=False):
    headers: Mapping[str, str] | None
    params: Any


class StateOptions(HttpOptions, total=False):
    subgraphs: bool


class HistoryOptions(HttpOptions, total=False):
    filter: Mapping[str, Any] | None
    before: Config | None
    limit: int | None


class DrawingOptions(HttpOptions, total=False):
    xray: int | bool


class RunOptions(HttpOptions, total=False):
    version: str
    # The fields of the protocol's request for a run
    context: Any
    interrupt_before: str | Sequence[str] | None
    interrupt_after: str | Sequence[str] | None
    durability: str | None
    metadata: Mapping[str, Any] | None
    multitask_strategy: str | None
    after_seconds: float | None
    if_not_exists: str | None
    on_completion: str | None
    on_disconnect: str | None
    webhook: str | None
    checkpoint_id: str | None
    checkpoint_during: bool | None
    stream_resumable: bool
    strict_resume: bool | None
    feedback_keys: Sequence[str] | None
    langsmith_tracing: Mapping[str, Any] | None


class StreamOptions(RunOptions, total=False):
    stream_mode: str | Sequence[str] | None
    subgraphs: bool


def check_run_options(options: Mapping[str, Any]) -> None:
    """A server ignores fields that it does not know, so a slip would go unnoticed."""
    known = [*StreamOptions.__annotations__]
    for name in options:
        if name not in known:
            raise TypeError(f"A remote run has no option {name!r}.{did_you_mean(name, known)}")
