"""Calling a function that makes a graph, with the config, a `ServerRuntime`, both or neither."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, is_dataclass
from typing import Any, Literal, get_args, get_type_hints

from rotonda._base.hints import signature
from rotonda._base.optional import is_model_class
from rotonda.server._auth.users import CALLER, user_of

Access = Literal["threads.create_run", "threads.update", "threads.read", "assistants.read"]


@dataclass(frozen=True)
class ServerRuntime:
    """What a factory gets for `langgraph_sdk.runtime.ServerRuntime`."""

    access_context: Access
    user: Any
    store: Any
    context: Any = None

    @property
    def execution_runtime(self) -> ServerRuntime | None:
        """None unless the graph is about to run, so that a factory can skip costly set-up."""
        return self if self.access_context == "threads.create_run" else None

    def ensure_user(self) -> Any:
        if self.user is None:
            raise PermissionError(
                "This graph needs a user, and nobody is signed in. Give the server an auth."
            )
        return self.user


class Factory:
    def __init__(self, make: Callable[..., Any], store: Any) -> None:
        self._make, self._store = make, store
        self._parameters = [*signature(make).parameters.values()]
        self._runtime = next(filter(_is_runtime, self._parameters), None)
        self._config = next((each for each in self._parameters if each is not self._runtime), None)

    def __call__(self, config: Mapping[str, Any], access: Access, context: Any) -> Any:
        configurable, caller = config.get("configurable", {}), CALLER.get()
        if "langgraph_auth_user" not in configurable and caller and not caller.is_anonymous:
            configurable = {**configurable, "langgraph_auth_user": user_of(caller)}
            configurable.update(langgraph_auth_user_id=caller.identity)
            configurable.update(langgraph_auth_permissions=[*caller.permissions])
        runtime = ServerRuntime(
            access, configurable.get("langgraph_auth_user"), self._store, self._typed(context)
        )
        given = [
            (each, runtime if each is self._runtime else {**config, "configurable": configurable})
            for each in self._parameters
            if each is self._runtime or each is self._config
        ]
        by_name = {each.name: value for each, value in given if each.kind is each.KEYWORD_ONLY}
        return self._make(*(value for each, value in given if each.name not in by_name), **by_name)

    def _typed(self, context: Any) -> Any:
        """As the `Context` of `ServerRuntime[Context]`."""
        if self._runtime is None or context is None:
            return context
        try:
            hint = get_type_hints(self._make).get(self._runtime.name)
        except (NameError, TypeError):  # imported only for type checkers
            return context
        for kind in get_args(hint):
            if isinstance(kind, type) and (is_dataclass(kind) or is_model_class(kind)):
                return kind(**context)
        return context


def _is_runtime(parameter: inspect.Parameter) -> bool:
    if parameter.annotation is parameter.empty:
        return parameter.name == "runtime"
    return "ServerRuntime" in str(parameter.annotation)
