"""Writes reference.md from the public modules' signatures and docstrings: python docs/make_reference.py"""

import importlib
import inspect
import re
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
INTRO = """# API reference

Every public name, with the first sentence of its docstring. `help()` shows the rest. `invoke`, `stream` and their
async forms take these `**options`: {options}.

`python docs/make_reference.py` writes this page.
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


def entry(name: str, value: Any) -> list[str]:
    if not is_ours(value) or not (inspect.isclass(value) or inspect.isfunction(value)):
        return [f"- `{name}`"]
    is_data = inspect.isclass(value) and issubclass(value, (dict, BaseException))
    lines = [f"- `{name}{'' if is_data else signature(value)}` {summary(value)}".rstrip()]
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
            lines.append(f"  - `{key}{signature(method)}`{twin} {summary(method)}".rstrip())
    return lines


def main() -> None:
    from rotonda.graph._calls import Options

    lines = [INTRO.format(options=", ".join(f"`{name}`" for name in Options.__annotations__))]
    homes: dict[int, str] = {}
    for line in (ROOT / "tests" / "public_names.txt").read_text().splitlines():
        module, _, names = line.partition(":")
        lines += [f"## rotonda.{module}", ""]
        for name in names.split():
            value = getattr(importlib.import_module(f"rotonda.{module}"), name)
            home = homes.setdefault(id(value), f"rotonda.{module}.{name}")
            lines += entry(name, value) if home == f"rotonda.{module}.{name}" else [f"- `{name}` is `{home}`"]
        lines.append("")
    (ROOT / "docs" / "reference.md").write_text("\n".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
