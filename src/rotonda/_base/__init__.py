"""Helpers that every layer uses. They know nothing of graphs or databases."""

__all__ = [
    "cached",
    "clock",
    "context",
    "copies",
    "diagnostics",
    "hints",
    "imports",
    "likeness",
    "makeup",
    "optional",
    "places",
    "printable",
    "reach",
    "targets",
    "tracebacks",
    "waiting",
]
