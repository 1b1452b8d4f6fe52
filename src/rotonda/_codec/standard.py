"""The standard library's value types, and numpy's."""

from __future__ import annotations

import importlib
import re
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from functools import cache
from itertools import chain
from operator import attrgetter
from typing import Any

from rotonda._codec.form import Form, Refusal
from rotonda.errors import UnloadableValueError

# By top-level module and class name, so that a type's module is imported only once a value needs it.
FORMS: dict[tuple[str, str], Form] = {}
BUILDERS: dict[int, Callable[..., Any]] = {}

_MUTABLE_CONTAINER = {"frozen": False, "container": True}
_PATTERN_FLAGS = re.ASCII | re.DOTALL | re.IGNORECASE | re.LOCALE | re.MULTILINE | re.UNICODE | re.VERBOSE
_FACTORIES = {
    factory.__name__: factory
    for factory in (
        list,
        dict,
        set,
        frozenset,
        tuple,
        int,
        float,
        str,
        bytes,
        bool,
        deque,
        Counter,
        OrderedDict,
    )
}


def _add(
    code: int, name: str, split: Callable[[Any], list[Any]], build: Callable[..., Any], **traits: bool
) -> Form:
    module, _, cls = name.partition(".")
    FORMS[module, cls] = form = Form(code, split, **{"frozen": True, **traits})
    BUILDERS[code] = build
    return form


@cache
def _class(name: str) -> Any:
    module, _, cls = name.partition(".")
    try:
        return getattr(importlib.import_module(module), cls)
    except ImportError as error:
        raise UnloadableValueError(f"A stored value needs the package {module!r}. Install it.") from error


def _add_text(code: int, name: str) -> None:
    """A type that is built again from its `str`."""
    _add(code, name, lambda value: [str(value)], lambda text: _class(name)(str.__str__(text)))


def _attributes(*names: str) -> Callable[[Any], list[Any]]:
    get = attrgetter(*names)
    return lambda value: list(get(value))


def _flatten(mapping: Any) -> list[Any]:
    return list(chain.from_iterable(mapping.items()))


def _pair(*flat: Any) -> dict[Any, Any]:
    return dict(zip(flat[::2], flat[1::2], strict=True))


def _split_defaultdict(value: defaultdict[Any, Any]) -> list[Any]:
    name = getattr(value.default_factory, "__name__", None)
    if value.default_factory is not _FACTORIES.get(name or ""):
        raise Refusal(
            f"a defaultdict whose factory is {value.default_factory!r}",
            "Use a built-in type such as list or int as the factory, or store dict(value).",
        )
    return [dict(value), name]


def _zone(moment: datetime | time) -> tzinfo | None:
    """Another library's zone is kept as one that reckons the same way. Pydantic's and pytz's keep their offset."""
    zone = moment.tzinfo
    if zone is None or type(zone) is timezone or (type(zone).__name__ == "ZoneInfo" and zone.key):  # type: ignore[attr-defined]
        return zone
    if type(zone).__module__.startswith("dateutil.") and (file := getattr(zone, "_filename", None)):
        with suppress(KeyError, ValueError, OSError):  # a file that is not from the tz database
            return _class("zoneinfo.ZoneInfo")(file.rpartition("zoneinfo/")[2])  # type: ignore[no-any-return]
    offset = moment.utcoffset()
    return zone if offset is None else timezone(offset)


def _split_time(value: datetime | time) -> list[Any]:
    return [value.replace(tzinfo=None).isoformat(), _zone(value), value.fold]


def _time_builder(cls: type[datetime] | type[time]) -> Callable[..., Any]:
    return lambda text, zone, fold: cls.fromisoformat(text).replace(tzinfo=zone, fold=fold)


def _split_zone_info(zone: Any) -> list[Any]:
    if zone.key is None:
        raise Refusal("a ZoneInfo that was read from a file", "Make it from a key: ZoneInfo('Europe/Rome').")
    return [zone.key]


def _build_zone_info(key: str) -> Any:
    try:
        return _class("zoneinfo.ZoneInfo")(key)
    except (KeyError, OSError) as error:
        raise UnloadableValueError(
            f"A stored time is in the zone {key!r}, which this machine does not know. Install 'tzdata'."
        ) from error


def _add_path(code: int, name: str, pure: str) -> None:
    """A path from another operating system comes back as a pure one."""
    native = ("Windows" in name) == (sys.platform == "win32")
    _add(code, name, lambda path: [str(path)], lambda text: _class(name if native else pure)(text))


def _split_array(array: Any) -> list[Any]:
    dtype = array.dtype
    described = dtype.descr if dtype.names else dtype.str
    if dtype.hasobject or dtype.kind not in "biufcmMSUV" or _class("numpy.dtype")(described) != dtype:
        raise Refusal(f"a numpy value of dtype {dtype}", "Use a plain dtype, or store its .tolist().")
    return [described, list(array.shape), array.tobytes() if dtype.itemsize else b""]


def _build_array(described: Any, shape: list[int], data: bytes) -> Any:
    dtype = _class("numpy.dtype")(described)
    if not dtype.itemsize and not shape:  # an empty string scalar
        return _class("numpy.zeros")((), dtype)
    return _class("numpy.frombuffer")(data, dtype).reshape(shape).copy()  # which refuses Python objects


def _build_fraction(numerator: int, denominator: int) -> Any:
    return _class("fractions.Fraction")(numerator, denominator)


BIG_INT = _add(
    1,
    "builtins.int",
    lambda number: [number.to_bytes(number.bit_length() // 8 + 1, "big", signed=True)],
    lambda data: int.from_bytes(data, "big", signed=True),
)
ODD_TEXT = _add(
    2,
    "builtins.str",
    lambda text: [text.encode("utf-8", "surrogatepass")],
    lambda data: data.decode("utf-8", "surrogatepass"),
)
ODD_KEYS = _add(3, "builtins.dict", _flatten, _pair, **_MUTABLE_CONTAINER)
_add(4, "builtins.tuple", list, lambda *items: items, container=True)
_add(5, "builtins.set", list, lambda *items: set(items), unordered=True, **_MUTABLE_CONTAINER)
_add(6, "builtins.frozenset", list, lambda *items: frozenset(items), unordered=True, container=True)
_add(
    7,
    "builtins.bytearray",
    lambda data: [bytes(data)],
    lambda data: bytearray(memoryview(data)),
    frozen=False,
)
_add(8, "builtins.complex", _attributes("real", "imag"), complex)
_add(9, "builtins.range", _attributes("start", "stop", "step"), range)
_add(10, "collections.OrderedDict", _flatten, lambda *flat: OrderedDict(_pair(*flat)), **_MUTABLE_CONTAINER)
_add(
    11,
    "collections.Counter",
    lambda counts: [dict(counts)],
    lambda counts: Counter({**counts}),
    **_MUTABLE_CONTAINER,
)
_add(
    12,
    "collections.defaultdict",
    _split_defaultdict,
    lambda items, factory: defaultdict(factory and _FACTORIES[factory], {**items}),
    **_MUTABLE_CONTAINER,
)
_add(
    13,
    "collections.deque",
    lambda items: [list(items), items.maxlen],
    lambda items, maxlen: deque(list.copy(items), maxlen),
    **_MUTABLE_CONTAINER,
)
_add(14, "datetime.datetime", _split_time, _time_builder(datetime))
_add(15, "datetime.time", _split_time, _time_builder(time))
_add(16, "datetime.date", lambda day: [day.isoformat()], date.fromisoformat)
_add(17, "datetime.timedelta", _attributes("days", "seconds", "microseconds"), timedelta)
_add(18, "datetime.timezone", lambda zone: list(zone.__getinitargs__()), timezone)
_add(19, "zoneinfo.ZoneInfo", _split_zone_info, _build_zone_info)
_add_text(20, "decimal.Decimal")
_add(21, "fractions.Fraction", _attributes("numerator", "denominator"), _build_fraction)
_add(22, "uuid.UUID", lambda uuid: [uuid.bytes], lambda data: _class("uuid.UUID")(bytes=data))
_add(
    23,
    "re.Pattern",
    _attributes("pattern", "flags"),
    lambda text, flags: re.compile(text, flags & _PATTERN_FLAGS),
)
_add_text(24, "pathlib.PurePosixPath")
_add_text(25, "pathlib.PureWindowsPath")
_add_path(26, "pathlib.PosixPath", "pathlib.PurePosixPath")
_add_path(27, "pathlib.WindowsPath", "pathlib.PureWindowsPath")
_add_text(28, "ipaddress.IPv4Address")
_add_text(29, "ipaddress.IPv6Address")
_add_text(30, "ipaddress.IPv4Network")
_add_text(31, "ipaddress.IPv6Network")
_add_text(32, "ipaddress.IPv4Interface")
_add_text(33, "ipaddress.IPv6Interface")
_add(34, "numpy.ndarray", _split_array, _build_array, frozen=False)
NUMPY_SCALAR = _add(35, "numpy.generic", _split_array, lambda *parts: _build_array(*parts)[()])
_add(
    36,
    "types.SimpleNamespace",
    lambda space: [dict(vars(space))],
    lambda names: _class("types.SimpleNamespace")(**names),
    **_MUTABLE_CONTAINER,
)
