"""Tokens on their way from a model to the caller."""

from collections.abc import Iterator
from typing import Any

from harness import Library, Row, expect, timed, workload


@workload(Row("streaming 10,000 tokens", "ms", 2))
def tokens(lib: Library) -> list[float]:
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessageChunk
    from langchain_core.outputs import ChatGenerationChunk

    count = 10_000 * lib.scale

    class Instant(BaseChatModel):
        _llm_type = property(lambda self: "instant")

        def _stream(self, *args: Any, **options: Any) -> Iterator[ChatGenerationChunk]:
            return (ChatGenerationChunk(message=AIMessageChunk("word ")) for _ in range(count))

        def _generate(self, *args: Any, **options: Any) -> Any:
            raise AssertionError("The graph should have made the model stream.")

    model = Instant()
    builder = lib.graph.StateGraph(lib.graph.MessagesState)
    builder.add_node("reply", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph = builder.set_entry_point("reply").compile()

    def run(_: int) -> None:
        chunks = graph.stream({"messages": ["hello"]}, stream_mode="messages")
        expect("".join(chunk.content for chunk, _ in chunks), "word " * count)

    return [timed(run, 5)]
