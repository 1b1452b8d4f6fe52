"""Classes and sample values for the tests of the codec, and an exact comparison that does not use it."""

import collections
import dataclasses
import datetime as dt
import decimal
import enum
import fractions
import ipaddress
import pathlib
import re
import types
import uuid
import zoneinfo
from typing import Any, Generic, NamedTuple, TypeVar

import attrs
import msgspec
import numpy as np
import pydantic
from hypothesis import strategies as st
from langchain_core import messages as lc
from langchain_core.documents import Document

from rotonda.types import Command, Interrupt, Overwrite, Send

T = TypeVar("T")


class Level(enum.Enum):
    LOW = 1
    PAIR = (1, 2)


class Role(str, enum.Enum):
    USER = "user"


class Access(enum.IntFlag):
    READ = 1
    WRITE = 2


class Point(NamedTuple):
    x: Any
    y: Any = 0


@dataclasses.dataclass
class Invoice:
    net: Any
    gross: Any = dataclasses.field(init=False, default=0)


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    item: Any


@dataclasses.dataclass
class Doubling:
    amount: int

    def __post_init__(self):
        self.amount *= 2
        self.note = "doubled"


class Row(msgspec.Struct, frozen=True, kw_only=True):
    cells: Any
    tags: list = []


@attrs.define
class Account:
    _owner: str
    entries: list = attrs.Factory(list)


class Box(pydantic.BaseModel, Generic[T]):
    item: T


class Profile(pydantic.BaseModel, extra="allow"):
    name: Any = pydantic.Field("", alias="fullName")
    age: int = 0
    _visits: list = pydantic.PrivateAttr(default_factory=list)


class Tags(list):
    pass


class Slug(str):
    pass


class SignedMessage(lc.AIMessage):
    signature: str = ""


def visited():
    profile = Profile(fullName="E-1042", team="ops")
    profile._visits.append((1, 2))
    return profile


ROME = zoneinfo.ZoneInfo("Europe/Rome")
CALL = {"name": "pay", "args": {"amount": 1.0, "to": ("a", True)}, "id": "c1"}
USAGE = {"input_tokens": 1, "output_tokens": 2, "total_tokens": 3}

EXAMPLES = {
    "scalars": [None, True, 0, -1, 1.0, -0.0, float("nan"), float("inf"), "", "é\x00", b"\xc1"],
    "big ints": [
        2**64 - 1,
        2**64,
        -(2**63),
        -(2**63) - 1,
        10**400,
        {2**70: 1},
        list(range(2**64 - 40, 2**64 + 1)),
    ],
    "surrogates": ["half \ud83d", "\ud83d\ude00", {"\udc80": ("\udc80",)}],
    "keys": [{1: "a", None: "b", 2.5: "c", b"k": "d"}, {(1, 2): 1, Level.LOW: 2, frozenset({1}): 3}],
    "builtins": [(), (1, [2]), {(1, 2)}, frozenset({1}), bytearray(b"a"), 1 - 2j, range(1, 9, 2)],
    "collections": [
        collections.OrderedDict(b=1, a=(2,)),
        collections.Counter("aab"),
        collections.defaultdict(list, a=[1]),
        collections.defaultdict(None),
        collections.deque([1, 2], maxlen=2),
        types.SimpleNamespace(a=1),
    ],
    "times": [
        dt.datetime(1, 1, 1),
        dt.datetime(2026, 10, 25, 2, 30, 0, 5, ROME, fold=1),
        dt.datetime(2026, 1, 1, tzinfo=dt.timezone.utc),
        dt.time(1, 2, tzinfo=dt.timezone(dt.timedelta(hours=-3), "BRT")),
        dt.date(2026, 1, 1),
        dt.timedelta(-1, 2, 3),
        ROME,
    ],
    "numbers": [decimal.Decimal("1.50"), decimal.Decimal("-NaN"), fractions.Fraction(1, 3)],
    "names": [
        uuid.UUID(int=7),
        pathlib.Path("a/b"),
        pathlib.PurePosixPath("a"),
        pathlib.PureWindowsPath("C:/a"),
    ],
    "addresses": [
        make(text)
        for make in (ipaddress.ip_address, ipaddress.ip_network, ipaddress.ip_interface)
        for text in ("192.0.2.1", "2001:db8::1")
    ],
    "patterns": [re.compile("a+", re.I), re.compile(b"b")],
    "enums": [Level.LOW, (Level.PAIR, "x"), Role.USER, Access.READ | Access.WRITE, Access(0)],
    "records": [Point(1, (2,)), Invoice(1), Frozen({1}), Doubling(2), Row(cells=(1,)), Account("E-1", [1])],
    "models": [Box[int](item=3), Box(item=Point(1)), Box[list[int]](item=[1]), Profile(), visited()],
    "pydantic types": [
        pydantic.RootModel[list[int]]([1]),
        pydantic.SecretStr("s"),
        pydantic.SecretBytes(b"s"),
        pydantic.HttpUrl("https://example.com/a?b"),
        pydantic.PostgresDsn("postgresql://a:1,b:2/db"),
        pydantic.NameEmail("Desk", "desk@example.com"),
        pydantic.ByteSize(5),
    ],
    "subclasses": [Tags([1]), Slug("a")],
    "messages": [
        lc.HumanMessage("hi"),
        lc.HumanMessage([{"type": "text", "text": "hi"}], name="desk", id="1"),
        lc.AIMessage("", tool_calls=[CALL], usage_metadata=USAGE, response_metadata={"model": "m"}),
        lc.AIMessage("extra", mood="calm"),
        lc.SystemMessage("s"),
        lc.ToolMessage("r", tool_call_id="c1", status="error", artifact=np.arange(2)),
        lc.ChatMessage("c", role="critic"),
        lc.FunctionMessage("f", name="f"),
        lc.RemoveMessage(id="1"),
        lc.AIMessageChunk("a", tool_call_chunks=[{"name": "pay", "args": '{"a', "id": "1", "index": 0}]),
        lc.ToolMessageChunk("a", tool_call_id="1"),
        SignedMessage("a", signature="s"),
        Document("text", metadata={"page": 1}, id="d"),
    ],
    "control": [
        Command(update={"a": (1,)}, goto=[Send("n", {"b": 1}, timeout=3)], graph=Command.PARENT),
        Overwrite([1]),
        Interrupt("why?", "id", response_schema={"type": "string"}),
    ],
    "numpy": [
        np.arange(6, dtype=">i2").reshape(2, 3).T,
        np.zeros((0, 2)),
        np.ones(2, dtype=[("count", "i4"), ("at", "f8", (2,))]),
        np.array(1.5),
        np.array(["a", "bc"]),
        np.array(["2026-01-01"], dtype="datetime64[D]"),
        *(np.float64(1), np.float32(1), np.int8(1), np.bool_(True), np.str_("a"), np.str_("")),
    ],
}


def anatomy(value):
    """Plain data that is equal for two values only if their types and contents are."""
    cls = type(value)
    if isinstance(value, set | frozenset):
        return cls, sorted(repr(anatomy(item)) for item in value)
    if isinstance(value, dict):
        return (
            cls,
            getattr(value, "default_factory", None),
            [(anatomy(k), anatomy(v)) for k, v in value.items()],
        )
    if isinstance(value, list | tuple | collections.deque):
        return cls, getattr(value, "maxlen", None), [anatomy(item) for item in value]
    if isinstance(value, pydantic.BaseModel):
        hidden = [value.model_extra, value.__pydantic_private__, value.model_fields_set]
        return cls, anatomy(dict(sorted(vars(value).items()))), anatomy(hidden)
    if dataclasses.is_dataclass(value):
        names = {field.name for field in dataclasses.fields(value)}.union(getattr(value, "__dict__", ()))
        return cls, [(name, anatomy(getattr(value, name))) for name in sorted(names)]
    if isinstance(value, pydantic.SecretStr | pydantic.SecretBytes):
        return cls, value.get_secret_value()
    return cls, repr(value)


texts = st.text(st.characters(), max_size=6)
leaves = (
    st.sampled_from([None, True, False, 0, 1, 1.0, 0.0, -0.0, "", "user", Role.USER, Level.LOW])
    | st.integers()
    | st.floats()
    | texts
    | st.binary(max_size=4)
    | st.datetimes(timezones=st.sampled_from([None, ROME, dt.timezone.utc]))
    | st.decimals(allow_nan=False)
    | st.uuids()
)
keys = st.recursive(leaves, lambda inner: st.tuples(inner, inner) | st.builds(Frozen, inner), max_leaves=2)
values = st.recursive(
    leaves,
    lambda inner: st.one_of(
        st.lists(inner, max_size=4),
        st.lists(inner, max_size=3).map(tuple),
        st.lists(inner, max_size=3).map(collections.deque),
        st.dictionaries(texts, inner, max_size=4),
        st.dictionaries(keys, inner, max_size=3),
        st.sets(keys, max_size=3),
        st.builds(Invoice, inner),
        st.builds(Point, inner, inner),
        st.builds(Box, item=inner),
        st.builds(lambda item: lc.ToolMessage("r", tool_call_id="c", artifact=item), inner),
    ),
    max_leaves=12,
)
