import dataclasses
import datetime as dt
import functools
import os
import subprocess
import sys
import threading
import uuid

import dateutil.tz
import msgspec
import pydantic
import pytest
from hypothesis import given, settings
from langchain_core.messages import AIMessage, HumanMessage
from support.stored_values import EXAMPLES, Box, Invoice, Point, Profile, anatomy, values

from rotonda._codec import StoredError, decode, encode, fingerprint
from rotonda.errors import NodeTimeoutError, SerializationError


def again(value):
    return decode(encode(value))


@pytest.mark.parametrize("examples", EXAMPLES.values(), ids=EXAMPLES)
def test_a_value_comes_back_with_its_types(examples):
    for value in [*examples, examples]:
        assert anatomy(again(value)) == anatomy(value)
        assert fingerprint(again(value)) == fingerprint(value)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(values)
def test_any_nesting_comes_back_with_its_types(value):
    assert anatomy(again(value)) == anatomy(value)


def test_what_a_struct_does_after_init_is_not_done_twice():
    class Price(msgspec.Struct):
        cents: int

        def __post_init__(self):
            self.cents *= 100

    assert again(Price(2)).cents == 200


def test_the_stored_format_does_not_drift():
    stored = {
        "c7030492 01 02": (1, 2),
        "d740 94 a26869 a131 c0 03": HumanMessage("hi", id="1"),
        "c70c10 91 aa 323032362d30312d3032": dt.date(2026, 1, 2),
        "c72628 94 bb" + b"support.stored_values:Point".hex() + "82 a17801 a17902 c0 c0": Point(1, 2),
    }
    for text, value in stored.items():
        assert encode(value).hex() == text.replace(" ", "")


def test_loaded_messages_share_nothing():
    message = AIMessage("a")
    first, second = again([message, message])
    first.additional_kwargs["k"] = 1
    first.tool_calls.append({})
    first.name = "n"
    assert anatomy(second) == anatomy(message) == anatomy(again(message))


def test_the_text_of_a_message_is_stored_as_a_string():
    assert anatomy(again([AIMessage("hi").text])) == anatomy(["hi"])


def test_a_zone_of_another_library_is_kept_as_its_offset():
    moment = pydantic.TypeAdapter(dt.datetime).validate_python("2026-01-01T10:00:00+02:00")
    assert again(moment).isoformat() == "2026-01-01T10:00:00+02:00"


def test_a_named_zone_of_dateutil_still_knows_daylight_saving():
    winter = again(dt.datetime(2026, 1, 1, 10, tzinfo=dateutil.tz.gettz("Europe/Rome")))
    assert (winter + dt.timedelta(days=181)).isoformat() == "2026-07-01T10:00:00+02:00"


def test_a_loaded_array_can_be_written_to():
    assert again(EXAMPLES["numpy"][0]).flags.writeable


def test_a_pydantic_1_model_comes_back():
    from pydantic import v1

    class Old(v1.BaseModel, extra="allow"):
        key: v1.SecretStr
        count: int = 0
        _seen = v1.PrivateAttr(default=1)

    old = Old(key="k", more=(1,))
    old._seen = 2
    loaded = again(old)
    assert (type(loaded), loaded, loaded._seen, loaded.__fields_set__) == (Old, old, 2, {"key", "more"})


def test_a_cached_property_is_left_out():
    @dataclasses.dataclass
    class Job:
        name: str

        @functools.cached_property
        def lock(self):
            return threading.Lock()

    job = Job("a")
    assert job.lock is not again(job).lock


def test_live_objects_that_a_model_declares_not_to_be_data_are_made_anew():
    class Worker(pydantic.BaseModel):
        client: object = pydantic.Field(None, exclude=True)
        note: str = pydantic.Field("", exclude=True)
        _lock = pydantic.PrivateAttr(default_factory=threading.Lock)
        _session = pydantic.PrivateAttr(default=None)

    worker = Worker(client=object(), note="kept")
    worker._lock.acquire()
    loaded = again(worker)
    assert (loaded.client, loaded.note, loaded._lock.locked()) == (None, "kept", False)
    worker._session = object()  # nothing would make this one again
    with pytest.raises(SerializationError, match="_session"):
        encode(worker)


def test_a_plain_class_that_offers_itself_as_data_keeps_its_attributes():
    class Money:
        def _asdict(self):
            return vars(self)

    money = Money()
    money.parts = (1, "EUR")
    assert (type(again(money)), vars(again(money))) == (Money, {"parts": (1, "EUR")})


class Declined(Exception):
    def __init__(self, *, code):
        super().__init__(f"declined with {code}")
        self.code = code


@pytest.mark.parametrize(
    "error",
    [
        KeyError("k"),
        FileNotFoundError(2, "No such file", "a.txt"),
        UnicodeDecodeError("utf-8", b"\xff", 0, 1, "bad"),
        ModuleNotFoundError("no x", name="x"),
        SyntaxError("bad", ("f.py", 1, 2, "text")),
        KeyboardInterrupt(),
        ValueError(TypeError("inner")),
        Declined(code=51),
        NodeTimeoutError("pay", 1.5, kind="run", run_timeout=1),
    ],
    ids=repr,
)
def test_an_exception_comes_back_as_its_own_class(error):
    loaded = again(error)
    assert (type(loaded), repr(loaded), str(loaded), vars(loaded)) == (
        type(error),
        repr(error),
        str(error),
        vars(error),
    )


def test_an_exception_sheds_the_attributes_that_cannot_be_stored():
    error = Declined(code=51)
    error.connection, error.itself = threading.Lock(), error
    loaded = again(error)
    assert (type(loaded), loaded.code, hasattr(loaded, "connection")) == (Declined, 51, False)


def validation_error():
    with pytest.raises(pydantic.ValidationError) as caught:
        Profile(age="old")
    return caught.value


@pytest.mark.parametrize("error", [validation_error(), ValueError(threading.Lock())], ids=["in C", "lock"])
def test_an_exception_that_cannot_be_rebuilt_keeps_its_name_and_texts(error):
    loaded = again(error)
    assert isinstance(loaded, StoredError)
    assert (type(loaded).__name__, repr(loaded), str(loaded)) == (
        type(error).__name__,
        repr(error),
        str(error),
    )
    assert encode(loaded) == encode(error)


def test_fingerprints_ignore_what_equality_ignores():
    assert fingerprint({"a": 1, "b": {"c": 2, "d": 3}}) == fingerprint({"b": {"d": 3, "c": 2}, "a": 1})
    assert fingerprint({1: (), "a": {0, 8}}) == fingerprint({"a": {8, 0}, 1: ()})
    assert fingerprint(AIMessage("a", id="1")) == fingerprint(AIMessage("a", id="1", name=None))
    assert fingerprint(Profile()) == fingerprint(Profile(age=0))


@pytest.mark.parametrize("extra", [{}, {"mood": "calm"}])
def test_a_message_that_is_built_again_has_the_same_fingerprint(extra):
    first, second = (HumanMessage("hi", id=f"lc_{uuid.uuid4()}", **extra) for _ in range(2))
    assert fingerprint([first]) == fingerprint([second]) != fingerprint([HumanMessage("hi", id="1", **extra)])
    assert fingerprint(first, generated_ids=True) != fingerprint(second, generated_ids=True)


def test_fingerprints_tell_values_and_types_apart():
    different = [
        1,
        True,
        1.0,
        "1",
        b"1",
        [1],
        (1,),
        {1},
        {1: 1},
        {"1": 1},
        Invoice(1),
        Invoice(2),
        Box(item=1),
    ]
    assert len(set(map(fingerprint, different))) == len(different)
    assert fingerprint(1, key=b"a") != fingerprint(1, key=b"b")
    with pytest.raises(SerializationError):
        fingerprint({"a": object()})


def test_fingerprints_do_not_depend_on_the_hash_seed():
    value = "{'tags': set('abcdefgh'), frozenset('xyz'): 1}"
    program = f"from rotonda._codec import fingerprint; print(fingerprint({value}))"
    printed = {
        subprocess.check_output([sys.executable, "-c", program], env={**os.environ, "PYTHONHASHSEED": seed})
        for seed in "12"
    }
    assert len(printed) == 1
