"""A value in the state that gains a small item at each step, on SQLite.

Each step hands the node the whole value, so ten times the steps is a hundred times the job.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypedDict

from harness import Library, Row, Setup, Size, expect, thread, workload

STEPS = Size(2000, "steps", power=2, grow_from=200)


class Listed(TypedDict):
    found: Annotated[list[Any], operator.add]


class Gathered(TypedDict):
    found: Annotated[set[str], operator.or_]


@dataclass
class Folder:
    links: list[str]

    def __len__(self) -> int:
        return len(self.links)


class Filed(TypedDict):
    found: Folder


def link(number: int) -> str:
    return f"https://example.test/{number}"


def growing(lib: Library, schema: Any, empty: Any, update: Callable[[Any], Any]) -> Setup:
    builder = lib.graph.StateGraph(schema).add_node("find", lambda state: {"found": update(state["found"])})
    builder.add_conditional_edges(
        "find", lambda state: "find" if len(state["found"]) < lib.size else "__end__"
    )
    with lib.sqlite() as saver:
        graph = builder.set_entry_point("find").compile(saver)
        yield lambda number: expect(
            len(graph.invoke({"found": empty}, thread(number), durability="sync")["found"]), lib.size
        )
    return [lib.disk_bytes()]


def rows(what: str, target: float | None = None) -> tuple[Row, Row]:
    return Row(f"{{size}} steps that add to {what}", "ms", target), Row(f"{what} on disk", "MB")


def items(make: Callable[..., Any]) -> Callable[[Any], list[Any]]:
    return lambda found: [make(id=len(found), url=link(len(found)), seen=False)]


@workload(*rows("a list of small dicts", 4), size=STEPS)
def growing_dicts(lib: Library) -> Setup:
    return (yield from growing(lib, Listed, [], items(dict)))


@workload(*rows("a list of small pydantic models", 4), size=STEPS)
def growing_models(lib: Library) -> Setup:
    from pydantic import BaseModel

    class Page(BaseModel):
        id: int
        url: str
        seen: bool

    return (yield from growing(lib, Listed, [], items(Page)))


@workload(*rows("a set of strings"), size=STEPS)
def growing_set(lib: Library) -> Setup:
    return (yield from growing(lib, Gathered, set(), lambda found: {link(len(found))}))


@workload(*rows("a list inside a dataclass"), size=STEPS)
def growing_field(lib: Library) -> Setup:
    return (yield from growing(lib, Filed, Folder([]), lambda old: Folder([*old.links, link(len(old))])))
