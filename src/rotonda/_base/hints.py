"""Reading type annotations."""

from typing import Annotated, Any, get_args, get_origin

from typing_extensions import NotRequired, ReadOnly, Required


def unwrapped(hint: Any) -> tuple[Any, list[Any]]:
    """A key's type, and what `Annotated` adds to it."""
    extras: list[Any] = []
    while (origin := get_origin(hint)) in (Annotated, Required, NotRequired, ReadOnly) or hasattr(
        hint, "__value__"
    ):
        hint, *more = get_args(hint) if origin else [hint.__value__]  # the latter is a `type` alias
        extras[:0] = more
    return hint, extras
