"""Threads that stop halfway through a step, with finished work inside their tasks.

The sample exports were written by these graphs, so their nodes, keys and calls must stay as they are.
"""

from langchain_core.messages import AIMessage
from support.graphs import AT_ONCE, State, chain, one_node, side_by_side

from rotonda.checkpoint.memory import InMemorySaver
from rotonda.func import task
from rotonda.graph import MessagesState
from rotonda.prebuilt import ToolNode
from rotonda.runtime import get_runtime
from rotonda.types import Command, Send, interrupt

CONFIG = {"configurable": {"thread_id": "midway"}}
PROGRAMS = {}


class Agenda(State, MessagesState):
    pass


class Program:
    """Each stops at the question "second", after "first" was answered."""

    def __init__(self, name, saver):
        self.ran, self.keys = [], []
        self.graph = PROGRAMS[name](self).compile(saver)

    def did(self, work):
        self.ran.append(work)
        return work

    def does(self, work):
        return lambda state: {"value": self.did(work)}

    def asks(self, state=None):
        self.keys.append(get_runtime().execution_info.idempotency_key)
        return {"value": f"{interrupt('first')} {interrupt('second')}"}

    def inner(self, checkpointer=None, **more):
        steps = {"before": self.does("before"), **more, "ask": self.asks}
        return chain(**steps, after=lambda state: {"log": [self.did(state["value"])]}).compile(checkpointer)

    def start(self):
        requests = [{"name": "pay", "args": {"name": name}, "id": name} for name in ("ann", "bob", "cy")]
        has_tools = "messages" in self.graph.channels
        self.graph.invoke({"messages": [AIMessage("", tool_calls=requests)]} if has_tools else {}, CONFIG)
        self.graph.invoke(Command(resume="one"), CONFIG)


def program(build):
    PROGRAMS[build.__name__] = build
    return build


@program
def tasks(own):
    fetch = task(name="fetch")(own.did)

    @task
    def confirm():
        return [fetch("inner").result(), own.did(own.asks()["value"])]

    return one_node(lambda _: {"log": [fetch("a").result(), fetch("a").result(), *confirm().result()]})


@program
def parallel_tools(own):
    def pay(name: str):
        """Pay someone."""
        return own.did(own.asks()["value"] if name == "bob" else name)

    return one_node(ToolNode([pay]), Agenda)


@program
def subgraph_in_a_parallel_tool(own):
    inner = own.inner()

    def pay(name: str):
        """Pay someone."""
        return inner.invoke({})["value"] if name == "bob" else own.did(name)

    return one_node(ToolNode([pay]), Agenda)


@program
def error_handler(own):
    fetch, inner = task(name="fetch")(own.did), own.inner()

    def fail(state):
        raise ValueError(fetch("failing").result() + own.did("node"))

    def handle(state):
        return {"log": [fetch("handling").result(), *inner.invoke({})["log"]]}

    return one_node(fail, error_handler=handle)


def _flaky(own):
    def node(state):
        if "flaky" not in own.ran:
            raise ConnectionError(own.did("flaky"))

    return node


@program
def retried_subgraph(own):
    return one_node(own.inner(flaky=_flaky(own)), retry_policy=AT_ONCE)


@program
def retried_subgraph_call(own):
    first, inner = chain(a=own.does("first call")).compile(), own.inner(flaky=_flaky(own))
    return one_node(lambda _: first.invoke({}) and inner.invoke({}), retry_policy=AT_ONCE)


@program
def subgraph_with_memory(own):
    return one_node(own.inner(True))


@program
def called_subgraphs_with_memory(own):
    first, inner = chain(a=own.does("first call")).compile(True), own.inner(True)
    return one_node(lambda _: first.invoke({}) and inner.invoke({}))


@program
def sent_subgraph_in_a_task(own):
    inner = own.inner()
    work = task(name="work")(lambda name: inner.invoke({})["value"] if name == "b" else own.did(name))
    builder = side_by_side(fan=lambda _: Command(goto=[Send("sent", name) for name in "abc"]))
    return builder.add_node("sent", lambda name: {"log": [work(name).result()]})


def write(folder):
    folder.mkdir(parents=True)
    for name in PROGRAMS:
        Program(name, saver := InMemorySaver()).start()
        (folder / f"{name}.jsonl").write_text(saver.export_thread("midway"))
