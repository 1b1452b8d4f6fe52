"""Every public name is a promise. Adding one means adding it to public_names.txt, and none is ever taken out."""

import ast
import importlib
import sys
from pathlib import Path

import pytest

import rotonda

SOURCE = Path(rotonda.__file__).parent
INTERNAL = {"engine"}


def promised():
    lines = Path(__file__).with_name("public_names.txt").read_text().splitlines()
    return {module: names.split() for module, _, names in (line.partition(":") for line in lines)}


def public_modules():
    for file in sorted(SOURCE.rglob("*.py")):
        parts = [part for part in file.relative_to(SOURCE).with_suffix("").parts if part != "__init__"]
        if parts and parts[0] not in INTERNAL and not any(part.startswith("_") for part in parts):
            yield ".".join(parts), file


def declared(file):
    for node in ast.parse(file.read_text("utf-8")).body:
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__":
            return sorted(ast.literal_eval(node.value))
    return []


def test_the_public_names_are_the_promised_ones():
    assert {module: names for module, file in public_modules() if (names := declared(file))} == promised()


@pytest.mark.parametrize("module", promised())
def test_each_promised_name_can_be_imported(module):
    if module == "fleet" and sys.version_info < (3, 11):
        pytest.skip("Temporal's SDK needs Python 3.11")
    imported = importlib.import_module(f"rotonda.{module}")
    assert [name for name in promised()[module] if not hasattr(imported, name)] == []
