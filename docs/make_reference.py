"""Writes reference.md from the public modules' signatures and docstrings: python docs/make_reference.py"""

import importlib
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
INTRO = """<!-- Written by docs/make_reference.py from the docstrings. -->

# API reference

Every public name, by module. The [two promises](index.md#two-promises) cover them.
Methods are given with the first paragraph of their docstring; `help()` shows the rest, and the types.

`invoke`, `stream` and their async forms take these `**options`: {options}.
"""


class Shown(str):
    __repr__ = str.__str__


def signature(function: Any) -> str:
    try:
        given = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return ""
    parameters = [
        each.replace(annotation=each.empty, default=plain(each.default))
        for each in given
        if each.name not in ("self", "former_names")
    ]
    return str(inspect.Signature(parameters))


def plain(default: Any) -> Any:
    is_simple = default is inspect.Parameter.empty or isinstance(
        default, (str, int, float, tuple, type(None))
    )
    return default if is_simple else Shown("...")


def summary(value: Any) -> str:
    text = " ".join((value.__doc__ or "").partition("\n\n")[0].split())
    return "" if text.startswith(f"{getattr(value, '__name__', '')}(") else text


def is_ours(value: Any) -> bool:
    return str(getattr(value, "__module__", "")).startswith("rotonda")


def has_entry(value: Any) -> bool:
    return is_ours(value) and (inspect.isclass(value) or inspect.isfunction(value))


def form(name: str, value: Any) -> str:
    if inspect.isclass(value) and issubclass(value, BaseException):
        return f"Extends {', '.join(f'`{base.__name__}`' for base in value.__bases__)}."
    if inspect.isclass(value) and issubclass(value, dict):
        keys = ", ".join(f"`{key}`" for key in getattr(value, "__annotations__", ()))
        return f"A dict with the keys {keys}." if keys else ""
    return f"`{name}{signature(value)}`"


def entry(name: str, value: Any) -> str:
    about = inspect.cleandoc(value.__doc__) if summary(value) else ""
    return "\n\n".join(
        filter(None, [f"### `{name}`", form(name, value), about, "\n".join(method_lines(value))])
    )


def method_lines(value: Any) -> Iterator[str]:
    members = {
        key: member for base in reversed(getattr(value, "__mro__", ())) for key, member in vars(base).items()
    }
    methods = {
        key: member for key, member in members.items() if inspect.isfunction(member) and is_ours(member)
    }
    for key, method in methods.items():
        inherited = key not in vars(value) and not re.search(r"\._\w+$", method.__module__)
        if not (key.startswith(("_", "test_")) or inherited or (key[0] == "a" and key[1:] in methods)):
            twin = f", `a{key}`" if f"a{key}" in methods else ""
            yield f"- `{key}{signature(method)}`{twin}<br>{summary(method)}".removesuffix("<br>")


def section(module: str, names: list[str], homes: dict[int, str]) -> Iterator[str]:
    """A name that several modules export is described in the first, which `homes` remembers."""
    values = {name: getattr(importlib.import_module(module), name) for name in names}
    yield f"## {module}"
    if others := [f"`{name}`" for name, value in values.items() if not has_entry(value)]:
        yield f"Constants and types: {', '.join(others)}."
    described = {name: value for name, value in values.items() if has_entry(value)}
    if repeated := [
        f"`{name}` is {homes[id(value)]}" for name, value in described.items() if id(value) in homes
    ]:
        yield "; ".join(repeated) + "."
    for name, value in described.items():
        if id(value) not in homes:
            yield entry(name, value)
    for name, value in described.items():
        homes.setdefault(id(value), f"[`{module}.{name}`](#{module.replace('.', '')})")


def main() -> None:
    from rotonda.graph._calls import Options

    parts = [INTRO.format(options=", ".join(f"`{name}`" for name in Options.__annotations__)).strip()]
    homes: dict[int, str] = {}
    for line in (ROOT / "tests" / "public_names.txt").read_text().splitlines():
        module, _, names = line.partition(":")
        parts += section(f"rotonda.{module}", names.split(), homes)
    (ROOT / "docs" / "reference.md").write_text("\n\n".join(parts) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
