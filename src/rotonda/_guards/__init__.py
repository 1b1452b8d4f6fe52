"""The guard rails: what is legal, and probably not what its author meant. This module is a plan's `Guard`."""

from rotonda._guards import bytecode
from rotonda._guards.complaints import subject
from rotonda._guards.in_place import check_node, check_router, check_step, remember
from rotonda._guards.missing_keys import explain_missing_key
from rotonda._guards.updates import inspect_edit, inspect_end, inspect_input, inspect_result

__all__ = [
    "bytecode",
    "check_node",
    "check_router",
    "check_step",
    "explain_missing_key",
    "inspect_edit",
    "inspect_end",
    "inspect_input",
    "inspect_result",
    "remember",
    "subject",
]
