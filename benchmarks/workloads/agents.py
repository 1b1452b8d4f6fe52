"""Agents whose model answers at once, so that all the time is the libraries' own."""

from typing import Any

from harness import Library, Row, expect, thread, timed, workload


def _model_and_tool(calls: int) -> tuple[Any, Any]:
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


def _converse(agent: Any, calls: int, number: int) -> None:
    messages = agent.invoke({"messages": [("user", "read it all")]}, thread(number))["messages"]
    expect((len(messages), messages[-1].content), (2 * calls + 2, "done"))


@workload(Row("create_react_agent, 50 tool calls", "ms", 5))
def tool_loop(lib: Library) -> list[float]:
    calls = 50 * lib.scale
    model, tool = _model_and_tool(calls)
    agent = lib.prebuilt.create_react_agent(model, [tool])
    return [timed(lambda number: _converse(agent, calls, number))]


@workload(
    Row("LangChain's create_agent, 50 tool calls, SQLite", "ms", 3),
    Row("the same, on disk for each thread", "kB", 20),
)
def langchain_agent(lib: Library) -> list[float]:
    if lib.name == "rotonda":
        lib.compat.install()
    from langchain.agents import create_agent

    calls, repeats = 50 * lib.scale, 7
    model, tool = _model_and_tool(calls)
    with lib.sqlite() as saver:
        agent = create_agent(model, [tool], checkpointer=saver)
        seconds = timed(lambda number: _converse(agent, calls, number), repeats)
    return [seconds, lib.disk_bytes() / (repeats + 1)]
