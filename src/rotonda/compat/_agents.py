"""What LangGraph's `prebuilt` package has deprecated, or keeps for its own use."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langchain_core.tools import BaseTool, create_schema_from_function
from langchain_core.tools.base import TOOL_MESSAGE_BLOCK_TYPES
from pydantic import BaseModel, ValidationError
from typing_extensions import TypedDict

from rotonda._base.diagnostics import brief, listed
from rotonda._base.optional import is_model_class
from rotonda.compat._callable import RunnableCallable
from rotonda.prebuilt._face import Injection
from rotonda.prebuilt.chat_agent_executor import AgentStatePydantic


class HumanInterruptConfig(TypedDict):
    allow_ignore: bool
    allow_respond: bool
    allow_edit: bool
    allow_accept: bool


class ActionRequest(TypedDict):
    action: str
    args: dict[str, Any]


class HumanInterrupt(TypedDict):
    action_request: ActionRequest
    config: HumanInterruptConfig
    description: str | None


class HumanResponse(TypedDict):
    type: Literal["accept", "ignore", "response", "edit"]
    args: str | ActionRequest | None


class AgentStateWithStructuredResponsePydantic(AgentStatePydantic):
    structured_response: dict[str, Any] | BaseModel


def msg_content_output(output: Any) -> Any:
    """A tool's result as a message's content: text and content blocks as they are, and the rest as JSON."""
    if isinstance(output, str) or (
        isinstance(output, list)
        and all(isinstance(block, dict) and block.get("type") in TOOL_MESSAGE_BLOCK_TYPES for block in output)
    ):
        return output
    try:
        return json.dumps(output, ensure_ascii=False)
    except (TypeError, ValueError):
        return str(output)


class ValidationNode(RunnableCallable):
    """Replies to each tool call of the last message with its validated arguments, or its faults. No tool runs."""

    def __init__(
        self,
        schemas: Sequence[Any],
        *,
        format_error: Callable[[BaseException, ToolCall, type[BaseModel]], str] | None = None,
        name: str = "validation",
        tags: list[str] | None = None,
    ) -> None:
        super().__init__(self._replies, name=name, tags=tags, trace=False)
        self.schemas_by_name = dict(map(_named_model, schemas))
        self._format_error = format_error or (
            lambda error, *_: f"{error!r}\n\nRespond after fixing all validation errors."
        )

    def _replies(self, input: Any) -> Any:
        is_bare = isinstance(input, list)
        messages = (
            input if is_bare else input.get("messages") if isinstance(input, Mapping) else input.messages
        )
        if not messages or not isinstance(messages[-1], AIMessage):
            raise ValueError(
                f"Last message is not an AIMessage, so node {self.name!r} has no calls to validate."
            )
        replies = [self._reply(call) for call in messages[-1].tool_calls]
        return replies if is_bare else {"messages": replies}

    def _reply(self, call: ToolCall) -> ToolMessage:
        name, address = call["name"], {"name": call["name"], "tool_call_id": call["id"]}
        if name not in self.schemas_by_name:
            raise KeyError(
                f"The model called {name!r}, and {self.name!r} knows {listed(self.schemas_by_name)}."
            )
        model = self.schemas_by_name[name]
        try:
            return ToolMessage(model.model_validate(call["args"]).model_dump_json(), **address)
        except ValidationError as error:
            text = self._format_error(error, call, model)
            return ToolMessage(text, additional_kwargs={"is_error": True}, **address)


def _named_model(schema: Any) -> tuple[str, Any]:
    if isinstance(schema, BaseTool):
        if is_model_class(schema.args_schema):
            return schema.name, schema.args_schema
    elif is_model_class(schema):
        return schema.__name__, schema
    elif callable(schema):
        return schema.__name__, create_schema_from_function("Validation", schema)
    raise ValueError(
        f"Unsupported input to ValidationNode: {brief(schema)}. "
        "Give a pydantic model, a function, or a tool whose args_schema is a pydantic model."
    )


class InjectedArguments(NamedTuple):
    state: dict[str, str | None]  # by parameter, the key that it wants, or None for the whole state
    store: str | None
    runtime: str | None
    all_injected_keys: set[str]


def injected_arguments(tool: BaseTool) -> InjectedArguments:
    """For packages that call tools without a `ToolNode`, as langchain-quickjs does."""
    wants = Injection(tool)
    return InjectedArguments(
        wants.state, next(iter(wants.stores), None), next(iter(wants.runtimes), None), wants.hidden
    )
