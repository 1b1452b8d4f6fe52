"""The workloads in pydantic-graph, whose steps are always async. Its instrumentation is off."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from harness import Library, Setup, expect
from pydantic_graph import BaseNode, End, GraphBuilder, GraphRunContext, StepContext, reduce_list_append
from workloads.engine import awaiting, prints_cba

SMALL_PROGRAM = """
from pydantic_graph import GraphBuilder

g = GraphBuilder(input_type=str, output_type=str, auto_instrument=False)

@g.step
async def shout(ctx):
    return ctx.inputs.upper()

@g.step
async def flip(ctx):
    return ctx.inputs[::-1]

g.add(g.edge_from(g.start_node).to(shout), g.edge_from(shout).to(flip), g.edge_from(flip).to(g.end_node))
print(g.build().run_sync(inputs="abc"))
"""


@dataclass
class Step(BaseNode[None, int, int]):
    count: int

    async def run(self, ctx: GraphRunContext[None, int]) -> "Step | End[int]":
        count = self.count + 1
        return Step(count) if count < ctx.deps else End(count)


async def add(ctx: StepContext[None, None, int]) -> int:
    return ctx.inputs + 1


def builder(**types: Any) -> Any:
    return GraphBuilder(
        name="benchmark", auto_instrument=False, **{"input_type": int, "output_type": int, **types}
    )


def chain(*functions: Any) -> Any:
    g = builder()
    steps = [g.step(function, node_id=f"node{index}") for index, function in enumerate(functions)]
    g.add(
        *(g.edge_from(source).to(target) for source, target in pairwise([g.start_node, *steps, g.end_node]))
    )
    return g.build()


def start_up(lib: Library) -> Setup:
    yield prints_cba(lib, SMALL_PROGRAM)


def async_step(lib: Library) -> Setup:
    g = builder(input_type=Step, deps_type=int)
    g.add(g.node(Step), g.edge_from(g.start_node).to(Step))
    graph = g.build()

    async def run(_: int) -> None:
        expect(await graph.run(inputs=Step(0), deps=lib.size), lib.size)

    yield from awaiting(run)


sync_step = async_step


def one_node(lib: Library) -> Setup:
    graph = chain(add)

    async def run(_: int) -> None:
        for count in range(lib.size):
            expect(await graph.run(inputs=count), count + 1)

    yield from awaiting(run)


def long_chain(lib: Library) -> Setup:
    async def run(_: int) -> None:
        expect(await chain(*[add] * lib.size).run(inputs=0), lib.size)

    yield from awaiting(run)


def fan_out(lib: Library) -> Setup:
    g = builder(input_type=list[int], output_type=list[int])

    @g.step
    async def double(ctx: StepContext[None, None, int]) -> int:
        return 2 * ctx.inputs

    gather = g.join(reduce_list_append, initial_factory=list)
    g.add(
        g.edge_from(g.start_node).map().to(double),
        g.edge_from(double).to(gather),
        g.edge_from(gather).to(g.end_node),
    )
    graph = g.build()

    async def run(_: int) -> None:
        expect(sorted(await graph.run(inputs=list(range(lib.size)))), list(range(0, 2 * lib.size, 2)))

    yield from awaiting(run)


def nesting(lib: Library) -> Setup:
    def around(inner: Any) -> Any:
        async def descend(ctx: StepContext[None, None, int]) -> int:
            return await inner.run(inputs=ctx.inputs)

        return chain(add, descend)

    graph = chain(add)
    for _ in range(lib.size):
        graph = around(graph)

    async def run(_: int) -> None:
        expect(await graph.run(inputs=0), lib.size + 1)

    yield from awaiting(run)
