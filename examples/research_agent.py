"""A supervisor sends questions to two agents in parallel, within a budget. A person approves the report.

pip install "rotonda[server,langchain]"
rotonda run research_agent:graph '{"topic": "roundabouts"}'
rotonda serve research=research_agent:graph    # answer it at /inbox, and look into it at /studio

The model and the tools are stand-ins that need no key. Give `build` a chat model to use a real one.
"""

import operator
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from pydantic import BaseModel

from rotonda.graph import END, START, StateGraph
from rotonda.prebuilt import create_react_agent
from rotonda.runtime import Runtime
from rotonda.types import Command, RetryPolicy, Send, interrupt
from rotonda.usage import Budget, set_price


class Research(TypedDict, total=False):
    topic: str
    findings: Annotated[list[str], operator.add]
    draft: str
    feedback: str
    published: str


class Assignment(TypedDict):
    question: str


class Review(BaseModel):
    decision: Literal["publish", "revise", "drop"]
    comment: str = ""


def search_web(query: str) -> str:
    """Search the web."""
    return f"A web page on {query}."


def search_papers(query: str) -> str:
    """Search scientific papers."""
    return f"A paper on {query}."


TOOLS = {"web": search_web, "papers": search_papers}
ANGLES = ("history", "safety")


def supervise(state: Research) -> list[Send]:
    questions = [Assignment(question=f"the {angle} of {state['topic']}") for angle in ANGLES]
    return [Send(name, question) for name in TOOLS for question in questions]


def worker(model: BaseChatModel, tool: Callable[[str], str]) -> Callable[[Assignment], Research]:
    agent = create_react_agent(model, [tool])

    def investigate(assignment: Assignment) -> Research:
        messages = agent.invoke({"messages": [("user", assignment["question"])]})["messages"]
        return {"findings": [messages[-1].text]}

    return investigate


def review(state: Research) -> Command[Literal["publish", "write", "__end__"]]:
    answer = interrupt({"question": "Publish this report?", "draft": state["draft"]}, response_schema=Review)
    onward: Any = {"publish": "publish", "revise": "write", "drop": END}[answer.decision]
    return Command(goto=onward, update={"feedback": answer.comment})


def publish(state: Research, runtime: Runtime[None]) -> Research:
    assert runtime.execution_info
    file = Path(f"report-{runtime.execution_info.idempotency_key}.md")  # the same file after a crash
    file.write_text(state["draft"], encoding="utf-8")
    return {"published": file.name}


def build(model: BaseChatModel) -> StateGraph[Research]:
    def write(state: Research) -> Research:
        notes = [f"Report on {state['topic']}", *state["findings"], state.get("feedback", "")]
        return {"draft": model.invoke("\n".join(notes).strip()).text}

    builder = StateGraph(Research).add_node(write).add_node(review).add_node(publish)
    for name, tool in TOOLS.items():
        builder.add_node(name, worker(model, tool), input_schema=Assignment, retry_policy=RetryPolicy())
        builder.add_edge(name, "write")
    builder.add_conditional_edges(START, supervise, [*TOOLS])
    return builder.add_edge("write", "review").add_edge("publish", END)


class StandIn(BaseChatModel):
    """Calls its tool once if it has one, and then repeats the last message. It reports usage as models do."""

    tool: str | None = None

    @property
    def _llm_type(self) -> str:
        return "stand-in"

    def bind_tools(self, tools: Sequence[Any], **options: Any) -> "StandIn":
        return self.model_copy(update={"tool": tools[0].name})

    def _generate(self, messages: list[BaseMessage], *arguments: Any, **options: Any) -> ChatResult:
        last = messages[-1]
        calls = [{"name": self.tool, "args": {"query": last.text}, "id": f"call-{len(messages)}"}]
        is_calling = self.tool and not isinstance(last, ToolMessage)
        reply = AIMessage("", tool_calls=calls) if is_calling else AIMessage(last.text)
        reply.usage_metadata = {"input_tokens": 1000, "output_tokens": 200, "total_tokens": 1200}
        reply.response_metadata = {"model_name": "stand-in"}
        return ChatResult(generations=[ChatGeneration(message=reply)])


set_price("stand-in", input=3, output=15)
BUDGET = [
    Budget(cost=0.25, on_spent="pause"),
    Budget(cost=2),
]  # a person can raise the first, up to the second
graph = build(StandIn()).compile(name="research", budget=BUDGET)
