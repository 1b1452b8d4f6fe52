"""Shorten a text until it fits, with the `openai` client alone: streamed tokens, usage and a budget.

pip install openai genai-prices
OPENAI_API_KEY=... python openai_client.py MODEL [TEXT]

OPENAI_BASE_URL names any other server that speaks the protocol.
"""

import sys
from typing import Literal, TypedDict

from openai import OpenAI

from rotonda.graph import END, START, StateGraph
from rotonda.runtime import Runtime
from rotonda.types import RetryPolicy
from rotonda.usage import Budget, BudgetExceededError, report_usage, track_usage

MOST_WORDS = 12
SAMPLE = (
    "Reports that arrive after the last working day of the month are paid with the salary of the month after."
)


class State(TypedDict):
    model: str
    text: str


def shorten(state: State, runtime: Runtime[OpenAI]) -> dict[str, str]:
    prompt = f"Say this in at most {MOST_WORDS} words. Answer with those words alone.\n\n{state['text']}"
    stream = runtime.context.chat.completions.create(
        model=state["model"],
        messages=[{"role": "user", "content": prompt}],
        stream=True,
        stream_options={"include_usage": True},
    )
    text, finished, chunk = "", False, None
    try:
        for chunk in stream:
            for choice in chunk.choices:
                text += choice.delta.content or ""
                runtime.stream_writer(choice.delta.content or "")
                finished = finished or choice.finish_reason is not None
        if not finished:
            raise ConnectionError("The stream ended before the answer did.")
    finally:
        runtime.stream_writer("\n")
        if chunk:  # the last one holds the usage, and half an answer is billed too
            report_usage(chunk)
    return {"text": text}


def fits(state: State) -> Literal["yes", "no"]:
    return "yes" if len(state["text"].split()) <= MOST_WORDS else "no"


builder = StateGraph(State, context_schema=OpenAI)
builder.add_node(shorten, retry_policy=RetryPolicy(max_attempts=4))
builder.add_edge(START, "shorten")
builder.add_conditional_edges("shorten", fits, {"yes": END, "no": "shorten"})
graph = builder.compile(budget=Budget(tokens=1000))


def main(model: str, text: str = SAMPLE) -> None:
    # The graph retries in place of the client, which cannot once a stream has begun.
    with OpenAI(max_retries=0) as client, track_usage() as usage:
        try:
            for token in graph.stream({"model": model, "text": text}, context=client, stream_mode="custom"):
                print(token, end="", flush=True)
        except BudgetExceededError as error:
            sys.exit(str(error))
        finally:
            print(usage.total)


if __name__ == "__main__":
    main(*sys.argv[1:3]) if sys.argv[1:] else sys.exit(__doc__)
