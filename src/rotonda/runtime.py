"""What a node receives as its `runtime` argument."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, Generic, Protocol, runtime_checkable

from rotonda._base.context import current_task
from rotonda.typing import ContextT

if TYPE_CHECKING:
    from rotonda.store.base import BaseStore
else:
    BaseStore = Any  # pydantic resolves these annotations when a tool takes a runtime

__all__ = ["BaseUser", "ExecutionInfo", "RunControl", "Runtime", "ServerInfo", "get_runtime"]


class RunControl:
    """Lets any thread ask one run to stop at its next step boundary."""

    __slots__ = ("drain_reason",)

    def __init__(self) -> None:
        self.drain_reason: str | None = None

    def request_drain(self, reason: str = "shutdown") -> None:
        self.drain_reason = reason

    @property
    def drain_requested(self) -> bool:
        return self.drain_reason is not None


@dataclass(frozen=True, slots=True)
class ExecutionInfo:
    """Which task is running, and which attempt of it."""

    checkpoint_id: str
    checkpoint_ns: str
    task_id: str
    thread_id: str | None = None
    run_id: str | None = None
    node_attempt: int = 1
    node_first_attempt_time: float | None = None
    call_id: str | None = field(default=None, kw_only=True, repr=False)  # inside a tool call, its own id

    @property
    def idempotency_key(self) -> str:
        """For the side effects of a task or tool call: the same after a retry, a crash, a pause or an edit."""
        return self.call_id or self.task_id

    def patch(self, **overrides: Any) -> ExecutionInfo:
        return replace(self, **overrides)


@runtime_checkable
class BaseUser(Protocol):
    """Who started a run on a server."""

    @property
    def identity(self) -> str: ...

    @property
    def display_name(self) -> str: ...

    @property
    def is_authenticated(self) -> bool: ...

    @property
    def permissions(self) -> Sequence[str]: ...


@dataclass(frozen=True, slots=True)
class ServerInfo:
    """What a `Runtime` holds as `server_info`: the assistant and graph that a server runs, and for whom."""

    assistant_id: str
    graph_id: str
    user: BaseUser | None = None


def _ignore(*_: Any) -> None:
    """The writer and heartbeat of a runtime that belongs to no run."""


@dataclass(frozen=True, kw_only=True)
class Runtime(Generic[ContextT]):
    """The run's context and services."""

    context: ContextT = None  # type: ignore[assignment]
    store: BaseStore | None = None
    stream_writer: Callable[[Any], None] = _ignore
    heartbeat: Callable[[], None] = _ignore
    previous: Any = None
    execution_info: ExecutionInfo | None = None
    server_info: Any = None
    control: RunControl | None = None

    @property
    def drain_requested(self) -> bool:
        return self.drain_reason is not None

    @property
    def drain_reason(self) -> str | None:
        return self.control.drain_reason if self.control else None

    def merge(self, other: Runtime[ContextT]) -> Runtime[ContextT]:
        """This runtime, with whatever `other` has set laid over it."""
        values = ((each, getattr(other, each.name)) for each in fields(other))
        return replace(self, **{each.name: value for each, value in values if value is not each.default})

    def override(self, **overrides: Any) -> Runtime[ContextT]:
        return replace(self, **overrides)

    def patch_execution_info(self, **overrides: Any) -> Runtime[ContextT]:
        if self.execution_info is None:
            raise RuntimeError("This runtime has no execution_info to patch. Only a running node's has.")
        return replace(self, execution_info=self.execution_info.patch(**overrides))


def get_runtime(context_schema: type[ContextT] | None = None) -> Runtime[ContextT]:
    """The running node's `Runtime`. `context_schema` only informs type checkers."""
    runtime: Runtime[ContextT] = current_task("get_runtime()").runtime
    return runtime
