"""Each public name of the installed LangGraph is offered, or is listed with the reason why not."""

import inspect
import runpy
import warnings
from importlib import import_module
from pathlib import Path

import langgraph
import pytest

from rotonda.compat import _names
from rotonda.compat._missing import NOT_OFFERED, reason_for


def public_modules():
    for root in langgraph.__path__:
        for file in Path(root).rglob("*.py"):
            parts = [part for part in file.relative_to(root).with_suffix("").parts if part != "__init__"]
            is_a_test_suite = parts[:2] == ["checkpoint", "conformance"]  # a package of its own
            if parts and not is_a_test_suite and not any(part.startswith("_") for part in parts):
                yield ".".join(parts)


def names_of(module):
    """What it exports, and the classes and functions that it defines."""
    own = [
        name
        for name, value in vars(module).items()
        if (inspect.isclass(value) or inspect.isfunction(value))
        and value.__module__ == module.__name__
        and not name.startswith("_")
    ]
    return {*getattr(module, "__all__", ()), *own}


@pytest.fixture(scope="module")
def theirs():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        modules = {module: import_module(f"langgraph.{module}") for module in public_modules()}
    return {(module, name) for module, found in modules.items() for name in names_of(found)}


def is_offered(module, name):
    try:
        _names.look_up(module, name)
    except KeyError:
        return False
    return _names.has_module(module) and name not in _names.IMPORT_ONLY.get(module, ())


def test_a_name_is_either_offered_or_listed(theirs):
    assert len(theirs) > 300
    assert sorted(name for name in theirs if is_offered(*name) == bool(reason_for(*name))) == []


def test_the_list_has_only_names_that_exist(theirs):
    known = theirs | {(module, "*") for module, _ in theirs}
    listed = {(module, n) for entry in NOT_OFFERED.values() for module, names in entry.items() for n in names}
    assert listed - known == set()


def test_the_manual_has_the_list():
    maker = runpy.run_path(str(Path(__file__).parents[2] / "docs" / "make_differences.py"))
    page = maker["PAGE"].read_text("utf-8")
    assert maker["rewritten"](page) == page, "Run: python docs/make_differences.py"
