"""Small graphs, and what they warn of."""

import linecache
import warnings
from itertools import pairwise

from rotonda.errors import RotondaWarning
from rotonda.graph import END, START, StateGraph

THREAD = {"configurable": {"thread_id": "t"}}


def chain(schema, **nodes):
    builder = StateGraph(schema)
    for name, node in nodes.items():
        builder.add_node(name, node)
    for start, end in pairwise([START, *nodes, END]):
        builder.add_edge(start, end)
    return builder


def warnings_of(call, *args, **kwargs):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        call(*args, **kwargs)
    return [warning for warning in caught if warning.category is RotondaWarning]


def source_at(file, line):
    return linecache.getline(file, line).strip()


def notes_of(graph, node):
    """The notes of each stored run of `node` on THREAD, oldest first."""
    from rotonda.checkpoint._ledger import ledger_of

    saved = sorted(ledger_of(graph.checkpointer).read("t", ""), key=lambda saved: saved.step.id)
    return [task.notes or {} for each in saved for task in each.step.ran if task.node == node]
