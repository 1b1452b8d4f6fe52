"""Reads a code base, without running any of it, for what a move from LangGraph would meet."""

from __future__ import annotations

import ast
import json
import os
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from rotonda.compat import _names, _tables
from rotonda.compat._borrowed import lender_of
from rotonda.compat._missing import reason_for
from rotonda.compat._names import ALIAS_ONLY, IMPORT_ONLY, ROOT
from rotonda.errors import MissingExtraError

Verdict = Literal["offered", "alias only", "not offered", "pickle", "sql", "look", "unreadable"]
Remark = tuple[Verdict, str, str]  # with its subject and advice

_NOT_THE_PROJECTS = ("node_modules", "site-packages", "__pycache__")
_PICKLERS = ("pickle", "cloudpickle", "dill")
_GUARANTEES = "docs/storage.md lists which guarantees a saver written for LangGraph keeps."
_DYNAMIC_IMPORTS = ("import_module", "__import__", "importorskip")


@dataclass(frozen=True)
class Finding:
    file: str
    line: int
    verdict: Verdict
    subject: str
    advice: str = ""
    cell: int | None = None  # of a notebook, from 1

    @property
    def blocks(self) -> bool:
        """Whether the program needs a change to run on Rotonda, or could not be checked."""
        return self.verdict not in ("offered", "alias only", "look")

    def __str__(self) -> str:
        cell, advice = f"[cell {self.cell}]" if self.cell else "", f". {self.advice}" if self.advice else ""
        return f"{self.file}{cell}:{self.line}: {self.verdict}: {self.subject}{advice}"


def scan(path: Path) -> list[Finding]:
    """The findings in a file, or in the Python files, notebooks and SQL scripts of a folder."""
    return [finding for file in _files(path) for finding in _scan_file(file)]


def _files(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
    for folder, folders, files in os.walk(path):
        folders[:] = sorted(name for name in folders if _is_the_projects(Path(folder, name)))
        found = (Path(folder, name) for name in sorted(files) if name.endswith((".py", ".ipynb", ".sql")))
        yield from (file for file in found if file.is_file())


def _is_the_projects(folder: Path) -> bool:
    is_environment = os.path.exists(folder / "pyvenv.cfg") or os.path.exists(folder / "conda-meta")
    return not (folder.name.startswith(".") or folder.name in _NOT_THE_PROJECTS or is_environment)


def _scan_file(file: Path) -> Iterator[Finding]:
    try:
        data = file.read_bytes()
        sources = _cells(data) if file.suffix == ".ipynb" else {None: data}
    except (OSError, ValueError, LookupError, TypeError, RecursionError) as error:
        yield Finding(str(file), 1, "unreadable", type(error).__name__, str(error))
        return
    if file.suffix == ".sql":
        uses = _tables.in_sql(data.decode(errors="replace"))  # only its ASCII matters
        yield from (Finding(str(file), use.line, *_sql(use)) for use in uses)
        return
    for cell, source in sources.items():
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                tree = ast.parse(source)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            line, problem = getattr(error, "lineno", None) or 1, getattr(error, "msg", str(error))
            yield Finding(str(file), line, "unreadable", type(error).__name__, problem, cell)
            continue
        for line, remark in sorted(_remarks(tree), key=lambda found: found[0]):
            yield Finding(str(file), line, *remark, cell)


def _cells(notebook: bytes) -> dict[int | None, str | bytes]:
    """The Python of each code cell. A magic or shell line becomes `pass`, so that line numbers hold."""
    cells = enumerate(json.loads(notebook)["cells"], 1)
    sources = {number: "".join(cell["source"]) for number, cell in cells if cell["cell_type"] == "code"}
    return {
        number: re.sub(r"(?m)^([ \t]*)(?:\w+ *= *)?[%!](?!=| ).*$|^([ \t]*)! .*$", r"\1\2pass", source)
        for number, source in sources.items()
        if not re.match(r"\s*%%(?!time|capture)", source)
    }


def _remarks(tree: ast.AST) -> Iterator[tuple[int, Remark]]:
    nodes = list(ast.walk(tree))
    renamed = {node.asname: node.name for node in nodes if isinstance(node, ast.alias) and node.asname}
    yield from ((use.line, _sql(use)) for use in _tables.in_python(nodes))
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from ((node.lineno, said) for each in node.names if (said := _import(each.name)))
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield from (
                (each.lineno, said) for each in node.names if (said := _import(node.module, each.name))
            )
        elif isinstance(node, ast.ClassDef) and (said := _saver(node, renamed)):
            yield node.lineno, said
        elif isinstance(node, ast.keyword) and node.arg == "pickle_fallback":
            if not isinstance(node.value, ast.Constant) or node.value.value:
                advice = "Rotonda never unpickles. Remove it, and see docs/storage.md for what is stored."
                yield node.lineno, ("pickle", "pickle_fallback", advice)
        elif isinstance(node, ast.Call) and _last_name(node.func) in _DYNAMIC_IMPORTS and node.args:
            target = getattr(node.args[0], "value", None)
            if isinstance(target, str) and (said := _import(target)):
                yield node.lineno, said


def _sql(use: _tables.Use) -> Remark:
    instead = (
        "the store's methods"
        if "store" in use.table or "vector" in use.table
        else "delete_thread(), threads(), list() or prune() of the saver"
    )
    advice = f"Rotonda never reads or writes LangGraph's table of this name. Use {instead}."
    return (
        ("sql", use.table, advice)
        if use.is_certain
        else ("look", use.table, f"Fine if it is your own. {advice}")
    )


def _import(dotted: str, name: str | None = None) -> Remark | None:
    root, _, module = dotted.partition(".")
    subject = dotted if name is None else f"{dotted}.{name}"
    if root in _PICKLERS:
        return "look", subject, "Fine by itself. A serializer that pickles checkpoints has to go."
    if root != ROOT:
        return None
    inner = f"{module}.{name}".lstrip(".")
    is_module = name and name.islower() and name not in ALIAS_ONLY.get(module, ()) and _names.is_add_on(inner)
    if _names.is_add_on(module) or (is_module and name not in _names.public_names(module)):
        return "look", subject, f"It is another distribution's, and loads under the alias only. {_GUARANTEES}"
    if name in (None, "*") or _names.has_module(inner):
        module = module if name in (None, "*") else inner
        if not module or _names.is_mirrored(module):
            return "offered", subject, ""
        if _names.has_module(module):
            return "alias only", subject, ""
        return "not offered", subject, reason_for(module)
    if name in IMPORT_ONLY.get(module, ()):
        return "not offered", subject, IMPORT_ONLY[module][str(name)]
    if name in ALIAS_ONLY.get(module, ()):
        return "alias only", subject, ""
    try:
        if name in _names.public_names(module):
            return "offered", subject, ""
        if _names.has_module(module) and lender_of(module, str(name)):
            return "alias only", subject, ""
        return "not offered", subject, reason_for(module, str(name))
    except MissingExtraError as error:
        return "look", subject, f"Not checked: {error}"


def _saver(kind: ast.ClassDef, renamed: dict[str, str]) -> Remark | None:
    bases = [_last_name(base) for base in kind.bases]
    methods = {item.name for item in kind.body if isinstance(item, (ast.FunctionDef, ast.AsyncFunctionDef))}
    extends_saver = any(renamed.get(base, base).endswith("Saver") for base in bases)
    if extends_saver or methods & {"put_writes", "aput_writes"}:
        return (
            "look",
            kind.name,
            f"It works unless it uses the internals of LangGraph's savers. {_GUARANTEES}",
        )
    return None


def _last_name(node: ast.expr) -> str:
    """`c` of `a.b.c[T]`."""
    node = node.value if isinstance(node, ast.Subscript) else node
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))
