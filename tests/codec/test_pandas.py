import datetime as dt
import decimal
import sys
from typing import Any, TypedDict

import dateutil.tz
import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from langchain_core.messages import ToolMessage
from support.stored_values import ROME, Level

from rotonda._codec import Unloaded, decode, encode, fingerprint
from rotonda.checkpoint._delta import Tracker
from rotonda.checkpoint.memory import InMemorySaver
from rotonda.errors import CorruptCheckpointError, SerializationError, UnloadableValueError
from rotonda.graph import StateGraph

TIMES = pd.to_datetime(["2026-10-25 00:30", "2026-10-25 01:30", None])  # both are 2:30 in Rome
COLUMNS = {
    "int8": np.array([1, 2, -3], "i1"),
    "uint64": np.array([0, 1, 2**64 - 1], "u8"),
    "float": [-0.0, np.nan, np.inf],
    "float32": np.array([0.1, 2, 3], "f4"),
    "bool": [True, False, True],
    "complex": [1j, 2, 3],
    "default text": ["é", "", None],
    "text": pd.array(["a", None, "\x00"], "string[pyarrow]"),
    "Python's text": pd.array(["a", None, "\ud83d"], "string[python]"),
    "kinds of nothing": pd.Series([None, np.nan, pd.NA], dtype=object),
    "numbers that look alike": pd.Series([1, True, 1.0], dtype=object),
    "text as objects": pd.Series(["a", "b", "c"], dtype=object),
    "times as objects": pd.Series(list(TIMES), dtype=object),
    "lists": [[1], [2], [3]],
    "objects": [{"a": (1,)}, decimal.Decimal("1.50"), Level.LOW],
    "nullable int": pd.array([2**63 - 1, None, 0], "Int64"),
    "nullable float": pd.arrays.FloatingArray(np.array([np.nan, 0, 1]), np.array([False, True, False])),
    "nullable bool": pd.array([True, None, False], "boolean"),
    "seconds": TIMES.as_unit("s"),
    "nanoseconds": TIMES.as_unit("ns") + pd.Timedelta(1, "ns"),
    "in a zone": TIMES.tz_localize("UTC").tz_convert(ROME),
    "in a named zone": TIMES.tz_localize("UTC").tz_convert("Asia/Tokyo"),
    "at an offset": TIMES.tz_localize(dt.timezone(dt.timedelta(hours=-3))),
    "spans": TIMES - TIMES[0],
    "periods": TIMES.to_period("M"),
    "categories": pd.Categorical(["b", None, "a"], ["b", "unused", "a"], ordered=True),
    "bins": pd.cut([1, 5, 9], 2),
    "intervals": pd.interval_range(0, 3, closed="left"),
    "arrow": pd.array([[1], None, []], pd.ArrowDtype(pa.list_(pa.int16()))),
}
FRAME = pd.DataFrame(COLUMNS)
INDEXES = [
    pd.RangeIndex(9, 0, -3, name="n"),
    pd.Index([0, 1, 2], name=("a", 1)),
    pd.Index([(1, 2), (3, 4), (3, 4)], tupleize_cols=False),
    pd.date_range("2026-01-01", periods=3, freq="ME", tz=ROME, name="month"),
    pd.timedelta_range(0, periods=3, freq="90min"),
    pd.MultiIndex.from_product([["a", "b"], [1, None]], names=["x", None])[1:],
    *(pd.Index(FRAME[name]) for name in ("in a zone", "periods", "categories", "intervals", "nullable int")),
]


def again(value):
    return decode(encode(value))


def assert_same(loaded, frame):
    pd.testing.assert_frame_equal(
        loaded, frame, check_exact=True, check_index_type=True, check_column_type=True
    )
    for (_, one), (_, other) in zip(loaded.items(), frame.items(), strict=True):
        assert [(type(cell), repr(cell)) for cell in one] == [(type(cell), repr(cell)) for cell in other]


@pytest.mark.parametrize("rows", [slice(None), slice(0), slice(None, None, -2)], ids=["all", "none", "some"])
def test_a_frame_comes_back_exactly(rows):
    assert_same(again(FRAME[rows]), FRAME[rows])


@pytest.mark.parametrize("name", COLUMNS)
def test_a_series_comes_back_exactly_and_can_be_changed(name):
    loaded = again(FRAME[name])
    assert_same(loaded.to_frame(), FRAME[[name]].set_axis(pd.Index([name]), axis=1))
    loaded.array[:1] = loaded.array[2:]


@pytest.mark.parametrize("index", INDEXES, ids=lambda index: type(index).__name__)
def test_an_index_comes_back_exactly_on_either_axis(index):
    frame = pd.DataFrame(np.eye(3), index, index)
    assert_same(again(frame), frame)
    assert repr(again(index)) == repr(index)


def test_a_frame_keeps_its_rows_without_columns_and_its_attributes():
    frame = pd.DataFrame(index=["a", "b"]).set_flags(allows_duplicate_labels=False)
    frame.attrs["source"] = ("survey", 1)
    assert_same(again(frame), frame)
    assert again(frame).attrs == frame.attrs


def test_scalars_come_back_exactly():
    names = ("seconds", "nanoseconds", "in a zone", "in a named zone", "spans", "periods", "intervals")
    for scalar in [
        pd.NA,
        pd.Timestamp(dt.datetime(2026, 1, 1), fold=1),
        *(cell for name in names for cell in FRAME[name]),
    ]:
        one, other = (
            (type(each), repr(each), getattr(each, "unit", None), getattr(each, "fold", None))
            for each in (again(scalar), scalar)
        )
        assert one == other


def test_any_arrow_reader_opens_the_columns():
    stream, *_ = msgspec.msgpack.decode(msgspec.msgpack.decode(encode(FRAME[["int8", "text"]])).data)
    assert pa.ipc.open_stream(stream).read_all().to_pydict() == {"0": [1, 2, -3], "1": ["a", None, "\x00"]}


def test_equal_frames_have_one_fingerprint():
    assert fingerprint(FRAME) == fingerprint(again(FRAME)) != fingerprint(FRAME[::-1])


class Subclass(pd.DataFrame):
    pass


class Spy(pa.ExtensionType):
    calls = 0

    def __init__(self):
        super().__init__(pa.int64(), "tests.spy")

    def __arrow_ext_serialize__(self):
        return b""

    @classmethod
    def __arrow_ext_deserialize__(cls, storage, data):
        cls.calls += 1
        return cls()


SPIED = pa.ExtensionArray.from_storage(Spy(), pa.array([1]))
HOLIDAYS = pd.offsets.CustomBusinessDay(holidays=["2026-01-06"])


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (pd.DataFrame({"rain": pd.arrays.SparseArray([0, 1])}), "column 'rain' of dtype Sparse"),
        (pd.DataFrame({"client": [object()]}), "a value of type object"),
        (pd.Series(pd.arrays.ArrowExtensionArray(SPIED)), "Arrow extension type"),
        (pd.date_range("2026-01-01", periods=2, freq=HOLIDAYS), "Set its .freq to None"),
        (pd.Timestamp(0, tz=dateutil.tz.tzoffset("X", 60)), "tz_convert"),
        (Subclass(), "Subclass"),
    ],
    ids=range(6),
)
def test_what_would_not_come_back_exactly_is_refused(value, message):
    with pytest.raises(SerializationError, match=message) as refused:
        encode({"table": value})
    assert "(at value['table'])" in str(refused.value)


def test_a_stream_that_names_an_extension_type_is_not_acted_on():
    sink, table = pa.BufferOutputStream(), pa.table({"0": SPIED})
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    parts = [sink.getvalue().to_pybytes(), [["arrow"]], None, None]
    pa.register_extension_type(Spy())
    try:
        with pytest.raises(CorruptCheckpointError, match="extension type"):
            decode(msgspec.msgpack.encode(msgspec.msgpack.Ext(82, msgspec.msgpack.encode(parts))))
    finally:
        pa.unregister_extension_type("tests.spy")
    assert Spy.calls == 0


def test_without_arrow_the_error_names_the_extra_and_a_viewer_gets_a_label(monkeypatch):
    stored = encode(FRAME)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(SerializationError, match="'pandas' extra"):
        encode(FRAME)
    with pytest.raises(UnloadableValueError, match="'pandas' extra"):
        decode(stored)
    shown = decode(stored, lenient=True)
    assert (type(shown), shown.name, encode(shown)) == (Unloaded, "pandas.DataFrame", stored)


@pytest.mark.parametrize(
    "hold",
    [
        lambda frame: frame,
        lambda frame: [{"frame": frame, "missing": pd.NA}, *range(30)],
        lambda frame: [
            ToolMessage("", tool_call_id="c", id="m", artifact=each) for each in (frame, pd.NA) * 3
        ],
    ],
    ids=["alone", "in a long list", "in a message"],
)
def test_a_change_in_place_is_noticed_and_no_change_stores_nothing(hold):
    frame, tracker = FRAME[["float", "text", "objects"]].copy(), Tracker()
    frame["lists"] = [[1], [2], [3]]
    value = hold(frame)
    tracker.update(value)
    for change in (
        lambda: frame.iat.__setitem__((0, 0), 0.0),
        lambda: frame.iat.__setitem__((0, 1), "b"),
        lambda: frame["lists"][0].append(2),
        lambda: setattr(frame, "columns", frame.columns.str.upper()),
        lambda: setattr(frame.index, "name", "row"),
        lambda: frame.attrs.update(checked=True),
    ):
        assert tracker.update(value) is None
        change()
        assert tracker.update(value) is not None


def test_a_node_that_changes_a_frame_in_place_does_not_change_history():
    class State(TypedDict):
        table: Any

    def clean(state):
        state["table"]["float"] = 1.0
        return state

    graph = StateGraph(State).add_node(clean).set_entry_point("clean").compile(InMemorySaver())
    config = {"configurable": {"thread_id": "t"}}
    graph.invoke({"table": FRAME[["float", "in a zone"]].copy()}, config)
    after, before, _ = graph.get_state_history(config)
    assert_same(before.values["table"], FRAME[["float", "in a zone"]])
    assert_same(after.values["table"], FRAME[["float", "in a zone"]].assign(float=1.0))
