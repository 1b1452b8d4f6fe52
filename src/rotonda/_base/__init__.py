"""Helpers that every layer uses. They know nothing of graphs or databases."""

__all__ = [
    "cached",
    "clock",
    "context",
    "copies",
    "diagnostics",
    "imports",
    "likeness",
    "optional",
    "places",
    "printable",
    "targets",
    "tracebacks",
    "waiting",
]
