"""Finding a program's own SQL on LangGraph's tables, which a move leaves behind."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

_DISTINCT = (
    *("checkpoints", "checkpoint_blobs", "checkpoint_writes", "checkpoint_migrations"),
    *("store_vectors", "store_migrations", "vector_migrations"),
)
_COMMON = ("writes", "store")  # an application may well have tables of its own by these names
_THEIR_COLUMNS = re.compile(r"\b(thread_id|checkpoint_id|checkpoint_ns|prefix)\b")

_HOLE = "__hole__"  # where a statement is put together as the program runs
_NAME = r"""(?:["`\[]?\w+["`\]]?\.)?["`\[]?(\w+)["`\]]?"""
_CLAUSE = r"(?:where|set|on|using|order|group|limit|values|select|join|left|inner|cascade|restart|returning|add|drop)"
# What follows a table tells SQL from prose, such as "delete from checkpoints and start again".
_TABLES = re.compile(
    r"\b(?:from|join|into|update|truncate(?:\s+table)?|table(?:\s+if(?:\s+not)?\s+exists)?)\s+(?:only\s+)?"
    rf"((?:{_NAME}\s*,\s*)*{_NAME})(?=\s*(?:$|[;()])|(?:\s+as)?(?:\s+\w+)??\s+(?:{_CLAUSE}\b|{_HOLE}))",
    re.IGNORECASE,
)
_STATEMENT = re.compile(
    r"\b(?:select\s|delete\s+from|insert\s+(?:or\s+\w+\s+)?into|update\s+\S+\s+set|truncate\s|(?:drop|alter)\s+table)",
    re.IGNORECASE,
)


class Use(NamedTuple):
    line: int
    table: str
    is_certain: bool


def in_sql(text: str) -> Iterator[Use]:
    """In a script of statements."""
    line = 1
    for statement in re.sub(r"--.*", "", text).split(";"):
        at = 0
        for table, place in _tables(statement):
            line, at = line + statement.count("\n", at, place), place
            if table in _DISTINCT + _COMMON:
                yield Use(line, table, table in _DISTINCT or bool(_THEIR_COLUMNS.search(statement)))
        line += statement.count("\n", at)


def in_python(nodes: list[ast.AST]) -> Iterator[Use]:
    texts = list(_texts(nodes))
    for line, text in texts:
        yield from (use._replace(line=line + use.line - 1) for use in in_sql(text))
    # A name that stands alone is a table's where statements are put together, or tables are declared.
    is_assembled = any(table == _HOLE for _, text in texts for table, _ in _tables(text))
    declares = any(getattr(node, "id", None) in ("__tablename__", "db_table", "Table") for node in nodes)
    if is_assembled or declares:
        yield from (Use(line, text, text in _DISTINCT) for line, text in texts if text in _DISTINCT + _COMMON)


def _tables(statement: str) -> Iterator[tuple[str, int]]:
    for match in _TABLES.finditer(statement) if _STATEMENT.search(statement) else ():
        yield from ((name.lower(), match.start(1)) for name in re.findall(_NAME, match[1]))


def _texts(nodes: list[ast.AST]) -> Iterator[tuple[int, str]]:
    """Each string that the program uses, with its line."""
    skipped: set[ast.AST] = set()
    for node in nodes:  # parents come first
        if isinstance(node, ast.Expr):  # a docstring
            skipped.add(node.value)
        elif isinstance(node, ast.JoinedStr):
            skipped.update(node.values)
            yield (
                node.lineno,
                "".join(str(p.value) if isinstance(p, ast.Constant) else _HOLE for p in node.values),
            )
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in skipped:
            yield node.lineno, re.sub(r"\{\w*\}|%s|(?<=(?i:from) )$", _HOLE, node.value)
