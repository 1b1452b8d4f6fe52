"""Brings threads and long-term memory over from LangGraph's tables. `docs/from-langgraph.md` is the manual."""

from rotonda.importer._langgraph import import_langgraph
from rotonda.importer._report import ImportReport

__all__ = ["ImportReport", "import_langgraph"]
