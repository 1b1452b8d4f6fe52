"""What a thread's values come back as."""

import collections
import dataclasses
import datetime as dt
import enum
import ipaddress
import re
import subprocess
import sys
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple, TypedDict
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy
import pydantic
import pytest
from langchain_core import messages
from langchain_core.documents import Document
from support.paused_threads import CONFIG, Library

from rotonda.checkpoint import open_saver
from rotonda.errors import UnloadableValueError
from rotonda.importer import import_langgraph


class Colour(enum.Enum):
    RED = "red"
    PAIR = (1, 2)
    NONE = None


@dataclasses.dataclass
class Box:
    content: Any


class Point(NamedTuple):
    x: int


class Line(pydantic.BaseModel):
    price: Decimal


class Lines(pydantic.RootModel[dict[str, Line]]):
    pass


class Invoice(pydantic.BaseModel, extra="forbid", strict=True):
    lines: list[Line]
    period: tuple[dt.date, dt.date]
    number: int = pydantic.Field(alias="No")

    @pydantic.computed_field
    def count(self) -> int:
        return len(self.lines)


class State(TypedDict):
    value: Any


INVOICE = Invoice(lines=[Line(price=Decimal("1.50"))], period=(dt.date(2030, 1, 1),) * 2, No=7)
VALUES = [
    *(None, True, -1, 0.5, "é", b"\x00", {1: [2], (3, 4): 5}, {1}, frozenset({Colour.RED})),
    *(collections.deque([1]), Decimal("1.10"), UUID(int=5), Path("/a/b"), Path("a"), re.compile("a", re.I)),
    *(dt.datetime(2030, 1, 2, 3), dt.datetime(2030, 1, 2, tzinfo=dt.timezone.utc), dt.timedelta(1, 2, 3)),
    *(dt.time(1, 2, tzinfo=ZoneInfo("Europe/Rome")), ipaddress.ip_network("192.0.2.0/24")),
    *(*Colour, Box(Box(Point(1))), INVOICE, Lines({"a": Line(price=1)}), pydantic.SecretStr("s")),
    Document("text", metadata={"page": 1}),
    messages.HumanMessage([{"type": "text", "text": "hi"}], name="E-1042", mood=None),
    messages.AIMessage("", tool_calls=[{"name": "f", "args": {}, "id": "1"}], response_metadata={"n": 1}),
    messages.ToolMessage("no", tool_call_id="1", status="error", artifact=[0]),
    messages.AIMessageChunk("a"),
    messages.ChatMessage("a", role="critic"),
]


def keeper(package, saver):
    return Library(package, saver).build({"keep": lambda _: None}, state=State)


def carried(database, value):
    keeper("langgraph", database.theirs).invoke({"value": value}, CONFIG)
    assert import_langgraph(database.location, database.ours).complete
    return keeper("rotonda", database.ours).get_state(CONFIG).values["value"]


def test_values_keep_their_types(database):
    assert [(type(value), value) for value in carried(database, VALUES)] == [(type(v), v) for v in VALUES]


def test_arrays_keep_their_shape_in_either_order(sqlite_database):
    array = numpy.arange(6, dtype="float32").reshape(2, 3)
    rows, columns = carried(sqlite_database, [array, array.T])
    assert (rows.tolist(), columns.tolist(), rows.dtype) == (array.tolist(), array.T.tolist(), array.dtype)


@pytest.mark.filterwarnings("ignore:Pydantic serializer")
def test_a_model_that_no_longer_validates_is_taken_as_it_stands(sqlite_database):
    assert carried(sqlite_database, Box(Document.model_construct(page_content=5))).content.page_content == 5


def test_a_class_that_is_not_loaded_is_named_when_the_thread_is_used(sqlite_database):
    gone = dataclasses.make_dataclass("Gone", ["n"], namespace={"__module__": "billing"})
    gone.__qualname__ = "Renamed"
    with pytest.raises(UnloadableValueError, match=r"\.Gone, which this program has not loaded"):
        carried(sqlite_database, gone(1))


def test_the_import_needs_neither_langgraph_nor_any_class(database, tmp_path):
    values = [Colour.RED, Box(1), INVOICE, messages.AIMessage("hi")]
    keeper("langgraph", database.theirs).invoke({"value": values}, CONFIG)
    blocked = ["langgraph", "langchain", "langchain_core", "pydantic", "ormsgpack", Box.__module__]
    script = f"import sys; sys.modules.update(dict.fromkeys({blocked})); from rotonda.cli import main; main()"

    subprocess.run(
        [sys.executable, "-c", script, "import", database.location, "--db", tmp_path / "new.db"], check=True
    )

    with open_saver(tmp_path / "new.db") as saver:
        assert keeper("rotonda", saver).get_state(CONFIG).values == {"value": values}
