"""Ready-made nodes and agents for models that call tools."""

from rotonda._base.optional import require

require("langchain_core", "langchain", "rotonda.prebuilt")

from rotonda.prebuilt.chat_agent_executor import create_react_agent  # noqa: E402
from rotonda.prebuilt.tool_node import (  # noqa: E402
    InjectedState,
    InjectedStore,
    ToolNode,
    ToolRuntime,
    tools_condition,
)

__all__ = [
    "InjectedState",
    "InjectedStore",
    "ToolNode",
    "ToolRuntime",
    "create_react_agent",
    "tools_condition",
]
