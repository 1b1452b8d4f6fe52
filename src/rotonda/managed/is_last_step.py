from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

__all__ = ["IsLastStep", "RemainingSteps"]


@dataclass(frozen=True)
class Managed:
    """Marks a key whose value follows from the number of steps that the run has left."""

    compute: Callable[[int], Any]


IsLastStep = Annotated[bool, Managed(lambda remaining: remaining == 1)]
RemainingSteps = Annotated[int, Managed(lambda remaining: remaining)]
