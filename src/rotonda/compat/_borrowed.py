"""Names that a module of LangGraph merely imports. Editors suggest them from there, so programs do it too."""

from __future__ import annotations

from rotonda.compat import _names
from rotonda.compat._missing import reason_for

_LENDERS = (
    *("types", "errors", "constants", "typing", "runtime", "config", "callbacks", "channels", "graph"),
    *("graph.message", "graph.state", "cache.base", "store.base", "store.base.batch", "store.base.embed"),
    *("checkpoint.base", "checkpoint.serde.base", "checkpoint.serde.jsonplus", "checkpoint.serde.encrypted"),
)
_OF_LANGCHAIN = {
    "callbacks": "BaseCallbackHandler BaseCallbackManager",
    "language_models": "BaseChatModel LanguageModelLike",
    "messages": "AIMessage BaseMessage BaseMessageChunk HumanMessage RemoveMessage SystemMessage ToolCall "
    "ToolMessage convert_to_messages message_chunk_to_message",
    "runnables": "Runnable RunnableBinding RunnableConfig RunnableSequence",
    "runnables.config": "var_child_runnable_config",
    "tools": "BaseTool InjectedToolArg ToolException",
}


def lender_of(module: str, name: str) -> str | None:
    """The full name of the module that has what `module` does not define itself."""
    if (
        not module
        or name.startswith("_")
        or reason_for(module, name)
        or _names.has_module(f"{module}.{name}")
    ):
        return None
    for home, names in _OF_LANGCHAIN.items():
        if name in names.split():
            return f"langchain_core.{home}"
    if name == "ToolNode":  # its module needs LangChain, so it is not searched for other names
        return f"{_names.ROOT}.prebuilt"
    for home in (*_LENDERS, *_names.ALIAS_ONLY):
        if name in _names.ALIAS_ONLY.get(home, ()) or (
            home in _LENDERS and name in _names.public_names(home)
        ):
            return f"{_names.ROOT}.{home}"
    return None
