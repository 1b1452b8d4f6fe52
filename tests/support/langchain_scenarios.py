"""Programs that use LangChain, each written once for Rotonda and for LangGraph."""

import asyncio
import importlib
import operator
import re
from dataclasses import fields, is_dataclass
from functools import partial
from types import SimpleNamespace
from typing import Annotated

from langchain_core.callbacks import dispatch_custom_event
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, HumanMessage, RemoveMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from pydantic import BaseModel
from typing_extensions import TypedDict


def library(name):
    """The public names of `rotonda` or `langgraph`, in one namespace."""
    names = {}
    for part in (
        "callbacks",
        "config",
        "errors",
        "func",
        "types",
        "checkpoint.memory",
        "graph.message",
        "graph",
    ):
        names.update(vars(importlib.import_module(f"{name}.{part}")))
    return SimpleNamespace(**names)


LIBRARIES = {name: library(name) for name in ("rotonda", "langgraph")}
THREAD = {"configurable": {"thread_id": "t"}}
OTHER_THREAD = {"configurable": {"thread_id": "other"}, "metadata": {"thread_id": "other"}}


def on_both(program):
    """What `program` gives on Rotonda, once that is known to equal what it gives on LangGraph."""
    ours, theirs = (plain(program(lib)) for lib in LIBRARIES.values())
    assert ours == theirs
    return ours


def plain(value):
    """`value` as plain data, without the ids that differ from run to run."""
    if isinstance(value, BaseMessage):
        return [type(value).__name__, value.content, plain(value.id)]
    if isinstance(value, BaseException):
        return type(value).__name__
    if type(value).__name__ == "Interrupt":
        return ["Interrupt", plain(value.value)]
    if is_dataclass(value):
        return [type(value).__name__, plain({f.name: getattr(value, f.name) for f in fields(value)})]
    if isinstance(value, BaseModel):
        return [type(value).__name__, plain(dict(value))]
    if type(value).__name__ == "Send":
        return ["Send", value.node, plain(value.arg)]
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    if isinstance(value, str) or type(value).__name__ == "UUID":
        return re.sub(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}(-0$)?", "<id>", str(value))
    return value


def collect(events):
    async def gather():
        return [event async for event in events]

    return asyncio.run(gather())


class Parrot(BaseChatModel):
    """Says `text`, a word at a time if it is asked to stream."""

    text: str = "hello there"

    @property
    def _llm_type(self):
        return "parrot"

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        usage = {"input_tokens": 1, "output_tokens": 2, "total_tokens": 3}
        message = AIMessage(self.text, usage_metadata=usage, response_metadata={"model_name": "parrot"})
        return ChatResult(generations=[ChatGeneration(message=message)])

    def _stream(self, messages, stop=None, run_manager=None, **kwargs):
        for word in re.findall(r"\S+ ?", self.text):
            yield ChatGenerationChunk(message=AIMessageChunk(word))


class Log(TypedDict):
    log: Annotated[list, operator.add]


def chain(lib, *nodes, state=Log, options=None, **settings):
    """The nodes in a row, named `a`, `b`... The first is added with `options`."""
    builder, previous = lib.StateGraph(state), lib.START
    for name, node in zip("abcdefgh", nodes, strict=False):
        builder.add_node(name, node, **(options or {} if name == "a" else {})).add_edge(previous, name)
        previous = name
    return builder.compile(**settings)


def chat(lib, *nodes, **settings):
    return chain(lib, *nodes, state=lib.MessagesState, **settings)


def note(state):
    return {"log": ["x"]}


def reply(state):
    return {"messages": [Parrot().invoke(state["messages"])]}


async def async_reply(state, config):
    return {"messages": [await Parrot().ainvoke(state["messages"], config)]}


def fail(state):
    raise ValueError("no")


@tool
def double(n: int) -> int:
    """Doubles a number."""
    return 2 * n


EMPTY = {"log": []}
SCENARIOS = {}  # each returns a graph, and the inputs of one call after another


def scenario(build):
    SCENARIOS[build.__name__] = build
    return build


def hello():
    return {"messages": [HumanMessage("hi")]}


@scenario
def functions(lib):
    return chain(lib, note, lambda state: None, options={"metadata": {"team": "x"}}, name="mine"), EMPTY


@scenario
def models(lib):
    def with_config(state, config):
        return {"messages": [Parrot(tags=["own"]).invoke("hi", config)]}

    return chat(lib, reply, with_config), hello()


@scenario
def async_models(lib):
    return chat(lib, async_reply), hello()


@scenario
def async_runnables(lib):
    async def later(state):
        return {"log": ["later"]}

    async def pieces(state):
        yield {"log": ["piece"]}

    return chain(lib, RunnableLambda(later), pieces), EMPTY


@scenario
def runnables(lib):
    prompt = ChatPromptTemplate([("user", "{log}")])
    sequence = prompt | Parrot() | StrOutputParser() | (lambda text: {"log": [text]})
    builder = lib.StateGraph(Log).add_node("a", RunnableLambda(note)).add_node("b", sequence)
    builder.add_node("c", {"log": lambda state: ["from a dict"]}).add_edge(lib.START, "a").add_edge("a", "b")
    return builder.add_conditional_edges("b", RunnableLambda(note) | (lambda update: "c")).compile(), EMPTY


@scenario
def bare_model(lib):
    return chain(lib, Parrot(), state=Annotated[list, lib.add_messages]), [HumanMessage("hi", id="1")]


@scenario
def generator_function(lib):
    def pieces(state):
        yield {"log": ["piece"]}

    return chain(lib, pieces), EMPTY


@scenario
def tools(lib):
    @tool
    def jot(log: list) -> dict:
        """Adds to the log."""
        return {"log": ["tool"]}

    def call(state):
        asked = {"type": "tool_call", "name": "double", "args": {"n": 2}, "id": "call-1"}
        return {"log": [double.invoke(asked), double.invoke({"n": 3})]}

    return chain(lib, jot, call), EMPTY


@scenario
def failing_tool(lib):
    @tool
    def broken(n: int) -> int:
        """Fails."""
        raise ValueError("broken")

    return chain(lib, lambda state: broken.invoke({"n": 1})), EMPTY


@scenario
def routers(lib):
    def first(state):
        return "a"

    def last(state):
        return lib.END

    def asks_a_model(state):
        return Parrot(text="b").invoke("where?").content

    builder = lib.StateGraph(Log).add_node("a", note).add_node("b", RunnableLambda(note))
    builder.add_conditional_edges(lib.START, first).add_conditional_edges("a", asks_a_model)
    builder.add_conditional_edges("a", last)
    builder.add_conditional_edges("b", RunnableLambda(lambda state: "stop", name="pick"), {"stop": lib.END})
    return builder.compile(), EMPTY


@scenario
def failing_router(lib):
    builder = lib.StateGraph(Log).add_node("a", note).add_edge(lib.START, "a")
    return builder.add_conditional_edges("a", fail).compile(), EMPTY


@scenario
def sends(lib):
    builder = lib.StateGraph(Log).add_node("b", note)
    builder.add_node("a", lambda state: lib.Command(goto=[lib.Send("b", {"n": 1})], update={"log": ["a"]}))
    return builder.add_edge(lib.START, "a").compile(), EMPTY


@scenario
def subgraphs(lib):
    inner = chat(lib, reply, name="inner")
    return chat(lib, inner, lambda state: inner.invoke(state), reply), hello()


@scenario
def subgraph_in_a_tool(lib):
    @tool
    def consult(question: str) -> str:
        """Asks another graph."""
        return chat(lib, reply).invoke({"messages": [question]})["messages"][-1].content

    return chat(lib, lambda state: {"messages": [AIMessage(consult.invoke("why?"))]}), hello()


@scenario
def graph_with_its_own_thread(lib):
    inner = chat(lib, reply, checkpointer=lib.InMemorySaver())
    return chat(lib, lambda state: inner.invoke(state, OTHER_THREAD)), hello()


@scenario
def command_to_the_parent(lib):
    def leave(state):
        return lib.Command(graph=lib.Command.PARENT, update={"messages": [AIMessage("up", id="up")]})

    return chat(lib, chat(lib, leave)), hello()


@scenario
def retries(lib):
    outcomes = iter([fail, note])
    policy = lib.RetryPolicy(initial_interval=0.001, jitter=False, retry_on=ValueError)
    return chain(lib, lambda state: next(outcomes)(state), options={"retry_policy": policy}), EMPTY


@scenario
def failure(lib):
    return chain(lib, note, fail), EMPTY


@scenario
def cached_node(lib):
    cache = importlib.import_module(lib.__name__.partition(".")[0] + ".cache.memory").InMemoryCache()
    return chain(lib, note, options={"cache_policy": lib.CachePolicy()}, cache=cache), EMPTY, EMPTY


@scenario
def pause(lib):
    inner = chain(lib, lambda state: {"log": [lib.interrupt("ok?")]})
    return chain(lib, inner, note, checkpointer=lib.InMemorySaver()), EMPTY, lib.Command(resume="yes")


@scenario
def breakpoints(lib):
    stops = {"interrupt_before": ["a"], "interrupt_after": ["a"]}
    return chain(lib, note, note, checkpointer=lib.InMemorySaver(), **stops), EMPTY, None, None


@scenario
def child_tasks(lib):
    @lib.task
    def ask(question, *, loud=False):
        return Parrot().invoke(question)

    @lib.entrypoint()
    def flow(question):
        return [ask(question, loud=True).result(), AIMessage("done")]

    return flow, "hi"


@scenario
def async_child_tasks(lib):
    @lib.task
    async def add(a, b):
        return a + b

    @lib.entrypoint()
    async def flow(n):
        return lib.entrypoint.final(value=await add(n, 1), save=0)

    return flow, 1


@scenario
def custom_events(lib):
    return chain(lib, lambda state: dispatch_custom_event("progress", {"done": 1})), EMPTY


@scenario
def trace_policy(lib):
    policy = lib.TracePolicy(process_inputs=lib.omit_payload, process_outputs=lambda output: "shortened")
    said = {"messages": [AIMessage("whole")]}
    return chat(lib, RunnableLambda(lambda state: said), options={"trace_policy": policy}), hello()


@scenario
def returned_messages(lib):
    def many(state):
        return {"messages": [*state["messages"], AIMessage("one"), AIMessage("two", id="2")]}

    def commands(state):
        return [lib.Command(update={"messages": AIMessage("commanded")}), {"messages": [RemoveMessage("2")]}]

    def pushes(state):
        return {"messages": [lib.push_message(AIMessage("pushed", id="p"))]}

    return chat(lib, many, commands, pushes), hello()


@scenario
def messages_in_a_model(lib):
    class State(BaseModel):
        messages: Annotated[list, lib.add_messages]
        nested: dict = {}

    def answer(state):
        return State(messages=[*state.messages, AIMessage("new")], nested={"deep": [AIMessage("deep")]})

    return chain(lib, answer, state=State), hello()


@scenario
def quiet_models(lib):
    def ask(model, state):
        return {"messages": [model.invoke("hi")]}

    quiet = [Parrot(tags=["nostream"]), Parrot(tags=["langsmith:hidden"]), Parrot(disable_streaming=True)]
    return chat(lib, *(partial(ask, model) for model in quiet)), hello()
