from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

__all__ = ["IsLastStep", "RemainingSteps"]


@dataclass(frozen=True)
class Managed:
    """Marks a key whose value follows from the number of steps that the run has left."""

    compute: Callable[[int], Any]


IsLastStepManager = Managed(lambda remaining: remaining == 1)
RemainingStepsManager = Managed(lambda remaining: remaining)

IsLastStep = Annotated[bool, IsLastStepManager]
RemainingSteps = Annotated[int, RemainingStepsManager]
