"""Programs that stop midway, written so that either library runs them.

Each returns a graph and two functions of a graph: one that leads up to the import, and one that goes on.
"""

import operator
from importlib import import_module
from itertools import pairwise
from typing import Annotated, TypedDict

from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage

CONFIG = {"configurable": {"thread_id": "t", "team": "billing"}}
PROGRAMS = {}
NEED_GRAPH = set()


class Log(TypedDict, total=False):
    log: Annotated[list, operator.add]
    n: int


class Library:
    """A library's names, a saver, and the nodes that have run."""

    def __init__(self, package, saver):
        for module in ("graph", "types", "func", "channels", "prebuilt"):
            module = import_module(f"{package}.{module}")
            vars(self).update((name, getattr(module, name)) for name in module.__all__)
        self.saver = saver
        self.ran = []
        self.broken = True

    def says(self, name):
        def node(state):
            self.ran.append(name)
            return {"log": [name]}

        return node

    def asks(self, *questions):
        def node(state):
            self.ran.append(questions[0])
            return {"log": [f"{question}={self.interrupt(question)}" for question in questions]}

        return node

    def fails(self, state):
        if self.broken:
            raise ValueError("out of paper")
        return {"log": ["mended"]}

    def build(self, nodes, edges="", state=Log, **options):
        """The nodes run in a row unless `edges` is given, as in "a>b a+b>c". The first follows START."""
        builder = self.StateGraph(state)
        for name, node in nodes.items():
            node, settings = node if isinstance(node, tuple) else (node, {})
            if router := settings.pop("router", None):
                builder.add_conditional_edges(name, router)
            builder.add_node(name, node, **settings)
        names = ["__start__", *nodes]
        pairs = [edge.split(">") for edge in edges.split()] or pairwise(nodes)
        for start, end in [names[:2], *pairs]:
            builder.add_edge(start.split("+") if "+" in start else start, end)
        return builder.compile(**{"checkpointer": self.saver, **options})

    def inner(self, nodes, **options):
        return self.build(nodes, **{"checkpointer": None, **options})

    def answer(self, value, **more):
        return self.Command(resume=value, **more)


def program(build):
    PROGRAMS[build.__name__] = build
    return build


def calls(*inputs, **options):
    """An input may be a function of the graph, which returns the input."""

    def run(graph):
        results = []
        for given in inputs:
            try:
                results.append(graph.invoke(given(graph) if callable(given) else given, CONFIG, **options))
            except ValueError as error:
                results.append(str(error))
        return results

    return run


def by_id(lib, *questions):
    def command(graph):
        pauses = graph.get_state(CONFIG).interrupts
        return lib.answer({pause.id: f"to {pause.value}" for pause in pauses if pause.value in questions})

    return command


@program
def finished_thread(lib):
    return (
        lib.build({"a": lib.says("a"), "b": lib.says("b")}),
        calls({"n": 1}, {"n": 2}),
        calls(None, {"n": 3}),
    )


@program
def one_question(lib):
    graph = lib.build({"a": lib.says("a"), "ask": lib.asks("ok?"), "z": lib.says("z")})
    return graph, calls({"n": 1}), calls(None, lib.answer(False))


@program
def several_questions_in_one_node(lib):
    graph = lib.build({"ask": lib.asks("1", "2", "3", "4")})
    return graph, calls({}, by_id(lib, "1"), by_id(lib, "2")), calls(by_id(lib, "3"), lib.answer("d"))


@program
def parallel_pauses_with_finished_siblings(lib):
    nodes = {"a": lib.says("a"), "x": lib.asks("x"), "y": lib.asks("y"), "w": lib.asks("w")}
    nodes |= {
        "done": (lib.says("done"), {"router": lambda _: "z"}),
        "idle": lambda _: None,
        "z": lib.says("z"),
    }
    graph = lib.build(nodes, "a>x a>y a>w a>done a>idle")
    return graph, calls({}, by_id(lib, "w")), calls(by_id(lib, "y", "x"))


@program
def breakpoint_with_an_answer_for_later(lib):
    graph = lib.build({"a": lib.says("a"), "ask": lib.asks("ok?")}, interrupt_before=["ask"])
    return graph, calls({}), calls(lib.answer("yes"))


@program
def update_at_a_breakpoint(lib):
    graph = lib.build({"a": lib.says("a"), "b": lib.says("b")}, interrupt_after=["a"])

    def before(graph):
        graph.invoke({}, CONFIG)
        graph.update_state(CONFIG, {"n": 1})

    def after(graph):
        graph.update_state(CONFIG, {"n": 2})
        return graph.invoke(None, CONFIG)

    return graph, before, after


@program
def sends(lib):
    def work(item):
        lib.ran.append(item)
        return {"log": [lib.interrupt(item) if item % 5 == 1 else item]}

    fan_out = {"router": lambda _: [lib.Send("work", item) for item in range(12)]}
    graph = lib.build({"a": (lib.says("a"), fan_out), "work": work, "z": lib.says("z")}, "work>z")
    return graph, calls({}, by_id(lib, 6)), calls(by_id(lib, 1, 11))


@program
def join_under_way_and_a_deferred_node(lib):
    nodes = {name: lib.says(name) for name in "abcj"} | {"ask": lib.asks("ok?")}
    nodes |= {"late": (lib.says("late"), {"defer": True}), "last": (lib.says("last"), {"defer": True})}
    graph = lib.build(nodes, "a>b a>c c>ask b+ask>j a>late b+c>last")
    return graph, calls({}), calls(lib.answer(1))


@program
def pause_in_the_target_of_a_join(lib):
    nodes = {name: lib.says(name) for name in "abc"} | {"j": lib.asks("j")}
    graph = lib.build(nodes | {"late": (lib.asks("late"), {"defer": True})}, "a>b a>c b+c>j a>late")
    return graph, calls({}, lib.answer(1), lib.answer(2), {}), calls(lib.answer(3), lib.answer(4))


@program
def failed_task(lib):
    graph = lib.build({"a": lib.says("a"), "print": lib.fails})
    return graph, calls({}), calls(None)


@program
def failure_after_an_answer(lib):
    def node(state):
        return {"log": [lib.interrupt("1"), *lib.fails(state)["log"], lib.interrupt("2")]}

    return lib.build({"node": node}), calls({}, by_id(lib, "1")), calls(None, lib.answer("b"))


@program
def pause_after_a_failure(lib):
    def node(state):
        lib.ran.append("node")
        if lib.broken and len(lib.ran) == 1:
            raise ValueError("once")
        return {"log": [lib.interrupt("1"), lib.interrupt("2")]}

    return lib.build({"node": node}), calls({}, None, lib.answer("a")), calls(lib.answer("b"))


@program
def pause_in_an_error_handler(lib):
    def always(state):
        lib.ran.append("always")
        raise ValueError("no")

    graph = lib.build({"a": (always, {"error_handler": lib.asks("1", "2")})})
    return graph, calls({}, lib.answer("a")), calls(lib.answer("b"))


@program
def answer_with_an_update_and_a_goto(lib):
    nodes = {"ask": lib.asks("1", "2"), "z": lib.says("z"), "extra": lib.says("extra")}
    command = lib.answer("a", update={"log": ["edit"], "n": 7}, goto="extra")
    return lib.build(nodes, "ask>z"), calls({}, command), calls(lib.answer("b"))


@program
def new_input_dropped_a_pause(lib):
    fan_out = {"router": lambda _: [lib.Send("side", {})]}
    graph = lib.build({"a": (lib.says("a"), fan_out), "ask": lib.asks("ok?"), "side": lib.says("s")}, "a>ask")
    return graph, calls({"n": 1}, {"n": 2}), calls(lib.answer(1))


@program
def forks(lib):
    graph = lib.build({"a": lib.says("a"), "b": lib.says("b"), "ask": lib.asks("ok?")})

    def before(graph):
        calls({}, lib.answer(1))(graph)
        at_b = next(state.config for state in graph.get_state_history(CONFIG) if state.next == ("b",))
        edited = graph.update_state(at_b, {"n": 5})
        graph.invoke(None, at_b)
        graph.invoke(None, edited)

    def after(graph):
        oldest = [state.config for state in graph.get_state_history(CONFIG) if state.next == ("b",)][-1]
        return calls(lib.answer(2))(graph), graph.invoke(None, oldest)["log"]

    return graph, before, after


@program
def durability_exit(lib):
    graph = lib.build({"a": lib.says("a"), "b": lib.says("b"), "ask": lib.asks("ok?")})

    def after(graph):
        graph.update_state(CONFIG, {"n": 2})
        return calls(None, lib.answer(2))(graph)[1]

    return graph, calls({}, lib.answer(1), {}, durability="exit"), after


@program
def other_channels(lib):
    class State(Log):
        topic: Annotated[list, lib.Topic(str)]
        brief: Annotated[int, lib.EphemeralValue(int)]

    nodes = {"a": lambda _: {"topic": "x", "brief": 1}, "b": lib.says("b"), "ask": lib.asks("ok?")}
    return lib.build(nodes, state=State), calls({}), calls(lib.answer(1))


@program
def bare_state(lib):
    nodes = {"a": lambda _: ["a"], "ask": lambda _: [lib.interrupt("ok?")]}
    return lib.build(nodes, state=Annotated[list, operator.add]), calls([0]), calls(lib.answer(1))


def extend(value, writes):
    return value + [item for write in writes for item in write]


def with_deltas(lib, frequency, **options):
    class State(TypedDict):
        log: Annotated[list, lib.DeltaChannel(extend, snapshot_frequency=frequency)]

    nodes = {"a": lib.says("a"), "b": lib.says("b"), "ask": lib.asks("ok?")}
    return lib.build(nodes, "a>b a>ask", state=State, **options)


@program
def delta_key(lib):
    def before(graph):
        calls({"log": [1]}, lib.answer(1), {"log": [2]}, {"log": [3]}, lib.answer(2))(graph)
        graph.update_state(CONFIG, {"log": ["edit"]}, as_node="b")
        graph.invoke(None, [*graph.get_state_history(CONFIG)][2].config)
        calls({"log": lib.Overwrite([4])}, lib.answer(3), {"log": [5]})(graph)

    return with_deltas(lib, 5), before, calls(lib.answer(4))


@program
def delta_key_with_durability_exit(lib):
    before = calls({"log": [1]}, lib.answer(1), {"log": [2]}, durability="exit")
    return with_deltas(lib, 100), before, calls(lib.answer(2))


@program
def delta_key_in_a_subgraph(lib):
    graph = lib.build({"sub": with_deltas(lib, 100, checkpointer=None)})
    return graph, calls({}), calls(lib.answer(2))


NEED_GRAPH.update(name for name in PROGRAMS if name.startswith("delta"))


@program
def nested_subgraphs(lib):
    innermost = lib.inner({"i": lib.says("i"), "ask": lib.asks("1", "2", "3")})
    graph = lib.build({"outer": lib.inner({"middle": innermost, "m": lib.says("m")}), "z": lib.says("z")})
    return graph, calls({}, by_id(lib, "1")), calls(by_id(lib, "2"), lib.answer("c"))


@program
def subgraphs_called_between_questions(lib):
    first, second = lib.inner({"a": lib.says("a")}), lib.inner({"b": lib.says("b"), "ask": lib.asks("in")})

    def node(state):
        log = [lib.interrupt("before"), *first.invoke({})["log"], *second.invoke({})["log"]]
        return {"log": [*log, lib.interrupt("after")]}

    return lib.build({"node": node}), calls({}, lib.answer(1)), calls(lib.answer(2), lib.answer(3))


@program
def breakpoints_in_subgraphs_that_were_sent(lib):
    inner = lib.inner({"a": lib.says("a"), "b": lambda state: {"log": [state["n"]]}}, interrupt_before=["b"])
    fan_out = {"router": lambda _: [lib.Send("sub", {"n": n}) for n in range(3)]}
    nodes = {"start": (lambda _: None, fan_out), "sub": lambda given: {"log": inner.invoke(given)["log"]}}
    return lib.build(nodes, "sub>__end__"), calls({}), calls(None)


@program
def subgraph_that_keeps_its_state(lib):
    inner = lib.inner({"a": lib.says("a"), "ask": lib.asks("ok?")}, checkpointer=True)
    graph = lib.build({"sub": lambda _: {"n": len(inner.invoke({})["log"])}})
    return graph, calls({}, lib.answer(1), {}), calls(lib.answer(2), {"n": 0}, lib.answer(3))


@program
def failure_in_a_subgraph_after_an_answer(lib):
    graph = lib.build({"sub": lib.inner({"ask": lib.asks("ok?"), "print": lib.fails})})
    return graph, calls({}, lib.answer(1)), calls(None)


@program
def update_in_a_subgraph(lib):
    graph = lib.build({"sub": lib.inner({"a": lib.says("a"), "ask": lib.asks("ok?")})})

    def before(graph):
        graph.invoke({}, CONFIG)
        graph.update_state(graph.get_state(CONFIG, subgraphs=True).tasks[0].state.config, {"n": 4})

    return graph, before, calls(lib.answer(1))


@program
def functional_api(lib):
    @lib.task
    def double(n):
        lib.ran.append(n)
        return n and 2 * n

    @lib.task
    def confirm(n):
        return [double(n).result(), lib.interrupt("inner 1"), lib.interrupt("inner 2")]

    @lib.entrypoint(checkpointer=lib.saver)
    def flow(n, previous=None):
        doubled = [double(n).result(), double(None).result()]
        return [previous, doubled, lib.interrupt("first"), confirm(n + 1).result(), lib.interrupt("last")]

    before = calls(1, *map(lib.answer, "abcd"), 5, *map(lib.answer, "ef"))
    return flow, before, calls(*map(lib.answer, "gh"))


@program
def tasks_and_a_subgraph_in_a_node_that_was_sent(lib):
    inner = lib.inner({"a": lib.says("a"), "ask": lib.asks("ok?")})

    @lib.task
    def first():
        lib.ran.append("first")
        return ["first"]

    @lib.task
    def second():
        return inner.invoke({})["log"]

    nodes = {"a": (lambda _: None, {"router": lambda _: [lib.Send("work", {})]})}
    nodes["work"] = lambda _: {"log": first().result() + second().result()}
    return lib.build(nodes, "work>__end__"), calls({}), calls(lib.answer(1))


def request(*amounts):
    tool_calls = [{"name": "pay", "args": {"amount": amount}, "id": f"call{amount}"} for amount in amounts]
    return AIMessage("", tool_calls=tool_calls, id="request")


def payment_tool(lib):
    def pay(amount: int):
        """Pay someone."""
        lib.ran.append(amount)
        return "small" if amount < 10 else f"{lib.interrupt(amount)} {lib.interrupt(-amount)}"

    return pay


class Model(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


@program
def tool_node(lib):
    nodes = {"trim": lambda _: {"messages": RemoveMessage("old")}, "tools": lib.ToolNode([payment_tool(lib)])}
    graph = lib.build(nodes, state=lib.MessagesState)
    before = calls({"messages": [HumanMessage("hi", id="old"), request(50)]}, lib.answer("yes"))
    return graph, before, lambda graph: [m.content for m in calls(by_id(lib, -50))(graph)[0]["messages"]]


@program
def react_agent(lib):
    def replies():
        if lib.broken:
            yield request(1, 20, 30)
        yield AIMessage("paid", id="reply")

    graph = lib.create_react_agent(Model(messages=replies()), [payment_tool(lib)], checkpointer=lib.saver)
    after = calls(by_id(lib, -20, 30), by_id(lib, -30))
    before = calls({"messages": [HumanMessage("pay", id="q")]}, by_id(lib, 20))
    return graph, before, lambda graph: [message.content for message in after(graph)[-1]["messages"]]


def agent_in_a_tool(lib, checkpointer):
    inner = lib.inner({"a": lib.says("a"), "ask": lib.asks("ok?")}, checkpointer=checkpointer)

    def pay(amount: int):
        """Have an agent pay."""
        return str(inner.invoke({"n": amount})["log"])

    graph = lib.build({"act": lib.ToolNode([pay])}, state=lib.MessagesState)
    return (
        graph,
        calls({"messages": [request(5)]}),
        lambda graph: calls(lib.answer(1))(graph)[0]["messages"][-1].content,
    )


@program
def subgraph_in_a_tool(lib):
    return agent_in_a_tool(lib, None)


@program
def subgraph_in_a_tool_that_keeps_its_state(lib):
    return agent_in_a_tool(lib, True)


@program
def replay_inside_a_subgraph(lib):
    graph = lib.build({"sub": lib.inner({"a": lib.says("a"), "b": lib.says("b"), "ask": lib.asks("ok?")})})

    def before(graph):
        graph.invoke({}, CONFIG)
        inside = graph.get_state(CONFIG).tasks[0].state
        graph.invoke(
            None, next(state.config for state in graph.get_state_history(inside) if state.next == ("b",))
        )

    return graph, before, calls(lib.answer(1))
