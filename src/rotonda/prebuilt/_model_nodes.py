"""The nodes of `create_react_agent` that call the model."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from contextvars import copy_context
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage
from langchain_core.runnables import Runnable, RunnableBinding, RunnableConfig, RunnableSequence
from langchain_core.tools import BaseTool

from rotonda._base.diagnostics import brief, listed
from rotonda.engine.drivers import Action, Job
from rotonda.graph._face import Callee, is_async, is_runnable
from rotonda.prebuilt._injection import read
from rotonda.prebuilt._runnable import JobRunnable, invoke, is_traced
from rotonda.runtime import get_runtime

OUT_OF_STEPS = "Sorry, need more steps to process this request."


class Model:
    """A chat model with the agent's tools bound, or a function that picks one for each call."""

    def __init__(self, model: Any, tools: Sequence[BaseTool], built_in: Sequence[dict[str, Any]]) -> None:
        if isinstance(model, str):
            model = _from_name(model)
        if is_runnable(model):
            if needs_binding(model, tools, len(built_in)) and (tools or built_in):
                model = model.bind_tools([*tools, *built_in])
        elif not callable(model):
            raise TypeError(
                f"`model` is a chat model, its name or a function that picks one, not {brief(model)}."
            )
        self._given = model
        self._picker = None if is_runnable(model) else _picker(model)

    def pick(self, state: Any) -> Job[Any]:
        if self._picker is None:
            return self._given
        return (yield self._picker, state, copy_context())


def _picker(function: Callable[..., Any]) -> Action:
    def call(state: Any) -> Any:
        return function(state, get_runtime())

    def refuse(_: Any) -> Any:
        raise RuntimeError(
            "Async model callable provided, and the agent was run with invoke() or stream(). "
            "Use ainvoke() or astream(), or make the function a plain `def`."
        )

    return Action(refuse, call) if is_async(function) else Action(call)


def _from_name(name: str) -> Any:
    try:
        from langchain.chat_models import init_chat_model
    except ModuleNotFoundError as error:
        raise ImportError(
            f"A model's name, such as {name!r}, is looked up by the package 'langchain'. "
            "Install it, or pass the chat model itself."
        ) from error
    return init_chat_model(name)


def _chat_step(model: Any) -> Any:
    """The step of a chain that is the chat model, bound or not."""
    steps = model.steps if isinstance(model, RunnableSequence) else ()
    return next((step for step in steps if hasattr(step, "bind_tools")), model)


def needs_binding(model: Any, tools: Sequence[BaseTool], num_builtin: int = 0) -> bool:
    """False if the model has been given its tools. If those are not the agent's, that is an error."""
    step = _chat_step(model)
    if not isinstance(step, RunnableBinding) or "tools" not in step.kwargs:
        return True
    bound = step.kwargs["tools"]
    remedy = "Bind the same tools, or pass the model without any."
    if len(bound) - num_builtin != len(tools):
        raise ValueError(
            f"Number of tools differs: the model is bound to {len(bound) - num_builtin}, "
            f"and the agent has {len(tools)}. {remedy}"
        )
    names = {read(read(spec, "function") or spec, "name") for spec in bound}
    if missing := [tool.name for tool in tools if tool.name not in names]:
        raise ValueError(f"Missing tools: the model is not bound to {listed(missing)}. {remedy}")
    return False


class Prompt(JobRunnable):
    """From the state to the model's input: a system message before the conversation, or the user's function."""

    name = "Prompt"
    trace = True

    def __init__(self, prompt: Any) -> None:
        self._function = Callee(prompt, "Prompt") if callable(prompt) else None
        self._opening = SystemMessage(prompt) if isinstance(prompt, str) else prompt
        if not (prompt is None or self._function or isinstance(self._opening, SystemMessage)):
            raise ValueError(
                f"Got unexpected type for `prompt`: {brief(prompt)}. "
                "Give a text, a SystemMessage, a function of the state, or a Runnable."
            )

    def _job(self, input: Any, config: RunnableConfig, **_: Any) -> Job[Any]:
        if self._function:
            made = yield self._function.action, input, copy_context()
            return (yield invoke(made, input, config)) if isinstance(made, Runnable) else made
        messages = read(input, "messages")
        return [self._opening, *messages] if self._opening else messages


class CallModel(JobRunnable):
    name = "call_model"
    trace = True

    def __init__(self, model: Model, prompt: Any, agent_name: str | None) -> None:
        self._model = model
        self._prompt = prompt if isinstance(prompt, Runnable) else Prompt(prompt)
        self._agent_name = agent_name

    def _job(self, input: Any, config: RunnableConfig, **_: Any) -> Job[Any]:
        state = _for_the_model(input)
        model = yield from self._model.pick(input)
        if is_traced(config):  # tracers are shown the two as one chain, which is slower
            reply = yield invoke(self._prompt | model, state, config)
        else:
            reply = yield invoke(model, (yield invoke(self._prompt, state, config)), config)
        reply.name = self._agent_name
        remaining = read(input, "remaining_steps")
        if remaining is not None and remaining < 2 and getattr(reply, "tool_calls", None):
            reply = AIMessage(OUT_OF_STEPS, id=reply.id)
        return {"messages": [reply]}


def _for_the_model(state: Any) -> Any:
    """The state, with the messages that `pre_model_hook` chose, if it did."""
    chosen = read(state, "llm_input_messages")
    messages = chosen or read(state, "messages")
    if messages is None:
        raise ValueError(f"Expected input to have a 'messages' key, and the agent got {brief(state)}.")
    _check_answered(messages)
    if not chosen:
        return state
    if isinstance(state, dict):
        return {**state, "messages": chosen}
    state = copy.copy(state)
    state.messages = chosen
    return state


def _check_answered(messages: Sequence[BaseMessage]) -> None:
    asked, answered = [], set()
    for message in messages:
        kind = getattr(message, "type", None)  # isinstance is slow on pydantic classes
        if kind in ("ai", "AIMessageChunk"):
            asked += message.tool_calls  # type: ignore[attr-defined]
        elif kind in ("tool", "ToolMessageChunk"):
            answered.add(message.tool_call_id)  # type: ignore[attr-defined]
    if unanswered := [f"{call['name']} ({call['id']})" for call in asked if call["id"] not in answered]:
        raise ValueError(
            f"The conversation has tool_calls that do not have a corresponding ToolMessage: {listed(unanswered)}. "
            "Models refuse that. Add a reply for each call, or remove the message that asks."
        )


class Structure(JobRunnable):
    """Asks the model once more, for the conversation's outcome in the shape of a schema."""

    name = "generate_structured_response"
    trace = True

    def __init__(self, model: Model, response_format: Any) -> None:
        self._model = model
        *prompt, self._schema = response_format if isinstance(response_format, tuple) else (response_format,)
        self._opening = [SystemMessage(text) for text in prompt]

    def _job(self, input: Any, config: RunnableConfig, **_: Any) -> Job[Any]:
        model = _chat_step((yield from self._model.pick(input)))
        plain: Any = model.bound if isinstance(model, RunnableBinding) else model
        messages = [*self._opening, *read(input, "messages")]
        return {
            "structured_response": (
                yield invoke(plain.with_structured_output(self._schema), messages, config)
            )
        }
