"""Recording the replies of chat models. This is the one place that changes a class of LangChain's.

Its cache hook misses streams and `cache=False`, so the four methods that all calls pass through are wrapped. A
recorded reply is handed over before any callback runs, so nothing counts, traces or streams it a second time.
"""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import aclosing, closing, suppress
from functools import partial, wraps
from typing import TYPE_CHECKING, Any

from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, message_chunk_to_message
from langchain_core.outputs import ChatGeneration, LLMResult

from rotonda._base.context import CURRENT_TASK
from rotonda._langchain._usage import UsageTap
from rotonda.engine.drivers import sync
from rotonda.engine.drivers.futures import drive_on_loop
from rotonda.engine.replies import ModelCall, items_in_state, records_replies
from rotonda.engine.requests import Prompt, message_text, settings_text

if TYPE_CHECKING:
    from rotonda.engine.task import Task

_FOR_TRACERS = ("tags", "metadata", "run_name", "run_id", "ls_structured_output_format")
# Not every model lists these among its parameters.
_SAMPLING = ("temperature", "top_p", "top_k", "seed", "max_tokens", "num_predict", "format", "reasoning")
_NAMES = ("model", "model_name", "model_id", "deployment_name")


def wrap(base: Any) -> None:
    """`base` is `BaseChatModel`."""
    ask, ask_async, ask_stream, ask_stream_async = base.generate, base.agenerate, base.stream, base.astream

    @wraps(ask)
    def generate(self: Any, messages: Any, stop: Any = None, callbacks: Any = None, **options: Any) -> Any:
        if not (task := _recording_task(callbacks)):
            return ask(self, messages, stop, callbacks, **options)
        call = ModelCall(task, _prompt(task, self, messages, stop, options))
        if not (result := call.recorded(partial(_as_result, self))):
            with call.asking():
                result = ask(self, messages, stop, _counting(task, callbacks), **options)
            sync.drive(call.keep(_reply_in(result)))
        return result

    @wraps(ask_async)
    async def agenerate(
        self: Any, messages: Any, stop: Any = None, callbacks: Any = None, **options: Any
    ) -> Any:
        if not (task := _recording_task(callbacks)):
            return await ask_async(self, messages, stop, callbacks, **options)
        call = ModelCall(task, _prompt(task, self, messages, stop, options))
        if not (result := call.recorded(partial(_as_result, self))):
            with call.asking():
                result = await ask_async(self, messages, stop, _counting(task, callbacks), **options)
            await drive_on_loop(call.keep(_reply_in(result)))
        return result

    @wraps(ask_stream)
    def stream(self: Any, input: Any, config: Any = None, **options: Any) -> Iterator[Any]:
        with closing(ask_stream(self, input, _tapped(config), **options)) as chunks:
            if not (call := _streamed_call(self, input, config, options)):
                yield from chunks
            elif whole := call.recorded(_as_chunk):
                yield whole
            else:
                seen = []
                while True:
                    with call.asking():
                        if (chunk := next(chunks, None)) is None:
                            break
                    seen.append(chunk.model_copy())
                    yield chunk
                sync.drive(call.keep(_joined(seen)))

    @wraps(ask_stream_async)
    async def astream(self: Any, input: Any, config: Any = None, **options: Any) -> AsyncIterator[Any]:
        async with aclosing(ask_stream_async(self, input, _tapped(config), **options)) as chunks:
            if not (call := _streamed_call(self, input, config, options)):
                async for chunk in chunks:
                    yield chunk
            elif whole := call.recorded(_as_chunk):
                yield whole
            else:
                seen = []
                while True:
                    with call.asking():
                        if (chunk := await anext(chunks, None)) is None:
                            break
                    seen.append(chunk.model_copy())
                    yield chunk
                await drive_on_loop(call.keep(_joined(seen)))

    base.generate, base.agenerate, base.stream, base.astream = generate, agenerate, stream, astream


def _recording_task(callbacks: Any) -> Task | None:
    """A thread that a node starts knows its task only by the config that it was handed."""
    task: Any = CURRENT_TASK.get()
    if task is None:
        taps = [each for each in getattr(callbacks, "handlers", ()) if isinstance(each, UsageTap)]
        task = taps[-1].task if taps else None
    return task if task and records_replies(task) else None


def _counting(task: Task, callbacks: Any) -> Any:
    """Unlike `invoke`, a direct call of `generate` does not look for the node's callbacks."""
    return [UsageTap(task)] if callbacks is None else callbacks


def _tapped(config: Any) -> Any:
    """A run that began before LangChain was imported hands its nodes no callbacks."""
    task: Any = CURRENT_TASK.get()
    if task is None or task.run.settings.bridge or (config and config.get("callbacks")):
        return config
    return {**(config or {}), "callbacks": [UsageTap(task)]}


def _streamed_call(model: Any, input: Any, config: Any, options: Mapping[str, Any]) -> ModelCall | None:
    task = _recording_task(config and config.get("callbacks"))
    if task is None:
        return None
    messages = model._convert_input(input).to_messages()
    return ModelCall(task, _prompt(task, model, [messages], options.get("stop"), options))


def _prompt(
    task: Task, model: Any, chats: Sequence[Sequence[BaseMessage]], stop: Any, options: Mapping[str, Any]
) -> Prompt:
    fields = vars(model)
    settings = {name: fields[name] for name in (*_NAMES, *_SAMPLING) if name in fields}
    settings |= model._identifying_params
    settings |= {name: value for name, value in options.items() if name not in _FOR_TRACERS}
    settings |= {"_type": model._llm_type, "stop": stop or settings.get("stop")}
    if len(chats) != 1:
        settings["chats"] = [*map(len, chats)]
    name = next((settings[name] for name in _NAMES if type(settings.get(name)) is str), model._llm_type)
    messages = [message for chat in chats for message in chat]
    stored = set(map(id, items_in_state(task)))
    composed = [place for place, message in enumerate(messages, 1) if id(message) not in stored]
    return Prompt(name, [settings_text(settings), *map(message_text, messages)], [0, *composed])


def _reply_in(result: LLMResult) -> Any:
    """One message, as nearly always, or a list of them for each chat."""
    chats: Any = result.generations
    replies = [[generation.message for generation in chat] for chat in chats]
    return replies[0][0] if [*map(len, replies)] == [1] else replies


def _as_result(model: Any, reply: Any) -> LLMResult:
    """LangChain has copied into a message's metadata all that it tells beside the message."""
    replies = reply if type(reply) is list else [[reply]]
    generations: Any = [
        [ChatGeneration(message=message, generation_info={**message.response_metadata}) for message in chat]
        for chat in replies
    ]
    told = None
    with suppress(LookupError, TypeError):  # a streamed reply has less
        told = model._combine_llm_outputs([chat[0].response_metadata for chat in replies])
    return LLMResult(generations=generations, llm_output=told)


def _joined(chunks: Sequence[Any]) -> BaseMessage:
    return message_chunk_to_message(chunks[0] + chunks[1:] if len(chunks) > 1 else chunks[0])


def _as_chunk(reply: Any) -> BaseMessage:
    message: BaseMessage = reply[0][0] if type(reply) is list else reply
    if not isinstance(message, AIMessage):
        return message.model_copy()
    return AIMessageChunk(**{**dict(message), "type": "AIMessageChunk", "chunk_position": "last"})
