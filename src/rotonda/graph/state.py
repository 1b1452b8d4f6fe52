"""The builder, and what it compiles to."""

from rotonda.constants import END, START
from rotonda.graph._builder import StateGraph
from rotonda.graph._compiled import CompiledStateGraph

__all__ = ["END", "START", "CompiledStateGraph", "StateGraph"]
