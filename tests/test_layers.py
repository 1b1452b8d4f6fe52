"""Imports point down the layers and go through each package's face, and the core stays light."""

import ast
import graphlib
import subprocess
import sys
from functools import cache
from pathlib import Path

import rotonda

SOURCE = Path(rotonda.__file__).parent

# From the bottom up. What is not listed is vocabulary, the lowest layer.
LAYERS = [
    {"_sql", "_codec", "_blobs", "_records"},
    {"checkpoint", "store", "cache"},
    {"engine"},
    {"_guards", "_langchain", "usage", "callbacks"},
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


@cache
def every_import():
    return [
        (file, file.relative_to(SOURCE).parts[0].removesuffix(".py"), module)
        for file in SOURCE.rglob("*.py")
        for module in imports(ast.parse(file.read_text("utf-8")))
    ]


def test_imports_point_down():
    upward = [
        f"{file.relative_to(SOURCE)} imports {module}"
        for file, package, module in every_import()
        if module.startswith("rotonda.") and height(module.split(".")[1]) > height(package)
    ]
    assert upward == []


def crossings():
    """What each package imports from another: the importer, the exporter, and the path within the exporter."""
    for file, package, module in every_import():
        top, *path = module.split(".")
        if top == "rotonda" and path and path[0] not in (package, "__version__"):
            yield file, package, path[0], path[1:]


@cache
def face_of(package):
    """A private package declares its face in `__init__`, and a public one in `_face`."""
    tree = ast.parse((SOURCE / package / "__init__.py").read_text("utf-8"))
    declared = [n.value for n in tree.body if isinstance(n, ast.Assign) and n.targets[0].id == "__all__"]
    return ast.literal_eval(declared[0])


def is_through_the_face(package, path):
    if package.startswith("_"):
        return not path or path[0] in face_of(package)
    if (package, path[:1]) == ("server", ["_runs"]):
        return path[1] in face_of("server/_runs")
    return path[:1] in (["_face"], ["_drawing"]) or not any(part.startswith("_") for part in path)


def test_packages_use_only_each_others_faces():
    behind = [
        f"{file.relative_to(SOURCE)} imports {'.'.join([package, *path])}"
        for file, _, package, path in crossings()
        if not is_through_the_face(package, path)
    ]
    assert behind == []


def test_no_packages_import_each_other_in_a_circle():
    needs = {}
    for _, importer, package, _ in crossings():
        needs.setdefault(importer, set()).add(package)
    assert "engine" in graphlib.TopologicalSorter(needs).static_order()


def test_the_parts_of_the_server_import_downwards():
    parts = ["_data", "_auth", "_runs", "_http"]
    upward = [
        f"{file.relative_to(SOURCE)} imports {module}"
        for file, package, module in every_import()
        if package == "server" and (part := file.relative_to(SOURCE).parts[1]) in parts
        if module.startswith(tuple(f"rotonda.server.{above}" for above in parts[parts.index(part) + 1 :]))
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
