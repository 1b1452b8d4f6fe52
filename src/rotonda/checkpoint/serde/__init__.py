"""How values are stored: which classes may be loaded, under which names, and whether they are encrypted."""

from rotonda._codec import register_former_name

__all__ = ["register_former_name"]
