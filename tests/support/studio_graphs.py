"""The graphs that the studio's tests serve. Its folder holds the files that hold a run back or let it pass."""

import operator
import time
from datetime import timedelta
from pathlib import Path
from typing import Annotated, TypedDict

from expense_approval.served import served_graph
from langchain_core.language_models import BaseChatModel
from langchain_core.language_models.chat_models import generate_from_stream
from langchain_core.messages import AIMessage, AIMessageChunk, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult

from rotonda.graph import END, START, MessagesState, StateGraph
from rotonda.types import RetryPolicy, Secret, Send, interrupt
from rotonda.usage import Budget, report_usage

MARKUP = "<img src=x onerror=alert(1)><b id=injected>"

expense_approval = served_graph(Path("ledger.db"))


class Hesitant(BaseChatModel):
    """Says the first half of its reply, and the second once a file named after the question exists."""

    _llm_type = property(lambda self: "hesitant")

    def _generate(self, messages, *arguments, **options):
        return generate_from_stream(self._stream(messages))

    def _stream(self, messages, *arguments, **options):
        for word in ("It ", "is ", "sunny ", None, "in ", "Lima."):
            while word is None and not Path(messages[0].content).exists():
                time.sleep(0.02)
            yield ChatGenerationChunk(message=AIMessageChunk(word or ""))


def look_up(state):
    call = {"name": "weather", "args": {"city": "Lima"}, "id": "call-1"}
    return {"messages": [AIMessage("", tool_calls=[call]), ToolMessage("22 °C", tool_call_id="call-1")]}


def reply(state):
    return {"messages": [Hesitant().invoke(state["messages"])]}


chat = StateGraph(MessagesState).add_sequence([look_up, reply]).add_edge(START, "look_up")


class Research(TypedDict, total=False):
    topic: str
    notes: Annotated[list[str], operator.add]
    drafts: int
    token: Annotated[str, Secret]


def search(source, seconds):
    def node(state):
        time.sleep(seconds)
        report_usage(model="sample", input_tokens=900, output_tokens=100, cost=0.002)
        return {"notes": [f"from {source}"]}

    return node


def publish(state):
    if not Path(state["topic"]).exists():
        raise ConnectionError("the site is down")


class Writing(TypedDict, total=False):
    drafts: int


def critique(state):
    report_usage(model="without a price", input_tokens=40, output_tokens=10)


_writing = StateGraph(Writing)
_writing.add_node("draft", lambda state: {"drafts": state.get("drafts", 0) + 1})
_writing.add_node("critique", critique)
_writing.add_edge(START, "draft").add_edge("draft", "critique")
_writing.add_conditional_edges(
    "critique", lambda state: "good" if state["drafts"] > 1 else "again", {"good": END, "again": "draft"}
)

research = StateGraph(Research)
research.add_node("web", search("the web", 0.03)).add_node("papers", search("papers", 0.01))
research.add_node("write", _writing.compile())
research.add_node(publish, retry_policy=RetryPolicy(max_attempts=2, initial_interval=0.01, jitter=False))
research.add_edge(START, "web").add_edge(START, "papers").add_edge(["web", "papers"], "write")
research = research.add_edge("write", "publish").compile()


def _consult(state):
    if "bats" in state["messages"][0].content:
        raise ConnectionError("the library is shut")


_agent = StateGraph(MessagesState).add_sequence([look_up, _consult]).add_edge(START, "look_up").compile()
fanned = StateGraph(Research).add_node("worker", lambda sent: _agent.invoke(sent) and None)
fanned.add_conditional_edges(
    START,
    lambda state: [
        Send("worker", {"messages": f"on {each}", "token": state["token"]}) for each in ("owls", "bats")
    ],
)


frugal = research.builder.compile(budget=Budget(tokens=1000, on_spent="pause"))


class Asked(TypedDict, total=False):
    question: object
    hours: float
    answer: object
    token: Annotated[str, Secret]


def ask(state):
    due = {"deadline": timedelta(hours=state["hours"]), "default": None} if "hours" in state else {}
    return {"answer": interrupt(state["question"], **due)}


asking = StateGraph(Asked).add_node(ask).add_edge(START, "ask").compile()


class Sender(BaseChatModel):
    _llm_type = property(lambda self: "sender")

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *arguments, **options):
        call = {"name": "send_email", "args": {"to": "sales", "copies": 2}, "id": "call-1"}
        message = AIMessage("", tool_calls=[call]) if len(messages) == 1 else AIMessage("Done.")
        return ChatResult(generations=[ChatGeneration(message=message)])


def send_email(to: str, copies: int) -> str:
    """Send the figures."""
    return f"sent {copies!r} to {to}"


def mailer():
    """LangChain's own agent, which `rotonda serve` runs through the alias."""
    from langchain.agents import create_agent
    from langchain.agents.middleware import HumanInTheLoopMiddleware

    return create_agent(Sender(), [send_email], middleware=[HumanInTheLoopMiddleware({"send_email": True})])


class Marked(MessagesState):
    data: dict


def fail(state):
    raise ValueError(MARKUP)


markup = StateGraph(Marked).add_node(MARKUP, lambda state: {"data": {MARKUP: MARKUP}})
markup.add_node("constructor", fail).add_edge(START, MARKUP)
markup.add_conditional_edges(MARKUP, lambda state: MARKUP, {MARKUP: "constructor"})


class Counted(TypedDict, total=False):
    n: int
    until: int


def large_graph():
    graph = StateGraph(Counted).add_edge(START, "stage_0")
    for number in range(60):
        graph.add_node(f"stage_{number}", lambda state: {"n": state.get("n", 0) + 1})
        targets = {"on": f"stage_{(number + 1) % 60}"}
        if number % 6 == 0:
            targets["skip"] = f"stage_{number + 4}"
        targets.update({"stop": END} if number == 59 else {})
        graph.add_conditional_edges(
            f"stage_{number}",
            lambda state, last=number == 59: "stop" if last and state["n"] >= state["until"] else "on",
            targets,
        )
    return graph


large = large_graph()
