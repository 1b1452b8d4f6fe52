"""Users' text on its way to a terminal, a picture or a model."""

from typing import Any


def printable(text: str) -> str:
    """On one line, with control characters spelled out, so that no viewer acts on them."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def json_text(value: Any, *, sort_keys: bool = False) -> str:
    """For a reader, and not to be loaded again: what JSON cannot hold is written as its `str`."""
    import json

    return json.dumps(value, sort_keys=sort_keys, ensure_ascii=False, default=str)
