"""What routes reply, for the OpenAPI document. The studio's types are generated from it."""

from typing import Any, Literal

from typing_extensions import NotRequired, TypedDict

from rotonda.observe import Change
from rotonda.server._auth.access import Role
from rotonda.server._runs.bodies import Json


class Identity(TypedDict):
    identity: str
    role: Role


class Info(TypedDict):
    version: str
    graphs: list[str]
    read_only: bool
    caller: Identity
    flags: dict[str, bool]


class Thread(TypedDict):
    """With a `select`, only the fields that it names."""

    thread_id: str
    status: Literal["idle", "busy", "interrupted", "error"]
    graph_id: str | None
    owner: str | None
    metadata: Json
    config: Json
    created_at: str
    updated_at: str
    state_updated_at: str | None
    wake_at: str | None
    values: Any
    interrupts: dict[str, list[Json]]
    ttl: NotRequired[Json]
    extracted: NotRequired[Json]


class Failure(TypedDict):
    error: str
    message: str


class Run(TypedDict):
    """With a `select`, only the fields that it names."""

    run_id: str
    thread_id: str
    assistant_id: str
    graph_id: str
    status: Literal["pending", "running", "error", "success", "timeout", "interrupted"]
    error: Failure | None
    cancel_reason: str | None
    started_by: str | None
    multitask_strategy: str
    metadata: Json
    kwargs: Json
    created_at: str
    updated_at: str


class Schemas(TypedDict):
    """JSON Schemas. Null for what cannot be written as one."""

    graph_id: str
    input_schema: Json | None
    output_schema: Json | None
    state_schema: Json | None
    config_schema: Json | None
    context_schema: Json | None


class DrawnNode(TypedDict):
    id: str
    metadata: NotRequired[dict[str, Any]]


class DrawnEdge(TypedDict):
    source: str
    target: str
    data: NotRequired[Any]
    conditional: NotRequired[bool]


class Drawing(TypedDict):
    nodes: list[DrawnNode]
    edges: list[DrawnEdge]


class Shape(TypedDict):
    name: str
    version: str | None
    graph: Drawing


class Diff(TypedDict):
    checkpoint_id: str
    values: Json
    changes: list[Change]
    inputs: Json


class Blame(TypedDict):
    checkpoint_id: str
    step: int
    created_at: float
    node: str
    nodes: list[str]
    how: str
