import dataclasses
import enum
import subprocess
import sys
import textwrap
import types

import msgspec
import pydantic
import pytest
from langchain_core.documents import Document
from langchain_core.messages import AIMessage

from rotonda._codec import StoredError, Unloaded, decode, encode
from rotonda.checkpoint._delta import Tracker, rebuild
from rotonda.checkpoint.serde import register_former_name
from rotonda.errors import StorageError, UnloadableValueError


def extension(code, *parts):
    return msgspec.msgpack.encode(msgspec.msgpack.Ext(code, msgspec.msgpack.encode(parts)))


def record(name, **fields):
    return extension(40, name, fields, None, None)


def run(program, *arguments):
    prelude = "import sys\nfrom rotonda._codec import decode, encode\n"
    command = [sys.executable, "-c", prelude + textwrap.dedent(program), *arguments]
    return subprocess.check_output(command, text=True).strip()


@pytest.fixture
def define(monkeypatch):
    """Runs source as a new version of the module `billing`."""

    def define(source):
        module = types.ModuleType("billing")
        monkeypatch.setitem(sys.modules, "billing", module)
        vars(module).update(dataclasses=dataclasses, enum=enum, pydantic=pydantic, msgspec=msgspec)
        exec("import attrs, typing\n" + source, vars(module))
        return module

    return define


KINDS = {
    "dataclass": "@dataclasses.dataclass\nclass Bill:",
    "model": "class Bill(pydantic.BaseModel):",
    "named tuple": "class Bill(typing.NamedTuple):",
    "struct": "class Bill(msgspec.Struct):",
    "attrs": "@attrs.define\nclass Bill:",
}


@pytest.mark.parametrize("head", KINDS.values(), ids=KINDS)
def test_a_class_may_gain_a_field_with_a_default(define, head):
    data = encode(define(f"{KINDS['dataclass']} net: int").Bill(net=1))
    new = define(f"{head} net: int; currency: str = 'EUR'").Bill
    assert (type(decode(data)), decode(data)) == (new, new(net=1))


@pytest.mark.parametrize("head", KINDS.values(), ids=KINDS)
@pytest.mark.parametrize(
    ("body", "why"), [("net: int; tax: int", "'tax' was not"), ("tax: int = 0", "no field 'net'")]
)
def test_a_class_that_no_longer_fits_is_named(define, head, body, why):
    data = encode(define(f"{head} net: int").Bill(net=1))
    define(f"{head} {body}")
    with pytest.raises(UnloadableValueError, match=f"billing.Bill.*{why}"):
        decode(data)
    assert decode(data, lenient=True).fields == {"net": 1}


def test_an_enum_member_is_found_by_name_or_else_by_value(define):
    data = encode(list(define("class Tier(enum.Enum): A = 1; B = 2").Tier))
    tier = define("class Tier(enum.Enum): A = 5; RENAMED = 2").Tier
    assert decode(data) == [tier.A, tier.RENAMED]
    define("class Tier(enum.Enum): A = 1")
    with pytest.raises(UnloadableValueError, match="no member 'B'"):
        decode(data)


def test_a_moved_class_loads_once_its_former_name_is_registered(define):
    data = record("old_billing:Charge", net=1)
    with pytest.raises(UnloadableValueError, match=r"register_former_name\(TheClass, 'old_billing.Charge'\)"):
        decode(data)
    bill = define(f"{KINDS['dataclass']} net: int").Bill
    register_former_name(bill, "old_billing.Charge")
    assert decode(data) == bill(1)


def test_a_value_of_an_unknown_class_can_be_viewed_and_stored_again():
    data = b"\x91" + record("absent:Thing", size=3)
    value, tracker = Tracker.load([data], lenient=True)
    assert (type(value[0]), value[0].name, value[0].fields) == (Unloaded, "absent.Thing", {"size": 3})
    assert encode(value) == data
    assert tracker.update(value) is None


def test_a_class_is_not_needed_once_its_values_have_been_replaced():
    whole = b"\x92" + encode("x" * 500) + record("absent:Thing")
    value, tracker = Tracker.load([whole], lenient=True)
    is_whole, piece = tracker.update(value[:1])
    assert (is_whole, rebuild([whole, piece])) == (False, ["x" * 500])


def local_class():
    @dataclasses.dataclass
    class Local:
        n: int

    return Local


def test_of_two_local_classes_with_one_name_the_one_in_use_is_loaded():
    first, second = local_class(), local_class()
    assert type(decode(encode(first(1)))) is first
    data = encode(second(1))
    assert type(decode(data)) is second
    rebuilt = local_class()  # as when a graph is built again for each request
    assert type(decode(data)) is rebuilt


def test_main_and_local_classes_load_in_another_process():
    classes = """
        import dataclasses
        @dataclasses.dataclass
        class Top: inner: object
        def make():
            @dataclasses.dataclass
            class Inner: n: int
            return Inner
        value = Top(make()(1))
    """
    data = run(classes + "    print(encode(value).hex())")
    assert run(classes + "    print(decode(bytes.fromhex(sys.argv[1])) == value)", data) == "True"


def test_langchain_is_imported_on_first_use_and_not_before():
    program = """
        encode({"a": (1,)})
        print(sorted({"langchain_core", "pydantic", "asyncio", "numpy"} & set(sys.modules)))
        print(*(type(item).__name__ for item in decode(bytes.fromhex(sys.argv[1]))))
    """
    assert run(program, encode([AIMessage("a"), Document("d")]).hex()) == "[]\nAIMessage Document"


def test_without_langchain_the_extra_is_named():
    program = """
        sys.modules["langchain_core"] = None
        data = bytes.fromhex(sys.argv[1])
        print(decode(data, lenient=True).fields["content"])
        try: decode(data)
        except Exception as error: print(error)
    """
    shown, error = run(program, encode(AIMessage("hello")).hex()).splitlines()
    assert shown == "hello"
    assert "'langchain' extra" in error


def test_loading_imports_nothing_that_the_data_names(tmp_path, monkeypatch, define):
    (tmp_path / "unimported.py").write_text("class Thing: pass")
    monkeypatch.syspath_prepend(tmp_path)
    define("def __getattr__(name): import unimported; return unimported.Thing")
    for name in ("unimported:Thing", "billing:Thing"):
        with pytest.raises(UnloadableValueError):
            decode(record(name))
    assert isinstance(decode(extension(44, "unimported:Thing", "r", "s", b"\x90", {})), StoredError)
    assert "unimported" not in sys.modules


@pytest.mark.parametrize("name", ["billing:action", "billing:Action"])
def test_loading_calls_nothing_that_the_data_names(define, name):
    billing = define(
        "calls = []\ndef action(*a, **k): calls.append(1)\nclass Action: __new__ = __init__ = action"
    )
    for parts in [(40, name, {}, None, None), (41, name, None, 1), (42, name, "a", None), (43, name, "a")]:
        with pytest.raises(StorageError):
            decode(extension(*parts))
    assert isinstance(decode(extension(44, name, "r", "s", b"\x90", {})), StoredError)
    assert billing.calls == []
