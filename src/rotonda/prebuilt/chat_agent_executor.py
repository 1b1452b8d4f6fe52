"""An agent that calls tools in a loop, until its model answers without asking for any."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import field, is_dataclass, make_dataclass
from typing import Annotated, Any, Literal, get_type_hints

from langchain_core.language_models import LanguageModelLike
from langchain_core.messages import AIMessage, AnyMessage, BaseMessage, SystemMessage, ToolCall, ToolMessage
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool
from pydantic import BaseModel, create_model
from typing_extensions import NotRequired, TypedDict

from rotonda._base.diagnostics import listed
from rotonda._base.optional import is_model_class
from rotonda.graph import END, START, StateGraph, add_messages
from rotonda.graph._face import renamed_arguments
from rotonda.graph.state import CompiledStateGraph
from rotonda.managed import RemainingSteps
from rotonda.prebuilt._injection import read
from rotonda.prebuilt._model_nodes import CallModel, Model, Structure
from rotonda.prebuilt.tool_node import ToolNode
from rotonda.store.base import BaseStore
from rotonda.types import Checkpointer, Send

__all__ = ["AgentState", "AgentStatePydantic", "create_react_agent"]

Builder = StateGraph[Any, Any, Any, Any]
StructuredResponseSchema = dict[str, Any] | type
Prompt = SystemMessage | str | Callable[..., Any] | Runnable[Any, Any]


class AgentState(TypedDict):
    """The state of an agent. Subclass it to add keys."""

    messages: Annotated[Sequence[BaseMessage], add_messages]
    remaining_steps: NotRequired[RemainingSteps]


class AgentStatePydantic(BaseModel):
    """`AgentState` as a pydantic model."""

    messages: Annotated[Sequence[BaseMessage], add_messages]
    remaining_steps: RemainingSteps = 25


class AgentStateWithStructuredResponse(AgentState):
    structured_response: dict[str, Any] | BaseModel


def create_react_agent(
    model: str | LanguageModelLike | Callable[..., Any],
    tools: Sequence[BaseTool | Callable[..., Any] | dict[str, Any]] | ToolNode,
    *,
    prompt: Prompt | None = None,
    response_format: StructuredResponseSchema | tuple[str, StructuredResponseSchema] | None = None,
    pre_model_hook: Any = None,
    post_model_hook: Any = None,
    state_schema: type | None = None,
    context_schema: type | None = None,
    checkpointer: Checkpointer = None,
    store: BaseStore | None = None,
    interrupt_before: list[str] | None = None,
    interrupt_after: list[str] | None = None,
    debug: bool = False,
    version: Literal["v1", "v2"] = "v2",
    name: str | None = None,
    **deprecated_kwargs: Any,
) -> CompiledStateGraph[Any, Any, Any, Any]:
    """A graph in which the node `agent` calls `model`, and the node `tools` runs the calls that it asks for.

    `model` may be a function `(state, runtime)` that picks one, with its tools bound. The hooks are nodes
    that run before and after each call of the model. With `version="v2"` each tool call is a task of its
    own; with `"v1"` one task runs them all.

    A dict among `tools` is a provider's own tool, which is bound and not run here. A tool with
    `return_direct=True` ends the run. `prompt` is a text or `SystemMessage` to put first, or a function
    or Runnable of the state. `response_format` may also be `(prompt, schema)`. `name` is set on the
    model's messages too. If the model asks for tools with fewer than two steps of `recursion_limit` left,
    the agent ends with an apology.
    """
    renamed = renamed_arguments("create_react_agent", deprecated_kwargs, config_schema="context_schema")
    if version not in ("v1", "v2"):
        raise ValueError(f"Invalid version {version!r}. Choose 'v1' or 'v2'.")
    built_in = [] if isinstance(tools, ToolNode) else [tool for tool in tools if isinstance(tool, dict)]
    if not isinstance(tools, ToolNode):
        tools = ToolNode([tool for tool in tools if not isinstance(tool, dict)])
    bound = Model(model, list(tools.tools_by_name.values()), built_in)

    schema = _checked_schema(state_schema, response_format is not None)
    builder: Builder = StateGraph(schema, context_schema or renamed.get("context_schema"))
    first, last, finish = "agent", "agent", str(END)
    model_input = schema if pre_model_hook is None else _with_model_input(schema)
    builder.add_node("agent", CallModel(bound, prompt, name), input_schema=model_input)
    if tools.tools_by_name:
        builder.add_node("tools", tools)
    if pre_model_hook is not None:
        first = "pre_model_hook"
        builder.add_node(first, pre_model_hook).add_edge(first, "agent")
    if post_model_hook is not None:
        last = "post_model_hook"
        builder.add_node(last, post_model_hook).add_edge("agent", last)
    if response_format is not None:
        finish = Structure.name
        builder.add_node(finish, Structure(bound, response_format))
    builder.add_edge(START, first)
    if tools.tools_by_name:
        _route_after_model(builder, first, last, finish, version)
        _route_after_tools(
            builder, first, {n for n, tool in tools.tools_by_name.items() if tool.return_direct}
        )
    else:
        builder.add_edge(last, finish)
    return builder.compile(
        checkpointer,
        store=store,
        interrupt_before=interrupt_before,
        interrupt_after=interrupt_after,
        debug=debug,
        name=name,
    )


def _checked_schema(schema: type | None, is_structured: bool) -> type:
    if schema is None:
        return AgentStateWithStructuredResponse if is_structured else AgentState
    needed = {"messages", "remaining_steps", *(["structured_response"] if is_structured else [])}
    if missing := needed - set(get_type_hints(schema)):
        raise ValueError(
            f"Missing required key(s) {listed(sorted(missing))} in state_schema {schema.__name__}. "
            "Add them; subclassing AgentState gives 'messages' and 'remaining_steps'."
        )
    return schema


def _with_model_input(schema: Any) -> Any:
    """`schema`, and the key through which `pre_model_hook` gives the model other messages than the state's."""
    if is_model_class(schema):
        return create_model(
            "CallModelInputSchema", __base__=schema, llm_input_messages=(list[AnyMessage], [])
        )
    if is_dataclass(schema) and isinstance(schema, type):
        added: Any = ("llm_input_messages", list, field(default_factory=list, kw_only=True))
        return make_dataclass("CallModelInputSchema", [added], bases=(schema,))

    class CallModelInputSchema(schema):  # type: ignore[misc]
        llm_input_messages: list[AnyMessage]

    return CallModelInputSchema


def _route_after_model(builder: Builder, first: str, last: str, finish: str, version: str) -> None:
    def to_tools(calls: list[ToolCall]) -> str | list[Send]:
        # A Send carries only its call. The tool reads the state from the step, which stores it once.
        return "tools" if version == "v1" and last == "agent" else [Send("tools", [call]) for call in calls]

    def should_continue(state: Any) -> str | list[Send]:
        calls = getattr(read(state, "messages")[-1], "tool_calls", None)
        return to_tools(calls) if calls else finish

    def post_model_hook_router(state: Any) -> str | list[Send]:
        calls, replies = _last_round(read(state, "messages"))
        answered = {reply.tool_call_id for reply in replies}
        if pending := [call for call in calls if call["id"] not in answered]:
            return to_tools(pending)
        return first if isinstance(read(state, "messages")[-1], ToolMessage) else finish

    if last == "agent":
        builder.add_conditional_edges(last, should_continue, ["tools", finish])
    else:
        builder.add_conditional_edges(last, post_model_hook_router, [first, "tools", finish])


def _route_after_tools(builder: Builder, first: str, direct: Collection[str]) -> None:
    def route_tool_responses(state: Any) -> str:
        # A task's router does not see its siblings' replies, so the calls are asked too.
        calls, replies = _last_round(read(state, "messages"))
        names = [*(call["name"] for call in calls), *(reply.name for reply in replies)]
        return END if any(name in direct for name in names) else first

    if direct:
        builder.add_conditional_edges("tools", route_tool_responses, [first, END])
    else:
        builder.add_edge("tools", first)


def _last_round(messages: Sequence[BaseMessage]) -> tuple[list[ToolCall], list[ToolMessage]]:
    """The calls of the model's last message, and the replies since."""
    replies: list[ToolMessage] = []
    for message in reversed(messages):
        if isinstance(message, AIMessage):
            return message.tool_calls, replies
        if isinstance(message, ToolMessage):
            replies.append(message)
    return [], replies
