"""Write a guide section by section, with the `anthropic` client alone. A spent budget asks you for more.

pip install anthropic genai-prices
ANTHROPIC_API_KEY=... python anthropic_client.py MODEL [TOPIC]
"""

import asyncio
import operator
import sys
from typing import Annotated, Any, Literal, TypedDict

import click
from anthropic import AsyncAnthropic

from rotonda.checkpoint.memory import InMemorySaver
from rotonda.graph import START, StateGraph
from rotonda.runtime import Runtime
from rotonda.types import Command, RetryPolicy
from rotonda.usage import Budget, Usage, report_usage

SECTIONS = ("what it is for", "how to begin", "the usual mistakes")
BUDGET = Budget(tokens=400, per="thread", on_spent="pause")


class Guide(TypedDict):
    model: str
    topic: str
    sections: Annotated[list[str], operator.add]


async def write(guide: Guide, runtime: Runtime[AsyncAnthropic]) -> dict[str, list[str]]:
    request = f"Write one paragraph of a guide to {guide['topic']}: {SECTIONS[len(guide['sections'])]}."
    async with runtime.context.messages.stream(
        model=guide["model"], max_tokens=500, messages=[{"role": "user", "content": request}]
    ) as stream:
        await anext(stream)  # from the first event on there is a message, and it is billed even if cut short
        try:
            async for token in stream.text_stream:
                runtime.stream_writer(token)
            if stream.current_message_snapshot.stop_reason is None:
                raise ConnectionError("The stream ended before the message did.")
            return {"sections": [await stream.get_final_text()]}
        finally:
            runtime.stream_writer("\n")
            report_usage(stream.current_message_snapshot)


def what_next(guide: Guide) -> Literal["write", "__end__"]:
    return "write" if len(guide["sections"]) < len(SECTIONS) else "__end__"


builder = StateGraph(Guide, context_schema=AsyncAnthropic)
builder.add_node(write, retry_policy=RetryPolicy(max_attempts=4))
builder.add_edge(START, "write")
builder.add_conditional_edges("write", what_next)


async def main(model: str, topic: str = "expense reports") -> list[str]:
    saver, config = InMemorySaver(), {"configurable": {"thread_id": "guide"}}
    graph = builder.compile(saver, budget=BUDGET)
    request: Any = {"model": model, "topic": topic}
    async with AsyncAnthropic(max_retries=0) as client:
        while request:
            async for token in graph.astream(request, config, context=client, stream_mode="custom"):
                print(token, end="", flush=True)
            state, request = await graph.aget_state(config), None
            for pause in state.interrupts:
                limit = click.prompt(f"{pause.value['question']} 0 stops", default=0)
                request = Command(resume=limit) if limit else None
    if thread := saver.thread("guide"):
        print(Usage.of(thread.spend))
    return list(state.values["sections"])


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:3])) if sys.argv[1:] else sys.exit(__doc__)
