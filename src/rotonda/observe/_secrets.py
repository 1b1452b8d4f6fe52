"""Masking for values that were read without the program's classes."""

from __future__ import annotations

from collections.abc import Collection
from operator import is_
from typing import Any

from rotonda._masking import mask
from rotonda.checkpoint._codec import Unloaded


def hide(value: Any, keys: Collection[str]) -> Any:
    """`mask`, which also looks into an object whose class is not loaded."""
    return mask(_opened(value, keys), keys) if keys else value


def _opened(value: Any, keys: Collection[str]) -> Any:
    """`value` itself, unless such an object in it holds a secret."""
    kind = type(value)
    if kind is Unloaded:
        shown = hide(value.fields, keys)
        return value if shown is value.fields else shown
    if kind not in (dict, list, tuple):
        return value
    items = value.values() if kind is dict else value
    opened = [_opened(item, keys) for item in items]
    if all(map(is_, opened, items)):
        return value
    return dict(zip(value, opened, strict=True)) if kind is dict else kind(opened)
