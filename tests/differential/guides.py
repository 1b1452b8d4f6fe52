"""For small programs that are written once and run on both libraries."""

import asyncio
import inspect
import operator
from typing import Annotated, TypedDict

from differential.libraries import LANGGRAPH, ROTONDA
from differential.plain import plain

THREAD = {"configurable": {"thread_id": "t"}}


class Log(TypedDict, total=False):
    log: Annotated[list, operator.add]
    text: str


def same(program):
    """Makes a test of a generator that takes a library: what it yields must be equal for both."""

    def test():
        expected = observed(program, LANGGRAPH)
        assert expected
        for number, pair in enumerate(zip(observed(program, ROTONDA), expected, strict=True)):
            assert pair[0] == pair[1], f"yield number {number}"

    test.__name__ = program.__name__
    return test


def observed(program, library):
    async def collect():
        return [plain(item) async for item in program(library)]

    if inspect.isasyncgenfunction(program):
        return asyncio.run(collect())
    return [plain(item) for item in program(library)]


def outcome(function, *arguments, **options):
    try:
        return function(*arguments, **options)
    except Exception as error:
        return error


def says(word):
    return lambda state: {"log": [word]}


def asks(lib, question):
    return lambda state: {"log": [lib.interrupt(question)]}


def chain(lib, schema=Log, /, **nodes):
    builder = lib.StateGraph(schema).add_sequence([*nodes.items()])
    return builder.add_edge(lib.START, next(iter(nodes)))


def fan(lib, schema=Log, /, **nodes):
    builder = lib.StateGraph(schema)
    for name, node in nodes.items():
        builder.add_node(name, node).add_edge(lib.START, name)
    return builder


def saved(lib, builder, **options):
    return builder.compile(lib.InMemorySaver(), **options)


def history(graph, config=THREAD, **options):
    return list(graph.get_state_history(config, **options))
