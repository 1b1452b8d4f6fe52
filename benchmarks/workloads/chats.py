"""A long conversation of 1 kB messages. The job is all its turns.

Each turn hands the node the whole conversation, so ten times the turns is a hundred times the job.
"""

import operator
from random import Random
from typing import Annotated, Any, TypedDict

from harness import Job, Library, Row, Setup, Size, expect, postgres, table_bytes, thread, workload
from workloads.savers import DURABLE_PEERS, postgres_saver

TURNS = Size(250, "turns", power=2, grow_from=100)


class PlainChat(TypedDict):
    messages: Annotated[list[dict[str, str]], operator.add]


def script(number: int, turns: int) -> list[str]:
    """Each message of each chat is different text, so none can be stored by reference."""
    random = Random(number)
    return [random.randbytes(500).hex() for _ in range(2 * turns)]


def plain(role: str, text: str) -> dict[str, str]:
    return {"role": role, "content": text}


def chat(lib: Library, saver: Any, schema: Any, message: Any, *, nested: bool = False) -> Job:
    texts: list[str] = []
    builder = lib.graph.StateGraph(schema)
    builder.add_node(
        "reply", lambda state: {"messages": [message("assistant", texts[len(state["messages"])])]}
    )
    if nested:
        agent = builder.set_entry_point("reply").compile()
        builder = lib.graph.StateGraph(schema).add_node("reply", agent)
    graph = builder.set_entry_point("reply").compile(saver)

    def run(number: int) -> None:
        texts[:] = script(number, lib.size)
        for question in texts[::2]:
            state = graph.invoke({"messages": [message("user", question)]}, thread(number), durability="sync")
        expect([dict(each)["content"] for each in state["messages"]], texts)

    return run


def langchain_chat(lib: Library, saver: Any, *, nested: bool = False) -> Job:
    from langchain_core.messages import AIMessage, HumanMessage

    kinds = {"user": HumanMessage, "assistant": AIMessage}
    return chat(lib, saver, lib.graph.MessagesState, lambda role, text: kinds[role](text), nested=nested)


@workload(
    Row("a turn of a {size}-turn chat of plain dicts, SQLite", "ms", per_item=True),
    Row("that chat of dicts on disk", "MB"),
    size=TURNS,
    beside=DURABLE_PEERS,
)
def plain_chat(lib: Library) -> Setup:
    with lib.sqlite() as saver:
        yield chat(lib, saver, PlainChat, plain)
    return [lib.disk_bytes()]


@workload(
    Row("a turn of a {size}-turn chat of LangChain messages, SQLite", "ms", 12, per_item=True),
    Row("that chat of messages on disk", "MB", 200),
    size=TURNS,
)
def sqlite_chat(lib: Library) -> Setup:
    with lib.sqlite() as saver:
        yield langchain_chat(lib, saver)
    return [lib.disk_bytes()]


@workload(
    Row("a turn of a {size}-turn chat whose agent is a subgraph, SQLite", "ms", per_item=True),
    Row("that chat with a subgraph on disk", "MB", 200),
    size=TURNS,
)
def subgraph_chat(lib: Library) -> Setup:
    with lib.sqlite() as saver:
        yield langchain_chat(lib, saver, nested=True)
    return [lib.disk_bytes()]


@workload(
    Row("a turn of a {size}-turn chat of LangChain messages, PostgreSQL", "ms", 8, per_item=True),
    Row("that chat in PostgreSQL's tables", "MB", 50),
    size=TURNS,
)
def postgres_chat(lib: Library) -> Setup:
    with postgres() as url, postgres_saver(lib, url) as saver:
        yield langchain_chat(lib, saver)
        return [table_bytes(url)]
