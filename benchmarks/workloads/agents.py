"""Agents whose model answers at once, so that all the time is the libraries' own."""

from collections.abc import Iterator
from typing import Any

from harness import Job, Library, Row, Setup, Size, expect, thread, workload

CALLS = Size(50, "tool calls", power=2)  # each call hands the model the whole conversation


def model_and_tool(calls: int) -> tuple[Any, Any]:
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage
    from langchain_core.outputs import ChatGeneration, ChatResult
    from langchain_core.tools import tool

    class Instant(BaseChatModel):
        _llm_type = property(lambda self: "instant")

        def bind_tools(self, tools: Any, **options: Any) -> Any:
            return self

        def _generate(self, messages: list[Any], *args: Any, **options: Any) -> ChatResult:
            made = len(messages) // 2
            call = {"name": "look_up", "args": {"page": made}, "id": f"call-{made}"}
            reply = AIMessage("", tool_calls=[call]) if made < calls else AIMessage("done")
            return ChatResult(generations=[ChatGeneration(message=reply)])

    @tool
    def look_up(page: int) -> str:
        """Read a page."""
        return f"page {page}: " + "some words " * 40

    return Instant(), look_up


def converses(agent: Any, calls: int) -> Job:
    def run(number: int) -> None:
        messages = agent.invoke({"messages": [("user", "read it all")]}, thread(number))["messages"]
        expect((len(messages), messages[-1].content), (2 * calls + 2, "done"))

    return run


@workload(
    Row("`create_react_agent`, {size} tool calls", "ms", 5), size=CALLS, beside=("langgraph", "langchain")
)
def tool_loop(lib: Library) -> Setup:
    model, tool = model_and_tool(lib.size)
    yield converses(lib.prebuilt.create_react_agent(model, [tool]), lib.size)


@workload(
    Row("LangChain's `create_agent`, {size} tool calls, SQLite", "ms", 4),
    Row("that agent on disk, for each thread", "kB", 20),
    size=CALLS,
    beside=("langgraph", "langchain"),
)
def langchain_agent(lib: Library) -> Setup:
    if lib.name == "rotonda":
        lib.compat.install()
    from langchain.agents import create_agent

    model, tool = model_and_tool(lib.size)
    with lib.sqlite() as saver:
        yield converses(create_agent(model, [tool], checkpointer=saver), lib.size)
    return [lib.disk_bytes()]


def streaming_model(count: int) -> Any:
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessageChunk
    from langchain_core.outputs import ChatGenerationChunk

    class Instant(BaseChatModel):
        _llm_type = property(lambda self: "instant")

        def _stream(self, *args: Any, **options: Any) -> Iterator[ChatGenerationChunk]:
            return (ChatGenerationChunk(message=AIMessageChunk("word ")) for _ in range(count))

        def _generate(self, *args: Any, **options: Any) -> Any:
            raise AssertionError("The graph should have made the model stream.")

    return Instant()


@workload(
    Row("streaming {size} tokens", "ms", 2), size=Size(10_000, "tokens"), beside=("langgraph", "langchain")
)
def tokens(lib: Library) -> Setup:
    model = streaming_model(lib.size)
    builder = lib.graph.StateGraph(lib.graph.MessagesState)
    builder.add_node("reply", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph = builder.set_entry_point("reply").compile()

    def run(_: int) -> None:
        chunks = graph.stream({"messages": ["hello"]}, stream_mode="messages")
        expect("".join(chunk.content for chunk, _ in chunks), "word " * lib.size)

    yield run
