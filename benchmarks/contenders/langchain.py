"""The floor of the agent rows: the same model and tool, with no graph."""

from harness import Library, Setup, expect
from langchain_core.messages import HumanMessage
from workloads.agents import model_and_tool, streaming_model


def tool_loop(lib: Library) -> Setup:
    model, tool = model_and_tool(lib.size)

    def run(_: int) -> None:
        messages = [HumanMessage("read it all")]
        while (reply := model.invoke(messages)).tool_calls:
            messages += [reply, *map(tool.invoke, reply.tool_calls)]
        expect((len(messages), reply.content), (2 * lib.size + 1, "done"))

    yield run


def langchain_agent(lib: Library) -> Setup:
    yield from tool_loop(lib)
    return [0]  # it stores nothing


def tokens(lib: Library) -> Setup:
    model = streaming_model(lib.size)
    yield lambda _: expect("".join(chunk.content for chunk in model.stream("hello")), "word " * lib.size)
