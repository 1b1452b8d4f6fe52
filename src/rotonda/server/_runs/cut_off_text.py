"""The stop button: a graph may keep the text that its models were streaming when its run was cancelled."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from rotonda._base.diagnostics import listed
from rotonda.engine.editing import VALUES_ONLY

if TYPE_CHECKING:
    from rotonda.server._runs.graphs import Graph

_SETTING = "keep_cut_off_text"


def key_of(graph: Graph) -> str | None:
    """Only the graph's own config counts, or a request could write to any key of the state."""
    chosen = (graph.config or {}).get("configurable", {}).get(_SETTING)
    key = "messages" if chosen is True else chosen or None
    if key is not None and not (isinstance(key, str) and key in graph.plan.keys.writable):
        raise ValueError(
            f"{_SETTING} needs the state key that holds the conversation, and {graph.name!r} has no key {key!r}. "
            f"Choose from {listed(graph.plan.keys.writable)}."
        )
    return key


class _Reply(NamedTuple):
    namespace: Sequence[str]
    task: str
    parts: list[str]


class CutOffText:
    """Listens to a run's stream."""

    modes = ("messages", "tasks")

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._key = str(key_of(graph))
        self._streaming: dict[str, _Reply] = {}  # by message id

    def take(self, namespace: Sequence[str], mode: str, data: Any) -> None:
        if mode == "tasks" and "result" in data:  # what it left unfinished was not cut off by a stop
            self._streaming = {
                id: each for id, each in self._streaming.items() if data["id"] not in each.task
            }
        elif mode == "messages" and (chunk := data[0]).type == "AIMessageChunk":
            if chunk.chunk_position == "last":
                self._streaming.pop(chunk.id, None)
            elif text := chunk.text:
                task = data[1].get("langgraph_checkpoint_ns", "")
                self._streaming.setdefault(chunk.id, _Reply(namespace, task, [])).parts.append(text)

    async def keep(self, config: dict[str, Any]) -> bool:
        """Whether there was any. Half a tool call is left out, since a provider would want its result."""
        if not self._streaming:
            return False
        from langchain_core.messages import AIMessage

        messages = [
            AIMessage("".join(parts), id=id, response_metadata={"cut_off": True})
            for id, (namespace, _, parts) in self._streaming.items()
            if self._shares_conversation(namespace)
        ]
        if messages:
            await self._graph.aupdate_state(config, {self._key: messages}, VALUES_ONLY)
        return bool(messages)

    def _shares_conversation(self, namespace: Sequence[str]) -> bool:
        """An agent that a tool calls has a conversation of its own."""
        graph = self._graph
        for part in namespace:
            found = dict(graph.get_subgraphs(namespace=part.partition(":")[0]))
            if not found or self._key not in (graph := next(iter(found.values()))).plan.keys.writable:
                return False
        return True
