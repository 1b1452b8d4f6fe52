"""Older and lesser-used ways to write a graph, in terms of the usual ones."""

from __future__ import annotations

from contextlib import suppress
from enum import Enum
from typing import Annotated, Any, Protocol, runtime_checkable

from rotonda.channels import BaseChannel, BinaryOperatorAggregate
from rotonda.checkpoint._face import AbstractSaver
from rotonda.compat._shims import StateGraph
from rotonda.errors import GraphInterrupt
from rotonda.graph import add_messages
from rotonda.runtime import get_runtime
from rotonda.types import Interrupt


class MessageGraph(StateGraph[Any, Any, Any, Any]):
    """A graph whose whole state is a list of messages."""

    def __init__(self) -> None:
        super().__init__(Annotated[list, add_messages])  # type: ignore[arg-type]


class TranscriptChannel(BinaryOperatorAggregate[Any]):
    """Gives an `add_messages` key, which already stores each message once. Nothing reads `search_text`."""

    def __new__(cls, typ: Any, *, search_text: Any = None) -> BaseChannel:  # type: ignore[misc]
        return BinaryOperatorAggregate(list, add_messages)


class NodeInterrupt(GraphInterrupt):
    """Raised by a node to pause. It takes no answer: the node runs again, and decides from the state."""

    def __init__(self, value: Any, id: str | None = None) -> None:
        with suppress(RuntimeError):  # outside a run
            info = get_runtime().execution_info
            id = id or (info.task_id.replace("-", "") if info else None)
        super().__init__([Interrupt(value, id) if id else Interrupt(value)])


class TaskNotFound(Exception):
    """For executors that run tasks elsewhere to raise."""


class ErrorCode(Enum):
    GRAPH_RECURSION_LIMIT = "GRAPH_RECURSION_LIMIT"
    INVALID_CONCURRENT_GRAPH_UPDATE = "INVALID_CONCURRENT_GRAPH_UPDATE"
    INVALID_GRAPH_NODE_RETURN_VALUE = "INVALID_GRAPH_NODE_RETURN_VALUE"
    MULTIPLE_SUBGRAPHS = "MULTIPLE_SUBGRAPHS"
    INVALID_CHAT_HISTORY = "INVALID_CHAT_HISTORY"


def create_error_message(*, message: str, error_code: ErrorCode) -> str:
    return f"{message}\nError code: {error_code.value}"


def ensure_valid_checkpointer(checkpointer: Any) -> Any:
    if not isinstance(checkpointer, AbstractSaver | bool | None):
        raise TypeError(
            f"Invalid checkpointer: a {type(checkpointer).__name__}. Give a saver, True, False or None. "
            "from_conn_string() gives a context manager, so use it in `with`."
        )
    return checkpointer


@runtime_checkable
class PregelProtocol(Protocol):
    """A compiled graph or a remote one."""

    def invoke(self, input: Any, config: Any = None, **options: Any) -> Any: ...

    def stream(self, input: Any, config: Any = None, **options: Any) -> Any: ...

    def get_state(self, config: Any, **options: Any) -> Any: ...

    def update_state(self, config: Any, values: Any, as_node: str | None = None) -> Any: ...

    def __class_getitem__(cls, _: Any) -> Any:
        return cls
