"""Test a graph with no model, no person and no waiting. It works with any test runner."""

from rotonda.testing._clock import Clock
from rotonda.testing._coverage import EdgeCoverage
from rotonda.testing._crashes import crash_at_every_step
from rotonda.testing._model import scripted_model
from rotonda.testing._nodes import NodeOutcome, replace_nodes, run_node
from rotonda.testing._replays import assert_replays
from rotonda.testing._running import NO_ANSWER, Outcome, arun, run
from rotonda.testing._thread_files import save_thread

__all__ = [
    "NO_ANSWER",
    "Clock",
    "EdgeCoverage",
    "NodeOutcome",
    "Outcome",
    "arun",
    "assert_replays",
    "crash_at_every_step",
    "replace_nodes",
    "run",
    "run_node",
    "save_thread",
    "scripted_model",
]
