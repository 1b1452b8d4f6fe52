"""Values to bytes. A value is lowered to what msgpack holds exactly, and msgspec writes that."""

from __future__ import annotations

import reprlib
from hashlib import blake2b
from typing import Any

from msgspec.msgpack import Encoder, Ext

from rotonda._codec import tables
from rotonda._codec.form import SCALARS, Closed, Form, Refusal, Unloaded
from rotonda._codec.forms import AS_TEXT, form_of
from rotonda._codec.messages import NAMES as MESSAGE_NAMES
from rotonda._codec.messages import without_generated_id
from rotonda._codec.records import RECORD
from rotonda._codec.standard import BIG_INT, ODD_KEYS, ODD_TEXT
from rotonda.errors import SerializationError

MAX_BYTES = 256 * 2**20
MAX_DEPTH = 256

_FEW = 200  # items; below MAX_DEPTH, so a value with so few needs no check of its depth
_SHORT = MAX_BYTES // (2 * _FEW)
_FIXED_SIZE = frozenset({type(None), bool, int, float})
_pack = Encoder().encode
_pack_sorted = Encoder(order="deterministic").encode


def encode(value: Any) -> bytes:
    """The bytes that `decode` turns into an equal value of the same types, or a `SerializationError`."""
    try:
        if type(value) in _FIXED_SIZE or _is_small_and_plain(value):
            return _pack(value)
        return _Writer().write(value)
    except (OverflowError, UnicodeEncodeError):  # too rare to check every int and str for
        return _CarefulWriter().write(value)


def encode_as(value: Any, what: str) -> bytes:
    """`encode`, whose error says that it is `what` that cannot be stored."""
    try:
        return encode(value)
    except SerializationError as error:
        raise refusal(error, what) from error


def refusal(error: Exception, what: str, key: str | None = None) -> SerializationError:
    refused = SerializationError(f"{what} cannot be stored. {error}")
    refused.key = key
    return refused


def fingerprint(value: Any, *, key: bytes = b"", generated_ids: bool = False) -> str:
    """A digest that is the same in every process for equal values of the same types.

    The random ids that LangChain gives to new messages count only with `generated_ids`.
    """
    try:
        data = _pack_sorted(value) if _is_small_and_plain(value) else None
    except (OverflowError, UnicodeEncodeError, TypeError):  # TypeError: keys that msgspec cannot sort
        data = None
    return blake2b(data or _CanonicalWriter(generated_ids).write(value), digest_size=16, key=key).hexdigest()


def _is_small_and_plain(value: Any) -> bool:
    items = [value]
    for item in items:
        cls = type(item)
        if cls is str:
            if len(item) > _SHORT:
                return False
        elif cls not in _FIXED_SIZE:
            if cls is dict:
                items += item
                items += item.values()
            elif cls is list:
                items += item
            elif cls is not bytes or len(item) > _SHORT:
                return False
            if len(items) > _FEW:
                return False
    return True


class _Writer:
    __slots__ = ("lowered", "size")

    numbers = _FIXED_SIZE  # the types that need no look
    text: type | None = str

    def __init__(self) -> None:
        self.size = 0  # a lower bound of the bytes so far
        # Large containers by id, so that a value which repeats them is measured without being walked.
        self.lowered: dict[tuple[int, int], tuple[Any, Any, int]] = {}

    def write(self, value: Any) -> bytes:
        try:
            data = _pack(self.lower(value, 0))
            if len(data) > MAX_BYTES:
                raise _too_large()
        except Refusal as refusal:
            raise SerializationError(_explain(refusal)) from None
        except RecursionError:
            raise SerializationError(_explain(_too_deep())) from None
        return data

    def lower(self, value: Any, depth: int) -> Any:
        cls = type(value)
        if cls in SCALARS:
            return self.lower_scalar(value)
        if depth >= MAX_DEPTH:
            raise _too_deep()
        before = self.size
        if self.lowered and (known := self.lowered.get((id(value), depth))):
            _, result, size = known
            self.size += size
        elif cls is list:
            result = self.lower_items(value, value, depth + 1)
        elif cls is dict:
            result = self.lower_dict(value, depth + 1)
        elif cls is Unloaded or cls is Closed:
            self.size += len(value.data)
            result = Ext(value.code, value.data)
        else:
            result = self.lower_object(value, form_of(value), depth + 1)
        if self.size - before > 256:
            if self.size > MAX_BYTES:
                raise _too_large()
            self.lowered[id(value), depth] = value, result, self.size - before
        return result

    def lower_scalar(self, value: Any) -> Any:
        if type(value) not in _FIXED_SIZE:
            self.size += len(value)
            if self.size > MAX_BYTES:
                raise _too_large()
        return value

    def lower_items(self, items: Any, owner: Any, depth: int) -> list[Any]:
        numbers, text = self.numbers, self.text
        result, size = list(items), len(items)
        if self.size + size > MAX_BYTES:
            raise _too_large()
        if size < 32 or not numbers.issuperset(map(type, result)):
            try:
                for position, item in enumerate(result):
                    cls = type(item)
                    if cls is text:
                        size += len(item)
                    elif cls not in numbers:
                        result[position] = self.lower(item, depth)
            except Refusal as refusal:
                refusal.trail.append((owner, _step(owner, position)))
                raise
        self.size += size
        return result

    def lower_dict(self, value: dict[Any, Any], depth: int) -> Any:
        numbers, text = self.numbers, self.text
        result, size = value.copy(), 2 * len(value)
        for key in result:
            if type(key) is text:
                size += len(key)  # type: ignore[arg-type]
            elif not self.is_plain_key(key):
                return self.lower_object(value, ODD_KEYS, depth)
        try:
            for key, item in result.items():
                cls = type(item)
                if cls is text:
                    size += len(item)
                elif cls not in numbers:
                    result[key] = self.lower(item, depth)
        except Refusal as refusal:
            refusal.trail.append((value, f"[{reprlib.repr(key)}]"))
            raise
        self.size += size
        return result

    def is_plain_key(self, key: Any) -> bool:
        return type(key) in SCALARS and self.lower_scalar(key) is key

    def lower_object(self, value: Any, form: Form, depth: int) -> Any:
        if form is AS_TEXT:
            return self.lower_scalar(form.split(value)[0])
        try:
            parts = self.lower_items(form.split(value), value, depth + 1)
        except Refusal as refusal:
            _name_fields(refusal, form)
            raise
        if self.size > MAX_BYTES:
            raise _too_large()
        return Ext(form.code, _pack(self.arrange(parts, form)))

    def arrange(self, parts: list[Any], form: Form) -> list[Any]:
        return parts


class _CarefulWriter(_Writer):
    """Also handles the ints and strings that msgpack cannot hold."""

    __slots__ = ()

    numbers = _FIXED_SIZE - {int}
    text = None

    def lower_scalar(self, value: Any) -> Any:
        if type(value) is int and not -(2**63) <= value < 2**64:
            return self.lower_object(value, BIG_INT, 0)
        if type(value) is str and not value.isascii():
            try:
                value.encode()
            except UnicodeEncodeError:
                return self.lower_object(value, ODD_TEXT, 0)
        return super().lower_scalar(value)


class _CanonicalWriter(_CarefulWriter):
    """Leaves out what equality ignores. Its bytes are for digests, and cannot be decoded."""

    __slots__ = ("generated_ids",)

    def __init__(self, generated_ids: bool) -> None:
        super().__init__()
        self.generated_ids = generated_ids

    def lower_object(self, value: Any, form: Form, depth: int) -> Any:
        return super().lower_object(value if self.generated_ids else without_generated_id(value), form, depth)

    def lower_dict(self, value: dict[Any, Any], depth: int) -> Any:
        flat = self.lower_items(ODD_KEYS.split(value), value, depth)
        if self.size > MAX_BYTES:
            raise _too_large()
        return Ext(ODD_KEYS.code, b"".join(sorted(map(_pack, zip(flat[::2], flat[1::2], strict=True)))))

    def arrange(self, parts: list[Any], form: Form) -> list[Any]:
        if form.unordered:
            return sorted(map(_pack, parts))
        return parts[:-1] if form.annotated else parts


# Saying what was refused, and where


def _too_large() -> Refusal:
    return Refusal(
        f"a value of over {MAX_BYTES >> 20} MiB",
        "Keep the data in a file or an object store, and its address in the state.",
    )


def _too_deep() -> Refusal:
    return Refusal(f"a value nested over {MAX_DEPTH} levels deep", "Flatten it: refer to its parts by id.")


def _step(owner: Any, position: int) -> str:
    if type(owner) in (list, tuple):
        return f"[{position}]"
    if (
        isinstance(owner, dict)
        and len(owner) > position // 2
        and type(owner).__name__ in ("dict", "OrderedDict")
    ):
        return f"[{reprlib.repr(list(owner)[position // 2])}]" if position % 2 else ".keys()"
    return f"#{position}"  # one of a form's parts, which means nothing to a user


def _name_fields(refusal: Refusal, form: Form) -> None:
    """Turn the last steps, which lead through the parts of an object, into the name of its attribute."""
    trail = refusal.trail
    if not trail or not trail[-1][1].startswith("#"):
        return
    owner, part = trail.pop()
    step = ""
    if form.code in tables.CODES:
        trail.clear()
    elif form.code in MESSAGE_NAMES and part in ("#0", "#1"):
        step = ".content" if part == "#0" else ".id"
    elif (form.code == RECORD or form.code in MESSAGE_NAMES) and trail:
        if form.code == RECORD and part == "#2" and len(trail) > 1:
            trail.pop()
        step = "." + trail.pop()[1].strip("[']")
    trail.append((owner, step))


def _explain(refusal: Refusal) -> str:
    path, seen = "", set()
    problem, remedy = refusal.problem, refusal.remedy
    for container, step in reversed(refusal.trail):
        if id(container) in seen:
            problem, remedy = "a value that contains itself", "Break the cycle: refer to it by an id."
            break
        seen.add(id(container))
        path += step
    if len(path) > 120:
        path = f"{path[:80]}...{path[-30:]}"
    return f"Cannot store {problem}{f' (at value{path})' if path else ''}. {remedy}"
