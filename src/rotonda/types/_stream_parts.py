"""The shapes of stream events. A `...StreamPart` is what `stream(..., version="v2")` yields."""

from typing import Any, Generic, Literal, TypeAlias

from typing_extensions import NotRequired, TypedDict

from rotonda.types._control import Interrupt
from rotonda.typing import OutputT, StateT


class TaskPayload(TypedDict):
    id: str
    name: str
    input: Any
    triggers: tuple[str, ...]
    metadata: NotRequired[dict[str, Any]]


class TaskResultPayload(TypedDict):
    id: str
    name: str
    error: BaseException | None
    interrupts: list[dict[str, Any]]
    result: dict[str, Any]


class CheckpointPayload(TypedDict, Generic[StateT]):
    config: dict[str, Any] | None
    metadata: dict[str, Any]
    values: StateT
    next: list[str]
    parent_config: dict[str, Any] | None
    tasks: list[dict[str, Any]]


class DebugPayload(TypedDict, Generic[StateT]):
    type: Literal["checkpoint", "task", "task_result"]
    step: int
    timestamp: str
    payload: CheckpointPayload[StateT] | TaskPayload | TaskResultPayload


class ToolsPayload(TypedDict):
    event: Literal["tool-started", "tool-output-delta", "tool-finished", "tool-error"]
    tool_call_id: str
    tool_name: NotRequired[str]
    input: NotRequired[dict[str, Any]]
    delta: NotRequired[Any]
    output: NotRequired[Any]
    message: NotRequired[str]


class _Part(TypedDict):
    ns: tuple[str, ...]


class ValuesStreamPart(_Part, Generic[StateT]):
    type: Literal["values"]
    data: StateT
    interrupts: tuple[Interrupt, ...]


class UpdatesStreamPart(_Part):
    type: Literal["updates"]
    data: dict[str, Any]


class MessagesStreamPart(_Part):
    type: Literal["messages"]
    data: tuple[Any, dict[str, Any]]


class CustomStreamPart(_Part):
    type: Literal["custom"]
    data: Any


class CheckpointStreamPart(_Part, Generic[StateT]):
    type: Literal["checkpoints"]
    data: CheckpointPayload[StateT]


class TasksStreamPart(_Part):
    type: Literal["tasks"]
    data: TaskPayload | TaskResultPayload


class DebugStreamPart(_Part, Generic[StateT]):
    type: Literal["debug"]
    data: DebugPayload[StateT]


class ToolsStreamPart(_Part):
    type: Literal["tools"]
    data: ToolsPayload


StreamPart: TypeAlias = (
    CheckpointStreamPart[StateT]
    | ValuesStreamPart[OutputT]
    | UpdatesStreamPart
    | MessagesStreamPart
    | CustomStreamPart
    | TasksStreamPart
    | DebugStreamPart[StateT]
    | ToolsStreamPart
)
