"""Counting the calls of LangChain's models, with nothing for the user to set up."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler

if TYPE_CHECKING:
    from rotonda.engine.task import Task


class UsageTap(BaseCallbackHandler):
    counts = True
    is_rotondas_own = True  # lets a subgraph see that this handler is no reason to trace
    run_inline = raise_error = True
    ignore_chain = ignore_agent = ignore_retriever = ignore_retry = ignore_custom_event = True
    ignore_llm = False  # the inherited property would be called for each token

    def __init__(self, task: Task) -> None:
        self.task = task
        self._asked: dict[UUID, Any] = {}  # each running call's metadata
        self._answering: set[UUID] = set()

    def on_llm_start(self, serialized: Any, prompts: Any, *, run_id: UUID, **details: Any) -> None:
        self._asked[run_id] = details.get("metadata")

    def on_chat_model_start(self, serialized: Any, messages: Any, *, run_id: UUID, **details: Any) -> None:
        self._asked[run_id] = details.get("metadata")

    def on_llm_new_token(self, token: Any, *, run_id: UUID, **_: Any) -> None:
        self._answering.add(run_id)

    def on_llm_end(self, response: Any, *, run_id: UUID, **_: Any) -> None:
        self._answering.discard(run_id)
        self._count(response, self._asked.pop(run_id, None), finished=True)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, response: Any = None, **_: Any) -> None:
        """A refused request is not billed. A stream that broke off is, for an amount that it may not have told."""
        metadata = self._asked.pop(run_id, None)
        if run_id in self._answering:
            self._answering.remove(run_id)
            self._count(response, metadata, finished=False)

    def _count(self, response: Any, metadata: Any, finished: bool) -> None:
        from rotonda.usage._face import read_call, read_llm_output, record

        message, output = _message_in(response), (response and response.llm_output) or {}
        usage = getattr(message, "usage_metadata", None)
        is_from_cache = usage and usage.get("total_cost") == 0
        if is_from_cache or not self.counts:
            return
        call = (usage and read_call(message)) or read_llm_output(output)
        metadata = metadata or {}
        call.model = call.model or output.get("model_name") or metadata.get("ls_model_name")
        call.provider = call.provider or metadata.get("ls_provider")
        task = self.task.whole
        if message and message.id:
            task.calls.counted.add(message.id)
        record(task, call, finished)


def _message_in(response: Any) -> Any:
    generations = response and response.generations
    return getattr(generations[0][0], "message", None) if generations and generations[0] else None
