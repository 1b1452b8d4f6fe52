"""What a request for a run may say, and the parts that other requests share with it."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field, model_validator

MAX_PAGE = 1000
NOT_BOTH = "give input or command, not both; a command's update can carry the values"

Json = dict[str, Any]
# For what is made here. A thread that a program made may have any id, so a path takes any.
Id = Annotated[str, Field(min_length=1, max_length=256, pattern=r"^[^/\x00-\x1f]+$")]
Limit = Annotated[int, Field(ge=1, le=MAX_PAGE)]
Offset = Annotated[int, Field(ge=0, le=2**31)]
Minutes = Annotated[float, Field(gt=0, le=10**8)]
IfExists = Literal["raise", "do_nothing"]
StreamMode = Literal[
    "values",
    "updates",
    "messages",
    "messages-tuple",
    "custom",
    "events",
    "tasks",
    "checkpoints",
    "debug",
    "tools",
]

# Clients send these along with their own keys. The server sets them itself.
_SERVER_KEYS = (
    "thread_id",
    "run_id",
    "graph_id",
    "assistant_id",
    "checkpoint_id",
    "checkpoint_ns",
    "checkpoint_map",
)


class Problem(BaseModel):
    detail: str


class Body(BaseModel):
    """Unknown fields are ignored, since clients of other versions send some. So are nulls."""

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {name: value for name, value in given.items() if value is not None or name == "end_time"}

    def given(self) -> Json:
        return self.model_dump(exclude_unset=True)


class Page(Body):
    limit: Limit = 10
    offset: Offset = 0
    sort_by: str = "created_at"
    sort_order: Literal["asc", "desc"] = "desc"
    select: list[str] | None = None

    @property
    def order(self) -> str:
        return f"{self.sort_by} {self.sort_order}"


def _users_keys(configurable: Json) -> Json:
    for key in configurable:
        if key.startswith(("__", "langgraph_auth")):
            raise ValueError(f"{key!r} is internal, and a request cannot set it")
    return {key: value for key, value in configurable.items() if key not in _SERVER_KEYS}


class Config(Body):
    """Nothing else of a config can come from a request."""

    tags: list[str] = []
    metadata: Json = {}
    run_name: str | None = None
    recursion_limit: Annotated[int, Field(ge=1)] | None = None
    max_concurrency: Annotated[int, Field(ge=1)] | None = None
    configurable: Annotated[Json, AfterValidator(_users_keys)] = {}

    @model_validator(mode="before")
    @classmethod
    def _gather(cls, given: Any) -> Any:
        """As in the library, an unknown key is a `configurable` one."""
        if not isinstance(given, dict) or not isinstance(inner := given.get("configurable") or {}, dict):
            return given
        others = {key: value for key, value in given.items() if key not in (*cls.model_fields, "callbacks")}
        return {**given, "configurable": {**others, **inner}} if others else given


class Checkpoint(Body):
    checkpoint_id: str | None = None
    checkpoint_ns: str = ""
    checkpoint_map: dict[str, str] | None = None


class AtCheckpoint(Body):
    checkpoint: Checkpoint | None = None
    checkpoint_id: str | None = None

    @property
    def address(self) -> Json:
        named = self.checkpoint.given() if self.checkpoint else {}
        return {**named, "checkpoint_id": self.checkpoint_id} if self.checkpoint_id else named


class Send(Body):
    node: str
    input: Any = None


class Command(Body):
    resume: Any = None
    update: Json | list[tuple[str, Any]] | None = None
    goto: str | Send | list[str | Send] | None = None


class RunSettings(Body):
    """What a run and a cron have in common."""

    input: Any = None
    metadata: Json = {}
    config: Config | None = None
    context: Json | None = None
    webhook: Annotated[str, Field(max_length=4096)] | None = None
    interrupt_before: Literal["*"] | list[str] | None = None
    interrupt_after: Literal["*"] | list[str] | None = None
    multitask_strategy: Literal["reject", "interrupt", "rollback", "enqueue"] = "enqueue"
    stream_mode: StreamMode | list[StreamMode] = "values"
    stream_subgraphs: bool = False
    durability: Literal["sync", "async", "exit"] | None = None
    checkpoint_during: bool | None = None

    def given(self) -> Json:
        fields = self.model_dump(mode="json", exclude_unset=True)
        if fields.pop("checkpoint_during", None) is False:
            fields.setdefault("durability", "exit")
        return fields


class RunCreate(RunSettings, AtCheckpoint):
    assistant_id: Id = Field(description="An assistant's id, or a graph's.")
    command: Command | None = None
    if_not_exists: Literal["create", "reject"] = "reject"
    on_completion: Literal["delete", "keep"] = "delete"
    on_disconnect: Literal["cancel", "continue"] = "continue"
    after_seconds: Annotated[float, Field(ge=0, le=10**9)] = 0

    @model_validator(mode="after")
    def _one_input(self) -> "RunCreate":
        if self.command and self.command.given() and self.input not in (None, {}):
            # AG-UI's clients send the conversation back beside an answer. `answering` checks that it has no news.
            is_echo = isinstance(self.input, dict) and isinstance(self.input.get("messages"), list)
            if not (is_echo and self.command.resume is not None):
                raise ValueError(NOT_BOTH)
        return self

    def given(self) -> Json:
        return {**super().given(), "checkpoint": self.address}
