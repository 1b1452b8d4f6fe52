"""Which form a value is stored in."""

from __future__ import annotations

from enum import Enum, auto
from functools import lru_cache
from typing import Any

from rotonda._base.optional import loaded
from rotonda._codec import messages, standard, tables
from rotonda._codec.classes import dotted, name_of
from rotonda._codec.exceptions import EXCEPTION, split_exception
from rotonda._codec.form import SCALARS, Form, Refusal, Unloaded
from rotonda._codec.named import named_form
from rotonda._codec.records import RECORD, layout_of, record_form

AS_TEXT = Form(-1, lambda text: [str.__str__(text)], frozen=True)  # written as a plain string


def form_of(value: Any) -> Form:
    cls: type = type(value)
    form = _form_of_class(cls)
    kind = messages.KIND_OF_CLASS.get(cls)
    return kind.form if kind and kind.is_usual(value) else form


def has_form(value: Any) -> bool:
    """Whether values of this type can be stored, whatever they may contain."""
    try:
        return (
            type(value) is list or type(value) in SCALARS or type(value) is Unloaded or bool(form_of(value))
        )
    except Refusal:
        return False


class Holding(Enum):
    """Where an object keeps what is stored of it."""

    FIXED = auto()  # nothing that is stored of it can change
    REFERENCES = auto()  # in the objects that the garbage collector sees it refer to
    HIDDEN = auto()  # elsewhere, as an array does


def holding_of(value: Any) -> Holding:
    """For what a value refers to after it was stored or loaded. So an object with no form is no part of it."""
    cls: type = type(value)
    holding = _holding_of_class(cls)
    if holding is None:
        layout = layout_of(cls)
        return Holding.REFERENCES if layout and layout.refers_to_all(value) else Holding.HIDDEN
    return holding


@lru_cache(maxsize=1024)
def _holding_of_class(cls: type) -> Holding | None:
    if cls in (list, dict, tuple, set, frozenset):
        return Holding.REFERENCES
    try:
        form = _form_of_class(cls)
    except Refusal:
        return Holding.FIXED
    return (
        Holding.FIXED
        if form.frozen and not form.container
        else None
        if form.code == RECORD
        else Holding.HIDDEN
    )


@lru_cache(maxsize=1024)
def _form_of_class(cls: type) -> Form:
    package = str(cls.__module__).partition(".")[0]
    form = standard.FORMS.get((package, cls.__qualname__))
    if form and loaded(package, cls.__qualname__) is cls:
        return form
    if package == "pandas" and (form := tables.pandas_form(cls)):
        return form
    if package == "numpy" and issubclass(cls, loaded("numpy", "generic")):
        return standard.NUMPY_SCALAR
    if issubclass(cls, BaseException):
        from rotonda._codec.writer import encode  # the writer imports this module

        return Form(EXCEPTION, lambda error: split_exception(error, encode))
    name = name_of(cls)
    if name == "langchain_core.messages.base:TextAccessor":
        return AS_TEXT
    if name in messages.CODES:
        messages.KINDS.add(messages.CODES[name])
    is_enum = isinstance(cls, loaded("enum", "EnumMeta"))  # an enum may also be a dataclass or a named tuple
    if form := (None if is_enum else record_form(cls)) or named_form(cls):
        return form
    raise Refusal(
        "a class" if issubclass(cls, type) else f"a value of type {dotted(name).removeprefix('builtins.')}",
        "Keep its data in a dict, a dataclass or a pydantic model. A live object, such as a client, a lock "
        "or a function, belongs in the run's context or in an UntrackedValue key.",
    )
