"""Whether what a person filled in fits, said field by field so that a form can word it in any language."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from datetime import date, datetime, time, timedelta
from itertools import islice
from typing import Any
from uuid import UUID

from pydantic import TypeAdapter, ValidationError
from typing_extensions import TypedDict

from rotonda._secrets import MASK
from rotonda.server._problems import Refusal
from rotonda.server._runs.bodies import Json
from rotonda.server._runs.services import log

Path = Sequence[str | int]

_MOST = 50
_FORMATS = {"date": date, "date-time": datetime, "time": time, "duration": timedelta, "uuid": UUID}
# Pydantic's kinds of error, as the keywords of JSON Schema.
_RULES = {
    "missing": "required",
    "missing_argument": "required",
    "greater_than": "exclusiveMinimum",
    "greater_than_equal": "minimum",
    "less_than": "exclusiveMaximum",
    "less_than_equal": "maximum",
    "multiple_of": "multipleOf",
    "string_too_short": "minLength",
    "string_too_long": "maxLength",
    "string_pattern_mismatch": "pattern",
    "too_short": "minItems",
    "too_long": "maxItems",
    "enum": "enum",
    "literal_error": "enum",
    "decimal_max_places": "decimalPlaces",
    "value_error": "custom",
    "assertion_error": "custom",
}
_BOUNDS = ("gt", "ge", "lt", "le", "multiple_of", "min_length", "max_length", "pattern", "decimal_places")


class Misfit(TypedDict):
    """`rule` is a keyword of JSON Schema and `limit` its value. For the rule `custom`, `limit` is the graph's words."""

    path: list[str | int]
    rule: str
    limit: Any


def refuse(misfits: Sequence[Misfit]) -> None:
    """If there are any. It repeats no value, since that may be secret."""
    if misfits:
        said = "; ".join(map(_in_words, misfits[:5]))
        raise Refusal(422, f"{said}. Nothing was changed.", misfits=misfits[:_MOST])


def _in_words(misfit: Misfit) -> str:
    where, rule, limit = ".".join(map(str, misfit["path"])), misfit["rule"], misfit["limit"]
    if rule == "required":
        return f"{where} is missing"
    return (
        f"{where} does not fit: {limit if rule == 'custom' else rule if limit is None else f'{rule} {limit}'}"
    )


def against_schema(schema: Json | None, value: Any, at: Path) -> list[Misfit]:
    """A schema that is broken, or refers to another document, holds no answer back."""
    if not schema:
        return []
    from jsonschema import Draft202012Validator, FormatChecker, validators
    from referencing import Registry

    formats = FormatChecker(["email"])
    for name, kind in _FORMATS.items():
        formats.checks(name, ValidationError)(_reads_as(kind))
    validator = validators.validator_for(schema, Draft202012Validator)
    try:
        validator.check_schema(schema)
        errors = validator(schema, format_checker=formats, registry=Registry()).iter_errors(value)
        return [misfit for error in islice(errors, _MOST) for misfit in _of_schema_error(error, at)]
    except Exception as error:
        log.warning("An answer was not checked, since its schema cannot be used: %s", error)
        return []


def _reads_as(kind: type) -> Any:
    return lambda text: not isinstance(text, str) or TypeAdapter(kind).validate_python(text) is not None


def _of_schema_error(error: Any, at: Path) -> Iterator[Misfit]:
    path = [*at, *error.absolute_path]
    if error.instance == MASK:  # it stands for a stored value
        return
    if error.validator == "required":
        for name in (name for name in error.validator_value if name not in error.instance):
            yield Misfit(path=[*path, name], rule="required", limit=None)
    elif error.context:
        for each in min(
            _by_option(error.context), key=lambda found: _distance(found, len(error.absolute_path))
        ):
            yield from _of_schema_error(each, at)
    else:
        limit = error.validator_value
        yield Misfit(path=path, rule=str(error.validator), limit=None if isinstance(limit, dict) else limit)


def _by_option(errors: Sequence[Any]) -> list[list[Any]]:
    options: dict[int, list[Any]] = {}
    for error in errors:
        options.setdefault(error.relative_schema_path[0], []).append(error)
    return [*options.values()]


def _distance(errors: Sequence[Any], depth: int) -> tuple[bool, bool, int]:
    """The option of a union that was meant has the value's type, and its tag."""
    has_other_type = any(each.validator == "type" and len(each.absolute_path) == depth for each in errors)
    return has_other_type, any(each.validator == "const" for each in errors), len(errors)


def of_error(error: Exception, at: Path) -> list[Misfit]:
    if not isinstance(error, ValidationError):
        return [Misfit(path=[*at], rule="custom", limit=str(error))]
    misfits = []
    for each in error.errors(include_input=False):
        rule, facts = _RULES.get(each["type"], "type"), each.get("ctx", {})
        limit = next((facts[name] for name in _BOUNDS if name in facts), None)
        limit = _own_words(each["msg"]) if rule == "custom" else limit
        plain = limit if isinstance(limit, int | float | None) else str(limit)
        misfits.append(Misfit(path=[*at, *each["loc"]], rule=rule, limit=plain))
    return misfits


def of_refused_answer(message: str, at: Path) -> list[Misfit]:
    """A model's own validators run only in its node, and a run keeps just the text of their error."""
    return [
        Misfit(path=[*at, *filter(None, where.split("."))], rule="custom", limit=_own_words(said))
        for where, said in re.findall(r"^(?:(\S+)\n)?  (\S.*?) \[type=", message, re.MULTILINE)
    ]


def _own_words(said: str) -> str:
    return re.sub("^(Value error|Assertion failed), ", "", said)
