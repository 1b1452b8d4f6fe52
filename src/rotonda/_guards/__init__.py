"""Guard rails: programs that are legal, and probably not what their author meant."""

__all__ = ["bytecode"]
