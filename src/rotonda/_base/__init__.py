"""Helpers that every layer uses. They know nothing of graphs or databases."""

__all__ = ["clock", "context", "diagnostics", "optional", "places", "printable", "targets", "waiting"]
