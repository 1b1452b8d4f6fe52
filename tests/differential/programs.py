"""Builds a generated graph with either library."""

import asyncio
import operator
import time
from typing import Annotated, TypedDict

from differential.cases import END

SHORT = 4  # routers loop while the log is shorter than this


def newest(log, more):
    return (log + more)[-16:]


class Given(TypedDict):
    log: Annotated[list, newest]
    last: str


class Handed(TypedDict):
    found: Annotated[list, newest]
    last: str


class Last(TypedDict):
    last: str


class State(Given, Handed):
    pass


class InnerState(State):
    own: Annotated[list, operator.add]


class Failure(Exception):
    pass


class Program:
    """Its nodes are functions of their input and of the turn, so the order of threads cannot matter.

    One that stops its step lingers first, so that its siblings have ended.
    """

    def __init__(self, library, case, is_async, linger):
        self.lib, self.is_async, self.linger = library, is_async, linger
        self.ran = []  # each call of a node, with its input
        self.stoppers = []  # those that failed for good, or left their subgraph with a Command
        self.turn = 0  # which call of the script this is
        self.saver = None if case.get("unsaved") else library.InMemorySaver()
        self.graph = self._compile(case["graph"], "", self.saver)

    def targets(self, names):
        return [
            self.lib.Send(name[1:], {"log": [f"sent{at}"]}) if name[0] == ">" else name
            for at, name in enumerate(names)
        ]

    def _compile(self, spec, path, checkpointer, is_a_node=False):
        """LangGraph doubles a list that goes both into a subgraph and out, or into its lasting state again."""
        schemas = {"input_schema": Last if checkpointer else Given, "output_schema": Handed}
        builder = self.lib.StateGraph(InnerState if path else State, **(schemas if is_a_node else {}))
        for name, node in spec["nodes"].items():
            self._add_node(builder, name, f"{path}{name}", node)
        for name, node in [("__start__", spec), *spec["nodes"].items()]:
            for target in node.get("edges", ()):
                builder.add_edge(name, target)
            if "router" in node:
                builder.add_conditional_edges(name, self._router(node["router"]))
        for sources, target in spec.get("joins", ()):
            builder.add_edge(sources, target)
        return builder.compile(
            checkpointer, interrupt_before=spec.get("before"), interrupt_after=spec.get("after")
        )

    def _add_node(self, builder, name, path, node):
        options = {"defer": node.get("defer", False)}
        if node.get("retry"):
            options["retry_policy"] = self.lib.RetryPolicy(
                initial_interval=0, max_attempts=2, jitter=False, retry_on=Failure
            )
        if "handler" in node:
            options["error_handler"] = self._handler(path, node["handler"])
        is_the_node = "subgraph" in node and not node.get("calls")
        inner = "subgraph" in node and self._compile(
            node["subgraph"], f"{path}/", node.get("checkpointer"), is_the_node
        )
        builder.add_node(name, inner if is_the_node else self._action(path, node, inner), **options)

    def _action(self, path, node, inner):
        calls = node["calls"] if inner else 0

        def act(state):
            notes = self._begin(path, node, state)
            notes += [_digest(inner.invoke({"log": [f"call{at}"]})) for at in range(calls)]
            if seconds := self._lingers(path, node):
                time.sleep(seconds)
            return self._result(path, node, state, notes)

        async def act_async(state):
            notes = self._begin(path, node, state)
            notes += [_digest(await inner.ainvoke({"log": [f"call{at}"]})) for at in range(calls)]
            if seconds := self._lingers(path, node):
                await asyncio.sleep(seconds)
            return self._result(path, node, state, notes)

        return act_async if self.is_async else act

    def _begin(self, path, node, state):
        self.ran.append((path, repr(sorted(state.items()))))
        if node.get("custom"):
            self.lib.get_stream_writer()(path)
        return [self.lib.interrupt(f"{path}?{at} {state['log'][-1:]}") for at in range(node.get("asks", 0))]

    def _fails(self, node):
        """It fails in the script's first `fails` calls. If that number is odd, a retry succeeds."""
        if self.turn >= node.get("fails", 0):
            return False
        return node["fails"] % 2 == 0 or self.lib.get_runtime().execution_info.node_attempt == 1

    def _lingers(self, path, node):
        """How long to wait, if the node is about to stop its step."""
        is_retried = node.get("retry") and self.lib.get_runtime().execution_info.node_attempt == 1
        if not (("handler" not in node and not is_retried) if self._fails(node) else "parent" in node):
            return 0
        self.stoppers.append(path)
        return self.linger

    def _result(self, path, node, state, notes):
        if self._fails(node):
            raise Failure(path)
        entry = path + (f"({','.join(notes)})" if notes else "")
        update = {
            "": None,
            "log": {"log": [entry], "own": [path], **({"found": [entry]} if "/" in path else {})},
            "last": {"last": entry},
            "both": {"log": [entry], "last": path},
            "twice": [("log", [entry]), ("log", ["again"])],
            "overwrite": {"log": self.lib.Overwrite([*state["log"], entry.upper()])},
        }[node.get("writes", "")]
        if "parent" in node:
            return self.lib.Command(graph=self.lib.Command.PARENT, update=update, goto=node["parent"])
        if "goto" in node:
            return self.lib.Command(update=update, goto=self._choose(node["goto"], state))
        return self.lib.Command(update=update) if isinstance(update, list) else update

    def _choose(self, choices, state):
        return self.targets(choices[len(state["log"]) >= SHORT])

    def _router(self, choices):
        return self._in_kind(lambda state: self._choose(choices, state) or END)

    def _handler(self, path, goto):
        def handle(state):
            self.ran.append((f"{path} handler", repr(sorted(state.items()))))
            return self.lib.Command(update={"log": [f"{path} handled"]}, goto=goto)

        return self._in_kind(handle)

    def _in_kind(self, function):
        async def awaitable(state):
            return function(state)

        return awaitable if self.is_async else function


def _digest(result):
    return "+".join(result["log"][-3:])
