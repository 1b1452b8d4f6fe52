"""What type checkers are told of nodes and routers. Nothing imports this at run time."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from typing import Any, Protocol, TypeAlias, TypedDict, TypeVar

from rotonda.types import CachePolicy, Command, RetryPolicy, TimeoutPolicy, TracePolicy

Input = TypeVar("Input")
Taken = TypeVar("Taken", contravariant=True)
AsDict = TypeVar("AsDict", bound=Mapping[str, Any])


class WithMoreParameters(Protocol[Taken]):
    """Not `Callable[Concatenate[...]]`, against which mypy cannot infer a lambda."""

    def __call__(self, state: Taken, /, *args: Any, **kwargs: Any) -> Any: ...


class RunnableLike(Protocol):
    """A LangChain Runnable or a compiled graph."""

    @property
    def invoke(self) -> Callable[..., Any]: ...

    @property
    def ainvoke(self) -> Callable[..., Any]: ...


Code: TypeAlias = "Callable[[Input], Any] | WithMoreParameters[Input] | RunnableLike | Mapping[str, Any]"
Given: TypeAlias = "Input | Mapping[str, Any] | Command[Any] | None"  # an input may leave keys out


class NodeOptions(TypedDict, total=False):
    defer: bool
    metadata: dict[str, Any] | None
    retry_policy: RetryPolicy | Sequence[RetryPolicy] | None
    cache_policy: CachePolicy | None
    error_handler: Callable[..., Any] | RunnableLike | None
    destinations: Mapping[str, str] | Sequence[str] | None
    timeout: float | timedelta | TimeoutPolicy | None
    trace_policy: TracePolicy | None
    max_visits: int | None
    on_max_visits: str | None
    queue: str | None
