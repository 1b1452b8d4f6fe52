"""Imports point down the layers, and the core stays light."""

import ast
import subprocess
import sys
from pathlib import Path

import rotonda

SOURCE = Path(rotonda.__file__).parent

# From the bottom up. What is not listed is vocabulary, the lowest layer.
LAYERS = [
    {"_sql"},
    {"checkpoint", "store", "cache"},
    {"engine"},
    {"_langchain", "usage", "callbacks"},
    {"graph"},
    {"prebuilt", "func", "testing", "observe", "remote", "pregel"},
    {"cli", "__main__", "compat", "importer", "server", "studio", "fleet"},
]


def height(package):
    return next((level for level, names in enumerate(LAYERS, 1) if package in names), 0)


def imports(tree):
    """The modules that are imported at run time, at the top of a file or inside a function."""
    for node in ast.iter_child_nodes(tree):
        if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
            continue
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        yield from imports(node)


def every_import():
    for file in SOURCE.rglob("*.py"):
        package = file.relative_to(SOURCE).parts[0].removesuffix(".py")
        yield from ((file, package, module) for module in imports(ast.parse(file.read_text("utf-8"))))


def test_imports_point_down():
    upward = [
        f"{file.relative_to(SOURCE)} imports {module}"
        for file, package, module in every_import()
        if module.startswith("rotonda.") and height(module.split(".")[1]) > height(package)
    ]
    assert upward == []


def test_the_engine_knows_no_database_and_no_langchain():
    foreign = ("sqlite3", "psycopg", "redis", "langchain", "rotonda._sql", "rotonda.checkpoint._backends")
    assert [m for _, package, m in every_import() if package == "engine" and m.startswith(foreign)] == []


def test_nothing_imports_langgraph():
    assert [str(file) for file, _, module in every_import() if module.split(".")[0] == "langgraph"] == []


def test_a_plain_run_imports_nothing_heavy():
    program = """
import sys
from rotonda.graph import StateGraph
StateGraph(dict).add_node("a", lambda state: state).set_entry_point("a").compile().invoke({})
print(*sys.modules)
"""
    loaded = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    heavy = {"asyncio", "click", "langchain_core", "msgspec", "pydantic", "sqlite3"}
    assert heavy.intersection(loaded.split()) == set()
