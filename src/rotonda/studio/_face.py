"""What the server may use of `studio`."""

from rotonda.studio._pages import front_door
from rotonda.studio._pages import router as pages
from rotonda.studio._revising import UnfitEditError, revise

__all__ = ["UnfitEditError", "front_door", "pages", "revise"]
