"""What the server may use of `studio`."""

from rotonda.studio._pages import router as pages
from rotonda.studio._revising import revise

__all__ = ["pages", "revise"]
