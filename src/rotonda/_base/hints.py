"""Reading type annotations."""

import inspect
import sys
from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any, get_args, get_origin

from typing_extensions import NotRequired, ReadOnly, Required

if sys.version_info >= (3, 14):
    # Reading annotations evaluates them, and a name may be for type checkers only.
    from annotationlib import Format, get_annotations

    signature = partial(inspect.signature, annotation_format=Format.FORWARDREF)
    annotations_of = partial(get_annotations, format=Format.FORWARDREF)
else:
    signature = inspect.signature

    def annotations_of(owner: Any) -> Mapping[str, Any]:
        return getattr(owner, "__annotations__", {})


def unwrapped(hint: Any) -> tuple[Any, list[Any]]:
    """A key's type, and what `Annotated` adds to it."""
    extras: list[Any] = []
    while (origin := get_origin(hint)) in (Annotated, Required, NotRequired, ReadOnly) or hasattr(
        hint, "__value__"
    ):
        hint, *more = get_args(hint) if origin else [hint.__value__]  # the latter is a `type` alias
        extras[:0] = more
    return hint, extras
