"""Turns a program into a compiled graph, through the public API."""

import operator
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise
from typing import Annotated, TypedDict

from rotonda.errors import NodeError
from rotonda.graph import END, START, StateGraph
from rotonda.types import Command, Send
from simulator.bodies import Body, Setting, as_function, retry_policy
from simulator.programs import DEEPEST, Fork, Spread, Step, Tools, Work
from simulator.world import WORLD

EDITED = ("remark", "amount")
_KEYS = {
    "log": Annotated[list, operator.add],
    "at": str,  # the unit of the `Send` or the call that led here
    "remark": str,
    "amount": int,
    "messages": Annotated[list, lambda old, new: new],  # only the latest tool calls, or their replies
    **{f"round{depth}": int for depth in range(DEEPEST + 2)},
}


class Doomed(Exception):
    """Carries the node's results to its error handler."""


def build(program, change=None, in_steps=False):
    """`change` is what a deploy did to the questions. The graph has no saver yet."""
    setting = Setting(program.is_async, program.is_async, change, partial(_compile, in_steps))
    return setting.compile(program.graph, setting, sees_edits=True)


def _compile(in_steps, graph, setting, trail=(), depth=0, sees_edits=False):
    builder = _Builder(graph, setting, trail, depth, sees_edits)
    return builder.wired().compile(
        checkpointer=graph.memory or None, schedule="eager" if graph.eager and not in_steps else "steps"
    )


@cache
def _schema(*keys):
    return TypedDict("State", {key: _KEYS[key] for key in keys}, total=False)


def _unit(state, trail):
    """A trail has the nodes since `at` was set, each with the key that counts its graph's rounds."""
    return state.get("at", "") + "".join(f"/{name}@{state.get(key) or ''}" for name, key in trail)


class _Builder:
    def __init__(self, graph, setting, trail, depth, sees_edits):
        self.graph, self.setting, self.trail = graph, setting, trail
        self.depth, self.sees_edits, self.round = depth, sees_edits, f"round{depth}"
        taken = ["at", *EDITED, *(key for _, key in trail), *["log"] * graph.takes_list]
        self.builder = StateGraph(
            _schema(*_KEYS),
            input_schema=_schema(*taken),
            output_schema=_schema("log", *EDITED * graph.returns_edits),
        )

    def wired(self):
        """Stages are added last to first, so that each knows the nodes that follow it."""
        following = [self.add_counter()] if self.graph.rounds > 1 else [END]
        for stage in reversed(self.graph.stages):
            following = self.add_stage(stage, following)
        if self.graph.rounds > 1:
            self.add_loop(following)
        self.lead(START, following)
        return self.builder

    def lead(self, source, targets):
        for target in targets:
            self.builder.add_edge(source, target)

    def add_stage(self, stage, following):
        match stage:
            case Step(node, "edge"):
                self.lead(self.add_node(node), following)
                return [node.name]
            case Step(node, by):
                return [self.add_chooser(node, by, lambda state, unit: following, following)]
            case Fork(branches):
                for branch in branches:
                    names = [*map(self.add_node, branch)]
                    for source, target in pairwise(names):
                        self.lead(source, [target])
                if following != [END]:
                    self.lead([branch[-1].name for branch in branches], following)
                return [branch[0].name for branch in branches]
            case Spread(head, worker, width, by):
                self.lead(self.add_node(worker, sent=True), following)

                def sends(state, unit):
                    return [Send(worker.name, {"at": f"{unit}[{item}]"}) for item in range(width)]

                return [self.add_chooser(head, by, sends, [worker.name])]
            case Tools():
                return [self.add_tools(stage, following)]

    def add_counter(self):
        def count(state, unit, results):
            return {"log": results, self.round: state.get(self.round, 0) + 1}

        return self.add_node(Work("loop"), count)

    def add_loop(self, entries):
        async def again(state):
            return entries if state[self.round] % self.graph.rounds else END

        self.builder.add_conditional_edges("loop", self.function(again), self.declared([*entries, END]))

    def declared(self, routes):
        return tuple(routes) if self.graph.eager else None

    def add_chooser(self, work, by, choose, routes):
        """A node that leads to `choose(state, unit)`, by a `Command` or by a router."""
        if by == "command":
            return self.add_node(
                work,
                lambda state, unit, results: Command(update={"log": results}, goto=choose(state, unit)),
                routes=self.declared(routes),
            )
        # A retry runs a node again for its router's failure.
        may_fail = self.setting.may_fail and not work.retry

        async def route(state):
            unit = _unit(state, self.trail_to(work.name))
            if world := WORLD.get(None):  # an edit runs routers too
                await world.moment(unit, "router", on_loop=self.setting.on_loop, may_fail=may_fail)
            return choose(state, unit)

        self.builder.add_conditional_edges(self.add_node(work), self.function(route), self.declared(routes))
        return work.name

    def add_tools(self, stage, following):
        from simulator import chat

        # On the loop, LangChain takes several turns to hand a tool's result back.
        bodies = {call.name: Body(call, self.setting, fragile=self.setting.on_loop) for call in stage.calls}

        def units(state):
            return {name: f"{_unit(state, self.trail_to(stage.name))}/{name}@" for name in bodies}

        async def job(name, unit):
            return ",".join(await bodies[name].run(unit))

        def call(state, unit, results):
            return {"log": results, "messages": [chat.calling(units(state))]}

        async def collect(state):
            replies = {message.tool_call_id: message.content.split(",") for message in state["messages"]}
            for unit in units(state).values():
                WORLD.get().ledger.received(unit, replies.get(unit, []))
            return {"log": [result for results in replies.values() for result in results]}

        first, last = self.add_node(Work(f"{stage.name}call"), call), f"{stage.name}read"
        tools = chat.tool_node(self.function(job), self.setting.on_loop)
        policy = retry_policy(Work(stage.name, stage.calls, retry=stage.retry))
        self.builder.add_node(stage.name, tools, retry_policy=policy)
        self.builder.add_node(last, self.function(collect)).add_edge(first, stage.name).add_edge(
            stage.name, last
        )
        self.lead(last, following)
        return first

    def function(self, function):
        return as_function(function, self.setting.on_loop)

    def trail_to(self, name):
        return (*self.trail, (name, self.round))

    def add_node(self, work, give=lambda state, unit, results: {"log": results}, sent=False, routes=None):
        """`give` makes the node's return value of its results."""
        trail = ((work.name, self.round),) if sent else self.trail_to(work.name)
        sees_edits = self.sees_edits and not sent
        if work.subgraph:
            subgraph = self.setting.compile(work.subgraph, self.setting, trail, self.depth + 1, sees_edits)
            self.builder.add_node(work.name, subgraph, retry_policy=retry_policy(work))
            return work.name
        setting = replace(
            self.setting,
            on_loop=self.setting.on_loop and not work.plain,
            may_fail=self.setting.may_fail and not work.handler,
        )
        body = Body(work, setting)

        async def node(state):
            unit = _unit(state, trail)
            WORLD.get().ledger.saw(
                state.get("log", ()), sees_edits and {key: state.get(key) for key in EDITED}
            )
            results = await body.run(unit, state.get("amount"))
            if work.handler:
                raise Doomed(*results)
            return give(state, unit, results)

        self.builder.add_node(
            work.name,
            as_function(node, setting.on_loop),
            retry_policy=retry_policy(work),
            destinations=routes,
            error_handler=work.handler and self.handler(work.handler, trail, give),
        )
        return work.name

    def handler(self, work, trail, give):
        body = Body(work, self.setting, keyed=False)  # it stands in its node's place, and may have its key

        async def handle(state, error: NodeError):
            if not isinstance(error.error, Doomed):
                raise error.error
            unit, failed = _unit(state, trail), [*error.error.args]
            WORLD.get().ledger.received(unit, failed)
            return give(state, unit, failed + await body.run(f"{unit}/{work.name}@", state.get("amount")))

        return self.function(handle)
