import collections
import dataclasses
import random
import threading

import numpy as np
import pytest
from langchain_core.messages import AIMessage, ToolMessage
from support.stored_values import EXAMPLES, Box, Invoice, Profile

from rotonda._codec import MAX_BYTES, MAX_DEPTH, decode, encode, fingerprint, writer
from rotonda.checkpoint._delta import Tracker
from rotonda.errors import CorruptCheckpointError, SerializationError, StorageError

LOCK = threading.Lock()


def with_private_lock():
    profile = Profile()
    profile._visits = [LOCK]
    return profile


@pytest.mark.parametrize(
    ("value", "path"),
    [
        ({"a": [0, (LOCK,)]}, "value['a'][1][0]"),
        ([Invoice({"k": LOCK})], "value[0].net['k']"),
        (Box(item=LOCK), "value.item"),
        (with_private_lock(), "value._visits[0]"),
        ({(1, 2): [LOCK]}, "value[(1, 2)][0]"),
        (collections.defaultdict(list, a=[LOCK]), "value['a'][0]"),
        ([ToolMessage("r", tool_call_id="c", artifact=LOCK)], "value[0].artifact"),
        (AIMessage([{"image": LOCK}]), "value.content[0]['image']"),
    ],
)
def test_a_refusal_names_the_type_the_place_and_the_remedy(value, path):
    with pytest.raises(SerializationError, match=r"_thread\.lock.*dataclass") as caught:
        encode(value)
    assert f"(at {path})" in str(caught.value)


@dataclasses.dataclass
class Queue(collections.deque):
    name: str


class Recent(collections.OrderedDict):
    pass


@pytest.mark.parametrize(
    "value",
    [
        object(),
        len,
        int,
        iter([]),
        collections.defaultdict(lambda: 1),
        collections.defaultdict(type("list", (list,), {})),
        np.array([None]),
        Queue("q"),
        Recent(a=1),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_would_not_come_back_exactly_is_refused(value):
    with pytest.raises(SerializationError):
        encode(value)


def test_a_cycle_is_refused():
    invoice = Invoice([])
    invoice.net += [invoice, invoice]
    with pytest.raises(SerializationError, match=r"contains itself \(at value.net\[0\]\)"):
        encode(invoice)


def nested(wrap, times):
    value = 0
    for _ in range(times):
        value = wrap(value)
    return value


@pytest.mark.parametrize(
    ("wrap", "levels"), [(lambda v: [v], 1), (lambda v: {"k": v}, 1), (lambda v: (v,), 2), (Invoice, 3)]
)
def test_the_deepest_value_loads_and_a_deeper_one_is_refused(wrap, levels):
    deepest = nested(wrap, MAX_DEPTH // levels)
    value, tracker = Tracker.load([encode(deepest)])
    assert encode(value) == encode(deepest)
    assert tracker.update(deepest) is None
    with pytest.raises(SerializationError, match="levels deep"):
        encode(wrap(deepest))


@pytest.mark.parametrize("write", [encode, fingerprint])
@pytest.mark.parametrize(
    "make",
    [
        lambda: bytes(MAX_BYTES + 1),
        lambda: ["x" * 2**20] * 2**14,
        lambda: nested(lambda v: [v, v], 100),
    ],
    ids=["bytes", "one string many times", "doubling"],
)
def test_an_oversized_value_is_refused_without_being_written_out(write, make):
    with pytest.raises(SerializationError, match="256 MiB"):
        write(make())


def test_the_size_limit_counts_bytes_and_not_characters(monkeypatch):
    monkeypatch.setattr(writer, "MAX_BYTES", 1000)
    assert decode(encode(("e" * 900,))) == ("e" * 900,)
    with pytest.raises(SerializationError, match="a value of over"):
        encode(("é" * 900,))


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"\xc1",
        b"\x92\x01",
        b"\x01\x01",
        b"\xa1\xff",
        b"\xdd\xff\xff\xff\xff",
        b"\xd4\x7f\x90",
        b"\x91" * 10**5,
    ],
    ids=range(8),
)
def test_damaged_bytes_are_reported_as_such(data):
    with pytest.raises(CorruptCheckpointError):
        decode(data)


def test_mutated_bytes_raise_only_storage_errors():
    chance, refused = random.Random(0), 0
    for blob in map(encode, EXAMPLES.values()):
        for _ in range(50):
            mutated = bytearray(blob)
            mutated[chance.randrange(len(blob))] = chance.randrange(256)
            try:
                decode(bytes(mutated), lenient=True)
            except StorageError:
                refused += 1
    assert refused > 100
