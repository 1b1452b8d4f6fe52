"""Running one scenario with tools or agents on both libraries."""

import asyncio
import re
import warnings
from importlib import import_module
from types import SimpleNamespace

from langchain_core.messages import BaseMessage
from pydantic import BaseModel

_MODULES = (
    "prebuilt.chat_agent_executor prebuilt.tool_node checkpoint.memory store.memory runtime types graph"
)


def _library(name):
    names = {}
    for part in _MODULES.split():
        names.update(vars(import_module(f"{name}.{part}")))
    return SimpleNamespace(**names)


PEERS = _library("rotonda"), _library("langgraph")


def alike(program):
    """What `program` returns or raises on Rotonda, as plain data, once that is known to equal LangGraph's."""

    def outcome(lib):
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "create_react_agent has been moved")
                return plain(program(lib))
        except (AssertionError, AttributeError, NameError):  # the scenario itself is broken
            raise
        except Exception as error:
            return f"raised {type(error).__name__}"

    ours, theirs = map(outcome, PEERS)
    assert ours == theirs, f"\n{ours}\n{theirs}"
    return ours


def run_alone(lib, node, input):
    """The result of a node outside any graph, which is the same for sync and async callers."""
    config = {"configurable": {"__pregel_runtime": lib.Runtime()}}
    result = node.invoke(input, config)
    assert plain(asyncio.run(node.ainvoke(input, config))) == plain(result)
    return result


def plain(value):
    if isinstance(value, BaseMessage):
        return value.model_dump(exclude={"id"}, exclude_defaults=True) | {"type": value.type}
    if parts := {"Command": "graph update goto", "Send": "node arg", "Interrupt": "value"}.get(
        type(value).__name__
    ):
        return {name: plain(getattr(value, name)) for name in parts.split()}
    if isinstance(value, (dict, BaseModel)):
        return {key: plain(item) for key, item in dict(value).items()}
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    return (
        re.sub(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "<id>", value)
        if isinstance(value, str)
        else value
    )
