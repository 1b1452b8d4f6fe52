"""Stateful AI workflows as explicit graphs. Start with `rotonda.graph.StateGraph`."""

__version__ = "0.2.0"
