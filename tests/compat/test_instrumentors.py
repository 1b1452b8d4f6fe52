"""OpenInference, MLflow and their like add a tracer to every callback manager as it is made."""

import asyncio
import subprocess
import sys

import pytest
from langchain_core.callbacks import BaseCallbackManager
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler

from rotonda.graph import MessagesState, StateGraph


@pytest.fixture
def tracer(monkeypatch):
    tracer, construct = RunCollectorCallbackHandler(), BaseCallbackManager.__init__

    def instrumented(self, *args, **kwargs):
        construct(self, *args, **kwargs)
        if tracer not in self.inheritable_handlers:
            self.add_handler(tracer)

    monkeypatch.setattr(BaseCallbackManager, "__init__", instrumented)
    return tracer


def tree(run):
    return run.name, [*map(tree, run.child_runs)]


@pytest.mark.parametrize(
    "call",
    [
        lambda graph, given: graph.invoke(given),
        lambda graph, given: asyncio.run(graph.ainvoke(given)),
        lambda graph, given: list(graph.stream(given, stream_mode="messages", subgraphs=True)),
    ],
)
def test_an_instrumentor_sees_one_trace_with_the_nodes(tracer, call):
    model = GenericFakeChatModel(messages=iter(["a", "b"]), name="model")

    def talk(state):
        return {"messages": model.invoke(state["messages"])}

    inner = StateGraph(MessagesState).add_node(talk).set_entry_point("talk").compile(name="inner")
    builder = StateGraph(MessagesState).add_sequence([talk, ("nested", inner)]).set_entry_point("talk")
    call(builder.compile(name="outer"), {"messages": ["hi"]})
    talked = ("talk", [("model", [])])
    assert [*map(tree, tracer.traced_runs)] == [("outer", [talked, ("nested", [("inner", [talked])])])]


def test_a_graph_is_traced_before_any_runnable_is_imported():
    program = """
from langchain_core.callbacks.base import BaseCallbackHandler, BaseCallbackManager
from rotonda.graph import StateGraph

class Names(BaseCallbackHandler):
    def on_chain_start(self, *_, name, **__):
        print(name)

def instrumented(self, *args, construct=BaseCallbackManager.__init__, names=Names(), **kwargs):
    construct(self, *args, **kwargs)
    self.add_handler(names)

BaseCallbackManager.__init__ = instrumented
StateGraph(int).add_node("same", abs).set_entry_point("same").compile(name="whole").invoke(1)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["whole", "same"]
