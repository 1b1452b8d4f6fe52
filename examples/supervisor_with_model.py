"""The supervisor, with a chat model as each specialist, at any OpenAI-compatible address.

pip install langchain-openai
OPENAI_BASE_URL=http://localhost:8080/v1 OPENAI_API_KEY=none python supervisor_with_model.py MODEL [TEXT]
"""

import json
import re
import sys
from functools import partial

from langchain_openai import ChatOpenAI
from supervisor import Fix, build

from rotonda.usage import Budget, track_usage

BRIEFS = {
    "spelling": "misspelled words",
    "style": "long-winded phrases",
    "spacing": "wrong spacing",
}


def by_model(model: ChatOpenAI, name: str, text: str) -> list[Fix]:
    brief = (
        f"You proofread for {BRIEFS[name]}, and nothing else. Answer with JSON alone: "
        '{"wrong": "a quote from the text", "right": "its replacement"}, or {} if there is nothing to fix.'
    )
    answer = model.invoke([("system", brief), ("user", text)]).text
    try:
        finding = json.loads(answer.strip().removeprefix("```json").strip("`"))
    except ValueError:
        print(f"The {name} specialist's answer is not JSON, and is left out.", file=sys.stderr)
        return []
    match finding:
        case {"wrong": str(wrong), "right": str(right)} if wrong and wrong in text and wrong != right:
            return [(re.escape(wrong), right.replace("\\", r"\\"))]  # a model's words are never a pattern
    return []


def main(model_name: str, text: str = "We recieve teh reports  in order to pay them") -> None:
    model = ChatOpenAI(model=model_name, max_retries=0)  # the graph retries, and counts each attempt
    graph = build(partial(by_model, model)).compile(budget=Budget(tokens=20_000))
    with track_usage() as usage:
        result = graph.invoke({"text": text})
    print(f"After {result['rounds']} rounds: {result['text']}")
    for node, spent in sorted(usage.by_node.items()):
        print(f"{node}: {spent}")


if __name__ == "__main__":
    main(*sys.argv[1:3]) if sys.argv[1:] else sys.exit(__doc__)
