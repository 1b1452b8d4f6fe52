"""What other packages may use of `graph`, beside its public names."""

from rotonda.graph._arguments import renamed_arguments
from rotonda.graph._builder import StateGraph
from rotonda.graph._callee import (
    Callee,
    arguments,
    injected_parameters,
    is_async,
    is_runnable,
    name_of,
    sync_call_error,
)
from rotonda.graph._calls import prepare
from rotonda.graph._compile import keys_of, retry_policies
from rotonda.graph._compiled import CompiledGraph
from rotonda.graph._config import for_run, merge
from rotonda.graph._json_schema import declared, json_schema, key_adapters
from rotonda.graph._naming import UNNAMED, is_unnamed
from rotonda.graph._specs import NodeSpec
from rotonda.graph._updates import UpdateReader
from rotonda.graph._upkeep import UNFINISHED, problem_of

__all__ = [
    "UNFINISHED",
    "UNNAMED",
    "Callee",
    "CompiledGraph",
    "NodeSpec",
    "StateGraph",
    "UpdateReader",
    "arguments",
    "declared",
    "for_run",
    "injected_parameters",
    "is_async",
    "is_runnable",
    "is_unnamed",
    "json_schema",
    "key_adapters",
    "keys_of",
    "merge",
    "name_of",
    "prepare",
    "problem_of",
    "renamed_arguments",
    "retry_policies",
    "sync_call_error",
]
