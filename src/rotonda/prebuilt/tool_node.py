"""The node that runs the tools a model asked for."""

from __future__ import annotations

import warnings
from collections.abc import Awaitable, Callable, Sequence
from contextvars import copy_context
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, cast

from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tools import BaseTool
from langchain_core.tools import tool as as_tool
from pydantic import ValidationError

from rotonda._base.context import CURRENT_TASK, RUNTIME_KEY, task_of
from rotonda._base.diagnostics import brief
from rotonda._base.waiting import finish, off_loop
from rotonda.constants import END
from rotonda.engine.children import run_tools
from rotonda.engine.drivers import Action, Job, SelfCancelled, aio, sync
from rotonda.engine.drivers.futures import DRIVE, side_by_side
from rotonda.engine.questions import is_refused_answer
from rotonda.engine.task import Task
from rotonda.errors import GraphBubbleUp, NodeCancelledError
from rotonda.prebuilt import _tool_results
from rotonda.prebuilt._injection import InjectedState, InjectedStore, Injection, ToolRuntime, read
from rotonda.prebuilt._runnable import JobRunnable, invoke
from rotonda.prebuilt._tool_errors import ErrorHandling, ToolInvocationError, handling, report_bad_arguments
from rotonda.runtime import Runtime
from rotonda.types import Command

__all__ = [
    "InjectedState",
    "InjectedStore",
    "ToolCallRequest",
    "ToolInvocationError",
    "ToolNode",
    "ToolRuntime",
    "tools_condition",
]


@dataclass
class ToolCallRequest:
    """One call, as a `wrap_tool_call` function sees it. `tool` is None if the node has none of that name."""

    tool_call: ToolCall
    tool: BaseTool | None
    state: Any
    runtime: ToolRuntime[Any, Any]

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.__dict__:
            advice = (
                f"Setting attribute {name!r} of a request is deprecated. Use request.override({name}=...)."
            )
            warnings.warn(advice, DeprecationWarning, stacklevel=2)
        self.__dict__[name] = value

    def override(self, **overrides: Any) -> ToolCallRequest:
        """A copy with these fields replaced. A new `state` reaches the tool through its runtime too."""
        if "state" in overrides and isinstance(self.runtime, ToolRuntime):
            overrides.setdefault("runtime", replace(self.runtime, state=overrides["state"]))
        return replace(self, **overrides)


Reply = ToolMessage | Command[Any]
ToolCallWrapper = Callable[[ToolCallRequest, Callable[[ToolCallRequest], Reply]], Reply]
AsyncToolCallWrapper = Callable[
    [ToolCallRequest, Callable[[ToolCallRequest], Awaitable[Reply]]], Awaitable[Reply]
]


class ToolNode(JobRunnable):
    """Runs the tool calls of the last `AIMessage`, side by side, and returns their replies.

    Its input is a state, a list of messages, or a list of tool calls. `handle_tool_errors` says which
    failures become a reply instead of an exception; by default only arguments that do not fit do.
    `wrap_tool_call(request, execute)` stands around each call, and may change, repeat or skip it.

    An async run prefers `awrap_tool_call`, and either kind of run makes do with the other wrapper. A
    value that the model sends for an injected parameter is dropped. It is a Runnable, so a unit test
    needs no graph around it.
    """

    def __init__(
        self,
        tools: Sequence[BaseTool | Callable[..., Any]],
        *,
        name: str = "tools",
        tags: list[str] | None = None,
        handle_tool_errors: ErrorHandling = report_bad_arguments,
        messages_key: str = "messages",
        wrap_tool_call: ToolCallWrapper | None = None,
        awrap_tool_call: AsyncToolCallWrapper | None = None,
    ) -> None:
        made = [tool if isinstance(tool, BaseTool) else as_tool(tool) for tool in tools]
        self.name = name
        self.tags = tags
        self._tools_by_name = {tool.name: tool for tool in made}
        self._injections = {tool.name: Injection(tool) for tool in made}
        self._handle_tool_errors = handle_tool_errors
        self._handled, self._reply_to = handling(handle_tool_errors)
        self._messages_key = messages_key
        self._wrap_tool_call = wrap_tool_call
        self._awrap_tool_call = awrap_tool_call

    @property
    def tools_by_name(self) -> dict[str, BaseTool]:
        return self._tools_by_name

    @tools_by_name.setter
    def tools_by_name(self, tools: dict[str, BaseTool]) -> None:
        self._tools_by_name = tools

    def _job(self, input: Any, config: RunnableConfig, *, runtime: Any = None, **_: Any) -> Job[Any]:
        task = _task_of(config)
        calls, state, key = self._read_input(input, task)
        if task and (replied := task.run.marks.get("replied")):
            said = task.values.get(key) if key else input
            calls = [call for call in calls if not (call["id"] in replied and _has_reply(call, said))]
        stand_in = runtime or config.get("configurable", {}).get(RUNTIME_KEY)
        start = partial(self._call, state, key, stand_in)
        shared = cast(RunnableConfig, {name: value for name, value in config.items() if name != "run_id"})
        configs = [config, *[shared] * (len(calls) - 1)]
        if task:
            is_node = task.node.source is self and not task.trunk
            results = yield from run_tools(
                task, calls, lambda n, unit: start(calls[n], _claimed(unit, configs[n])), is_node
            )
        else:
            results = yield from _outside_a_run([*map(start, calls, configs)], config.get("max_concurrency"))
        return _tool_results.combined(results, key)

    def _read_input(self, input: Any, task: Task | None) -> tuple[list[ToolCall], Any, str | None]:
        """The calls, the state that they see, and its key for the replies: None if it is a bare list."""
        key = self._messages_key
        is_list = isinstance(input, list)
        if is_list and input and isinstance(input[-1], dict) and input[-1].get("type") == "tool_call":
            state = task.read_state() if task else {}
            return input, state, key
        if isinstance(input, dict) and input.get("__type") == "tool_call_with_context":
            return [input["tool_call"]], input["state"], key
        for message in reversed(_messages(input, key, "No message found in input")):
            if isinstance(message, AIMessage):
                return message.tool_calls, input, None if is_list else key
        raise ValueError(
            f"No AIMessage found in input of {self.name!r}, so there are no tool calls to run. "
            "Go to this node only after a model has asked for tools, as tools_condition does."
        )

    def _call(
        self, state: Any, key: str | None, stand_in: Any, call: ToolCall, config: RunnableConfig
    ) -> Job[Any]:
        if call["id"]:  # which traces, and the checkpoints of a graph inside the tool, then show
            config = {**config, "metadata": {**config.get("metadata", {}), "lc_tool_call_id": call["id"]}}
        tool = self.tools_by_name.get(call["name"])
        is_wrapped = self._wrap_tool_call or self._awrap_tool_call
        if tool and not is_wrapped and not self._injection(tool).hidden:
            return (yield from self._run(tool, call, call["args"], key, config))
        request = ToolCallRequest(call, tool, state, self._runtime(call, state, stand_in, config))
        execute = partial(self._execute, key, config)
        if not is_wrapped:
            return (yield from execute(request))
        try:
            if self._awrap_tool_call:
                return (
                    yield Action(partial(self._wrap, execute), partial(self._awrap, execute)), request, None
                )
            return (yield Action(partial(self._wrap, execute)), request, copy_context())
        except self._handled as error:
            return self._failed(call, error, config)

    def _wrap(self, execute: Callable[[ToolCallRequest], Job[Any]], request: ToolCallRequest) -> Any:
        if self._wrap_tool_call is None:
            assert self._awrap_tool_call
            return finish(
                _awaited(self._awrap_tool_call, request, lambda new: off_loop(sync.drive, execute(new)))
            )
        return self._wrap_tool_call(request, lambda request: sync.drive(execute(request)))

    async def _awrap(self, execute: Callable[[ToolCallRequest], Job[Any]], request: ToolCallRequest) -> Any:
        assert self._awrap_tool_call
        return await self._awrap_tool_call(request, lambda request: aio.drive(execute(request)))

    def _execute(self, key: str | None, config: RunnableConfig, request: ToolCallRequest) -> Job[Any]:
        call = request.tool_call
        tool = request.tool or self.tools_by_name.get(call["name"])
        if tool is None:
            known = ", ".join(self.tools_by_name)
            return _error_reply(call, f"Error: {call['name']} is not a valid tool. The tools are: {known}.")
        arguments = self._injection(tool).arguments(
            call["args"], request.state, request.runtime, self._messages_key
        )
        return (yield from self._run(tool, call, arguments, key, config))

    def _inject_tool_args(
        self, tool_call: ToolCall, tool_runtime: ToolRuntime[Any, Any], tool: BaseTool | None = None
    ) -> ToolCall:
        """The call with its injected arguments. Packages and tests written for LangGraph ask for it by this name."""
        tool = self.tools_by_name.get(tool_call["name"], tool)
        if tool is None or not (injection := self._injection(tool)).hidden:
            return tool_call
        arguments = injection.arguments(
            tool_call["args"], tool_runtime.state, tool_runtime, self._messages_key
        )
        return {**tool_call, "args": arguments}

    def _run(
        self,
        tool: BaseTool,
        call: ToolCall,
        arguments: dict[str, Any],
        key: str | None,
        config: RunnableConfig,
    ) -> Job[Any]:
        try:
            try:
                given = {**call, "args": arguments, "type": "tool_call"}
                result = yield invoke(tool, given, config, copy_context())
            except SelfCancelled as error:
                message = (
                    f"Tool {call['name']!r} raised asyncio.CancelledError, but its run was not cancelled."
                )
                raise NodeCancelledError(str(self.name), message) from error.__cause__
            except ValidationError as error:
                if is_refused_answer(_task_of(config), error):
                    raise
                hidden = self._injection(tool).hidden
                shown = [detail for detail in error.errors() if hidden.isdisjoint(detail["loc"][:1])]
                raise ToolInvocationError(call["name"], error, call["args"], shown) from error
            return _tool_results.checked(result, call, key)
        except self._handled as error:
            return self._failed(call, error, config)

    def _failed(self, call: ToolCall, error: Exception, config: RunnableConfig) -> ToolMessage:
        if isinstance(error, GraphBubbleUp) or is_refused_answer(_task_of(config), error):
            raise error
        return _error_reply(call, self._reply_to(error))

    def _injection(self, tool: BaseTool) -> Injection:
        known = self._injections.get(tool.name)
        return known if known and known.tool is tool else Injection(tool)  # a wrapper may bring its own

    def _runtime(
        self, call: ToolCall, state: Any, stand_in: Any, config: RunnableConfig
    ) -> ToolRuntime[Any, Any]:
        task = _task_of(config)
        runtime = stand_in or (task.runtime if task else Runtime())
        return ToolRuntime(
            state=state,
            context=runtime.context,
            config=ensure_config(config),
            stream_writer=runtime.stream_writer,
            tool_call_id=call["id"],
            store=runtime.store,
            tools=list(self.tools_by_name.values()),
            execution_info=getattr(runtime, "execution_info", None),
            server_info=getattr(runtime, "server_info", None),
        )


def tools_condition(state: Any, messages_key: str = "messages") -> Literal["tools", "__end__"]:
    """A router: to the node `tools` if the last message has tool calls, and else to END."""
    last = _messages(state, messages_key, "No messages found in input state")[-1]
    return "tools" if getattr(last, "tool_calls", None) else END


def _messages(state: Any, key: str, complaint: str) -> Sequence[Any]:
    messages = state if isinstance(state, list) else read(state, key)
    if not messages:
        raise ValueError(
            f"{complaint}: {brief(state)}. If they are not under {key!r}, say where with messages_key=."
        )
    return messages


def _has_reply(call: ToolCall, messages: Any) -> bool:
    """Some models use an id again, so only what follows the latest call with it counts."""
    for message in reversed(messages) if isinstance(messages, list) else ():
        if isinstance(message, ToolMessage) and message.tool_call_id == call["id"]:
            return True
        if isinstance(message, AIMessage) and any(each["id"] == call["id"] for each in message.tool_calls):
            break
    return False


async def _awaited(function: Callable[..., Awaitable[Any]], *arguments: Any) -> Any:
    return await function(*arguments)


def _claimed(unit: Task, config: RunnableConfig) -> RunnableConfig:
    """A tool call's own config, which what it calls without one finds too."""
    var_child_runnable_config.set(
        cast(RunnableConfig, unit.claim(var_child_runnable_config.get() or unit.config))
    )
    return cast(RunnableConfig, unit.claim(config))


def _outside_a_run(jobs: Sequence[Job[Any]], width: int | None) -> Job[list[Any]]:
    results: list[Any] = [None] * len(jobs)

    def keep(index: int) -> Job[None]:
        results[index] = yield DRIVE, jobs[index], outer.copy()

    outer = copy_context()
    if len(jobs) == 1:
        return [(yield from jobs[0])]
    if jobs:
        yield side_by_side([*map(keep, range(len(jobs)))], width)
    return results


def _task_of(config: RunnableConfig) -> Task | None:
    return cast("Task | None", task_of(config) or CURRENT_TASK.get())


def _error_reply(call: ToolCall, content: Any) -> ToolMessage:
    return ToolMessage(content, name=call["name"], tool_call_id=call["id"], status="error")
