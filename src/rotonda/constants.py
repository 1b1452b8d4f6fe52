"""Names with a fixed meaning in every graph."""

from typing import Final

__all__ = ["END", "START", "TAG_HIDDEN", "TAG_NOSTREAM"]

START: Final = "__start__"
"""Where a run enters the graph."""

END: Final = "__end__"
"""Where a branch leaves the graph."""

TAG_NOSTREAM: Final = "nostream"
"""Keeps a chat model's tokens out of the `messages` stream."""

TAG_HIDDEN: Final = "langsmith:hidden"
"""Keeps a step out of streams and traces."""

INTERRUPT: Final = "__interrupt__"
ROOT: Final = "__root__"  # the one key of a state that is a bare type
