"""A chat model that follows a script."""

from __future__ import annotations

import json
import re
import uuid
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import BaseModel

from rotonda._base.diagnostics import brief


class ScriptedModel(BaseChatModel):
    model: str
    replies: list[Any]
    otherwise: Any
    requests: list[Any]

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Sequence[Any], **options: Any) -> Any:
        return self.bind(tools=[*map(convert_to_openai_tool, tools)], **options)

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=self._answer(messages))])

    def _stream(self, messages: list[BaseMessage], *_: Any, **__: Any) -> Iterator[ChatGenerationChunk]:
        reply = self._answer(messages)
        words = (
            re.findall(r"\s*\S+|\s+", reply.content) if isinstance(reply.content, str) else [reply.content]
        )
        parts: list[dict[str, Any]] = [{"content": word} for word in words]
        for index, call in enumerate(reply.tool_calls):
            chunk = {"name": call["name"], "args": json.dumps(call["args"]), "id": call["id"], "index": index}
            parts.append({"content": "", "tool_call_chunks": [chunk]})
        parts = parts or [{"content": ""}]
        for name in ("usage_metadata", "response_metadata", "additional_kwargs"):
            parts[-1][name] = getattr(reply, name)
        parts[-1]["chunk_position"] = "last"
        for part in parts:
            yield ChatGenerationChunk(message=AIMessageChunk(**part, id=reply.id, name=reply.name))

    def _answer(self, messages: list[BaseMessage]) -> AIMessage:
        self.requests.append([*messages])
        try:
            given = self.replies.pop(0)
        except IndexError:
            given = self.otherwise
        if given is None:
            raise AssertionError(
                f"The scripted model has no reply left for request {len(self.requests)}, which ends with "
                f"{messages[-1].text[-80:]!r}. Give it one more, or otherwise=."
            )
        reply = _as_message(given(messages) if callable(given) and not isinstance(given, type) else given)
        heard, said = (sum(len(each.text.split()) for each in side) for side in (messages, [reply]))
        usage = {"input_tokens": heard, "output_tokens": said, "total_tokens": heard + said}
        metadata = {"model_name": self.model, **reply.response_metadata}
        return reply.model_copy(
            update={"usage_metadata": reply.usage_metadata or usage, "response_metadata": metadata}
        )


def _as_message(given: Any) -> AIMessage:
    if isinstance(given, BaseException) or (isinstance(given, type) and issubclass(given, BaseException)):
        raise given
    if isinstance(given, (str, AIMessage)):
        return AIMessage(given) if isinstance(given, str) else given
    return AIMessage("", tool_calls=[*map(_as_call, given if isinstance(given, list) else [given])])


def _as_call(given: Any) -> dict[str, Any]:
    if isinstance(given, BaseModel):
        given = {"name": type(given).__name__, "args": given.model_dump(mode="json")}
    if not (isinstance(given, Mapping) and "name" in given):
        raise TypeError(
            f"A scripted reply is a text, an AIMessage, or a tool call such as {{'name': 'pay', 'args': {{}}}}, "
            f"not {brief(given)}."
        )
    return {"args": {}, "id": f"call_{uuid.uuid4().hex[:12]}", **given}
