import collections
import copy
import dataclasses
import datetime as dt
import gc
import random

import msgspec
import numpy as np
import pydantic
import pytest
from langchain_core.messages import AIMessage, HumanMessage
from support.stored_values import (
    CALL,
    EXAMPLES,
    Box,
    Frozen,
    Invoice,
    Level,
    Point,
    Profile,
    Role,
    Row,
    Tags,
    anatomy,
)

from rotonda._codec import encode
from rotonda.checkpoint._delta import Tracker, changes, rebuild, shadow, watch
from rotonda.checkpoint._delta.changes import SPLICE
from rotonda.checkpoint.serde import register_former_name
from rotonda.errors import CorruptCheckpointError, SerializationError


class History:
    def __init__(self, value):
        self.tracker, self.chain, self.written = Tracker(), [], 0
        self.store(value)

    def store(self, value):
        """The number of bytes that it took."""
        if not (result := self.tracker.update(value)):
            return 0
        is_whole, piece = result
        self.chain = [piece] if is_whole else [*self.chain, piece]
        self.written += len(piece)
        return len(piece)

    def reload(self):
        value, self.tracker = Tracker.load(self.chain)
        return value


def chat(length):
    return [(HumanMessage, AIMessage)[n % 2](f"{n:1000}", id=str(n)) for n in range(length)]


def random_member(chance):
    text = str(chance.random())
    return chance.choice([text, text, text, 1, True, 1.0, (1, text), (True,), Level.LOW, Frozen(text)])


def random_value(chance, depth=0):
    def several():
        return [random_value(chance, depth + 1) for _ in range(chance.randrange(6))]

    simple = [0, 1, True, 1.0, 0.0, -0.0, float("nan"), None, "user", Role.USER, "é" * 80, "\ud83d", 2**70]
    makers = [
        lambda: chance.choice(simple),
        lambda: str(chance.random()) * 6,
        several,
        lambda: tuple(several()),
        lambda: {chance.choice([*"abcdef", 1, True, (1,), (True,), Level.LOW]): item for item in several()},
        lambda: Invoice(several()),
        lambda: Box(item=several()),
        lambda: collections.deque(several()),
        lambda: {random_member(chance) for _ in range(chance.randrange(12))},
        lambda: AIMessage("hi", id=chance.choice("ab"), additional_kwargs=dict(enumerate(several()))),
        lambda: [HumanMessage(chance.choice("ab")) for _ in range(6)],
    ]
    return chance.choice(makers if depth < 3 else makers[:2])()


def edit(value, chance):
    """Changes something at a random depth, in place where it can, and returns the result."""
    new = random_value(chance, 2)
    if isinstance(value, list):
        at = chance.randrange(len(value) + 1)
        if at < len(value) and chance.random() < 0.5:
            value[at] = edit(value[at], chance)
        else:
            value[at : at + chance.randrange(3)] = [new][: chance.randrange(3)]
            del value[: chance.random() < 0.1]
    elif isinstance(value, dict):
        key, roll = chance.choice([*value, "x", "y"]), chance.random()
        if key not in value:
            value[key] = new
        elif roll < 0.8:
            value[key] = edit(value[key], chance)
        elif roll < 0.9:
            value[key] = value.pop(key)
        else:
            del value[key]
    elif isinstance(value, Invoice):
        value.net = edit(value.net, chance)
    elif isinstance(value, Box):
        value.item = edit(value.item, chance)
    elif isinstance(value, collections.deque):
        value.append(new)
    elif isinstance(value, set):
        value ^= {random_member(chance), *chance.sample(sorted(value, key=repr), k=len(value) // 9)}
    elif isinstance(value, AIMessage | HumanMessage):
        field = chance.choice(["content", "name", "additional_kwargs", "response_metadata"])
        setattr(value, field, edit(getattr(value, field), chance))
    elif isinstance(value, tuple) and value:
        at = chance.randrange(len(value))
        return (*value[:at], edit(value[at], chance), *value[at + 1 :])
    else:
        return value + "more" if type(value) is str and len(value) > 9 else new
    return value


@pytest.mark.parametrize("seed", range(30))
def test_any_sequence_of_edits_rebuilds_exactly_at_every_point(seed, monkeypatch):
    monkeypatch.setattr(changes, "LONG", 3)
    monkeypatch.setattr(watch, "_BLOCK", 3)
    monkeypatch.setattr(watch, "_FEW", 1)
    chance = random.Random(seed)
    items = [random_value(chance, 1) for _ in range(8)]
    value = items if seed % 2 else {"items": items, "text": "t" * 99, "inner": {"log": chat(2)}}
    history = History(value)
    for _ in range(40):
        before = anatomy(value)
        for _ in range(chance.randrange(4)):
            value = edit(value, chance)
        assert bool(history.store(value)) == (anatomy(value) != before)
        assert anatomy(rebuild(history.chain)) == anatomy(value)
        assert sum(map(len, history.chain)) <= 2.5 * len(encode(value))
        if chance.random() < 0.2:
            value = history.reload()


@pytest.mark.parametrize("examples", EXAMPLES.values(), ids=EXAMPLES)
def test_an_equal_value_stores_nothing(examples):
    history = History(examples)
    assert history.store(rebuild(history.chain)) == 0
    history.reload()
    assert history.store(examples) == 0


@pytest.mark.parametrize(
    ("old", "new"),
    [(1, True), (1, 1.0), (0.0, -0.0), ([], ()), ("user", Role.USER), ({"a": 1, "b": 2}, {"b": 2, "a": 1}),
     ({1: 0}, {True: 0}), ({}, collections.OrderedDict()), ({1}, {True}), ("a", np.array(["a", "b"]))],
    ids=repr,
)  # fmt: skip
def test_a_change_that_equality_misses_is_stored(old, new):
    def in_message(item):
        return [*chat(5), AIMessage("", id="last", response_metadata={"k": item})]

    for wrap in (lambda item: item, lambda item: [item], lambda item: {"k": item}, in_message):
        history = History(wrap(old))
        history.store(wrap(new))
        assert anatomy(rebuild(history.chain)) == anatomy(wrap(new))


def test_a_longer_text_that_starts_otherwise_is_not_taken_for_an_append():
    history = History("a" * 500)
    history.store("b" + "a" * 500)
    assert rebuild(history.chain) == "b" + "a" * 500


@pytest.mark.parametrize("key", [float("nan"), (1, float("nan"))], ids=repr)
def test_an_entry_whose_key_equals_nothing_can_be_changed_and_removed(key):
    history = History({"text": "t" * 500, key: 1})
    for value in ({"text": "t" * 500, key: 2}, {"text": "t" * 500}):
        history.store(value)
        assert anatomy(rebuild(history.chain)) == anatomy(value)


@pytest.mark.parametrize("reloaded", [False, True])
@pytest.mark.parametrize(
    "change",
    [
        lambda message: setattr(message, "content", "new"),
        lambda message: setattr(message, "name", None),
        lambda message: setattr(message, "mood", "calm"),
        lambda message: message.tool_calls.append(copy.deepcopy(CALL)),
        lambda message: message.additional_kwargs.update(k=1),
    ],
)
def test_a_message_changed_in_place_is_stored(change, reloaded):
    messages = chat(20)
    history = History(messages)
    messages = history.reload() if reloaded else messages
    change(messages[7])
    assert 0 < history.store(messages) < 1400
    assert anatomy(rebuild(history.chain)) == anatomy(messages)


@pytest.mark.parametrize(
    "change",
    [
        lambda old, new: [*old, new],
        lambda old, new: [new, *old],
        lambda old, new: [*old[3:], new],
        lambda old, new: [old[0], *old[5:], new],
        lambda old, new: [*old[:50], new, *old[51:]],
        lambda old, new: [HumanMessage("summary"), *old[20:], new],
        lambda old, new: copy.deepcopy([*old[:10], *old[11:80], new, *old[80:]]),
    ],
    ids=["append", "prepend", "window", "window after the first", "edit", "summary", "copied"],
)
def test_a_small_change_to_a_long_list_is_a_small_piece(change):
    *old, new = chat(101)
    history = History(old)
    assert history.store(change(old, new)) < 1100
    assert rebuild(history.chain) == change(old, new)


@pytest.mark.parametrize(
    "grow",
    [
        lambda n: list(range(n)),
        lambda n: "語" * n,
        lambda n: {"run": {"log": list(range(n)), "text": "word " * n, "count": n}},
        lambda n: dict.fromkeys(range(n), "text"),
    ],
    ids=["list", "text", "nested", "dict"],
)
def test_growth_takes_linear_space(grow):
    history = History(grow(0))
    for n in range(1000):
        history.store(grow(n))
    assert rebuild(history.chain) == grow(999)
    assert history.written < 200 * 1000


def nested(inner, levels):
    for level in range(levels):
        inner = (Invoice(inner), [0, inner], {"k": inner}, (inner,))[level % 4]
    return inner


HOLDERS = {
    "set": set,
    "frozenset": frozenset,
    "set of objects": lambda links: {Frozen(link) for link in links},
    "set that also loses members": lambda links: {*links, (len(links), Level.LOW)},
    "tuple": tuple,
    "deque": collections.deque,
    "list subclass": Tags,
    "OrderedDict": collections.OrderedDict.fromkeys,
    "Counter": collections.Counter,
    "defaultdict": lambda links: collections.defaultdict(list, all=links),
    "dict with objects as keys": lambda links: {Frozen(1): links},
    "dataclass": Invoice,
    "model": lambda links: Box(item=links),
    "extra field": lambda links: Profile(links=links),
    "named tuple": lambda links: Point(len(links), links),
    "Struct": lambda links: Row(cells=links),
    "text in an object": lambda links: Invoice(["".join(links)]),
    "between counters": lambda links: (len(links), links, len(links) + 1),
    "last of many": lambda links: [*range(30), {"links": links}],
    "deep": lambda links: nested(links, 24),
}


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
def test_growth_inside_any_container_takes_linear_space(hold):
    links = [f"{n:1000}" for n in range(80)]
    history = History(hold([]))
    for end in range(1, 81):
        history.store(hold(links[:end]))
        if end % 20 == 0:
            assert anatomy(history.reload()) == anatomy(hold(links[:end]))
    assert history.written < 2.5 * len(encode(hold(links)))


def test_changes_inside_an_object_are_read_without_its_class_and_after_it_has_changed():
    Old = dataclasses.make_dataclass("Old", ["links"])
    New = dataclasses.make_dataclass(
        "New", ["links", ("tags", list, dataclasses.field(default_factory=list))]
    )
    links = [f"{n:200}" for n in range(9)]
    history = History(Old(links[:7]))
    assert history.store(Old(links[:8])) < 300
    shown = rebuild(history.chain, lenient=True, allowed=frozenset())
    assert shown.fields == {"links": links[:8]}

    register_former_name(New, f"{Old.__module__}.Old")
    folder = history.reload()
    assert folder == New(links[:8], [])
    folder.tags.append("a field that was never stored")
    history.store(folder)
    folder.links.append(links[8])
    assert history.store(folder) < 300
    assert rebuild(history.chain) == folder


@pytest.mark.parametrize(
    ("wrap", "levels"), [(lambda inner: [inner], 254), (Invoice, 84)], ids=["lists", "objects"]
)
def test_a_value_at_the_depth_limit_can_grow(wrap, levels):
    value = links = ["x" * 500]
    for _ in range(levels):
        value = wrap(value)
    history = History(value)
    links.append("more")
    history.store(value)
    assert encode(rebuild(history.chain)) == encode(value)


def test_a_set_that_comes_to_hold_what_cannot_be_stored_is_refused():
    history = History({"x" * 200, 1.5})
    with pytest.raises(SerializationError, match="a value of type object"):
        history.store({"x" * 200, 1.5, object()})


def rename(mapping, old, new):
    mapping[new] = mapping.pop(old)


class Untracked(msgspec.Struct, gc=False):
    count: int


class Cached(pydantic.BaseModel):
    count: int = 0
    _log: list = pydantic.PrivateAttr(default_factory=list)


class Pair:
    def __init__(self):
        self.first, self.rest = 1, [2]


def move_on(dicts, key):
    following = {key: dicts[0].pop(key), **dicts[1]}
    dicts[1].clear()
    dicts[1].update(following)


KEPT = []  # an object's __dict__ is laid out otherwise while the object lives
IN_PLACE = {
    "1 to True": (lambda: {"a": 1}, lambda item: item.update(a=True)),
    "1 to 1.0": (lambda: {"a": 1}, lambda item: item.update(a=1.0)),
    "text to enum": (lambda: {"a": "user"}, lambda item: item.update(a=Role.USER)),
    "key renamed": (lambda: {"a": 1, "b": 2}, lambda item: rename(item, "b", "c")),
    "key to enum": (lambda: {"user": 1}, lambda item: rename(item, "user", Role.USER)),
    "key 1 to True": (lambda: {1: 1}, lambda item: rename(item, 1, True)),
    "keys swapped": (lambda: {"a": None, "b": None}, lambda item: rename(item, "a", "a")),
    "entry moved": (lambda: [{"a": 1, "b": 2}, {"c": 3}], lambda item: move_on(item, "b")),
    "order of a __dict__": (lambda: vars(Pair()), lambda item: rename(item, "first", "first")),
    "inside a __dict__": (lambda: vars(KEPT.append(Pair()) or KEPT[-1]), lambda item: item["rest"].append(3)),
    "moved on": (lambda: [[1, 2], [3]], lambda item: item[1].append(item[0].pop(0))),
    "moved back": (lambda: [[1, 2], [3]], lambda item: item[0].append(item[1].pop(0))),
    "in a tuple": (lambda: (dt.date.min, [1]), lambda item: item[1].append(2)),
    "set": (lambda: {1}, lambda item: (item.clear(), item.add(True))),
    "dataclass": (lambda: Invoice(1), lambda item: setattr(item, "net", True)),
    "new attribute": (lambda: Invoice(1), lambda item: setattr(item, "note", 1)),
    "slots": (lambda: Frozen(1), lambda item: object.__setattr__(item, "item", True)),
    "Struct": (lambda: Row(cells=[1]), lambda item: item.cells.append(2)),
    "Struct without gc": (lambda: Untracked(1), lambda item: setattr(item, "count", True)),
    "model": (lambda: Cached(count=1), lambda item: setattr(item, "count", True)),
    "field now set": (Cached, lambda item: setattr(item, "count", 0)),
    "private": (Cached, lambda item: item._log.append(1)),
    "array": (lambda: {"a": np.zeros(2)}, lambda item: item["a"].fill(1)),
    "bytearray": (lambda: [bytearray(b"a")], lambda item: item[0].append(1)),
}


@pytest.mark.parametrize("hold", [list, lambda items: Invoice(dict(enumerate(items)))], ids=["list", "dict"])
@pytest.mark.parametrize(("make", "change"), IN_PLACE.values(), ids=IN_PLACE)
def test_a_change_in_place_among_many_items_is_stored(make, change, hold):
    items = [make() for _ in range(300)]
    history = History(hold(items[:270]))
    history.store(hold(items[:280]))
    history.store(hold(items))
    for position in (7, 299):
        change(items[position])
        assert history.store(hold(items))
    assert anatomy(rebuild(history.chain)) == anatomy(hold(items))


@pytest.mark.parametrize("make", [lambda n: {"id": n, "at": dt.date.min}, lambda n: Box(item=[n]), Invoice])
def test_items_that_nothing_has_touched_are_not_compared_one_by_one(make, monkeypatch):
    history = History([make(n) for n in range(600)])
    items, looked_at, same = history.reload(), [], shadow.same
    for module in (shadow, changes):
        monkeypatch.setattr(module, "same", lambda old, new: looked_at.append(new) or same(old, new))
    for _ in range(3):
        items = [*items, *map(make, range(10))]
        history.store(items)
    assert looked_at == []


def test_a_window_is_stored_whole_before_its_chain_gets_long():
    messages = chat(200)
    history = History(messages[:20])
    for start in range(180):
        history.store(messages[start : start + 20])
        history.reload()
        assert len(history.chain) <= 21
    assert history.written < 3 * len(encode(messages))


@pytest.mark.parametrize("was_on", [True, False])
@pytest.mark.parametrize("value", [[{"a": 1}], [Invoice(1)]], ids=["rebuilt", "refused"])
def test_rebuilding_a_value_leaves_the_collector_as_it_was(value, was_on):
    tracker = History(value).tracker
    gc.enable() if was_on else gc.disable()
    try:
        tracker.reload()
        assert gc.isenabled() is was_on
    finally:
        gc.enable()


def test_a_small_value_is_always_whole():
    tracker = History(["x" * 500, 1]).tracker
    for value in ([1], [1, 2], {"a": 1}, {"a": 1, "b": 2}):
        assert tracker.update(value) == (True, encode(value))


def test_an_append_ends_with_its_items():
    *old, new = chat(5)
    assert History(old).tracker.update([*old, new])[1].endswith(encode([new]))


def test_a_refused_value_leaves_the_tracker_as_it_was():
    messages = chat(5)
    history = History(messages)
    with pytest.raises(SerializationError, match=r"value\[5\]"):
        history.store([*messages, object()])
    assert history.store(messages) == 0


def test_a_copy_of_a_tracker_goes_its_own_way():
    messages = chat(6)
    tracker = History(messages[:5]).tracker
    assert tracker.copy().update(messages) == tracker.update(messages) is not None


def test_a_missing_piece_is_noticed():
    messages = chat(8)
    history = History(messages[:5])
    for end in (6, 7, 8):
        history.store(messages[:end])
    del history.chain[2]
    with pytest.raises(CorruptCheckpointError):
        rebuild(history.chain)


@pytest.mark.parametrize(("start", "stop"), [(-1, 2), (2, 1), (2, 4)])
def test_a_splice_outside_its_list_is_noticed(start, stop):
    with pytest.raises(CorruptCheckpointError, match="outside its list"):
        rebuild([encode([1, 2, 3]), encode([4, SPLICE, 3, [[start, stop, []]]])])
