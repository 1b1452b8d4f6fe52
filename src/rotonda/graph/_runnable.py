"""A compiled graph as a LangChain Runnable, without importing LangChain until a program asks for that."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from rotonda._base.context import Config
from rotonda._base.optional import loaded, require

if TYPE_CHECKING:
    from pydantic import BaseModel

    from rotonda.engine.plan import Plan

_USE_STREAM = (
    "Use stream() or astream() with stream_mode=[...] and version='v2' for typed parts, "
    "or astream_events(version='v2') for LangChain's events."
)


def _borrowed(name: str) -> Callable[..., Any]:
    """`Runnable`'s own method, which needs only `invoke`, `stream` and their async forms."""

    def method(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        runnable = require("langchain_core.runnables", "langchain", f"A graph's {name}()").Runnable
        return getattr(runnable, name)(self, *args, **kwargs)

    method.__name__ = method.__qualname__ = name
    method.__doc__ = f"LangChain's `Runnable.{name}`."
    return method


def is_subgraph(value: Any) -> bool:
    """Whether it is a compiled graph that stores its steps with those of a graph around it."""
    return issubclass(type(value), RunnableGraph) and value.checkpointer is not False


class RunnableGraph:
    plan: Plan
    name: str
    context_schema: Any

    @property  # type: ignore[misc]
    def __class__(self) -> type[Any]:
        """`isinstance(graph, Runnable)` reads this first, which is the last moment to register."""
        if (runnable := loaded("langchain_core.runnables.base", "Runnable")) is not None:
            runnable.register(RunnableGraph)
        return type(self)

    __or__ = _borrowed("__or__")
    __ror__ = _borrowed("__ror__")
    pipe = _borrowed("pipe")
    pick = _borrowed("pick")
    assign = _borrowed("assign")
    bind = _borrowed("bind")
    map = _borrowed("map")
    with_retry = _borrowed("with_retry")
    with_fallbacks = _borrowed("with_fallbacks")
    with_listeners = _borrowed("with_listeners")
    with_alisteners = _borrowed("with_alisteners")
    with_types = _borrowed("with_types")
    as_tool = _borrowed("as_tool")
    batch = _borrowed("batch")
    abatch = _borrowed("abatch")
    batch_as_completed = _borrowed("batch_as_completed")
    abatch_as_completed = _borrowed("abatch_as_completed")
    transform = _borrowed("transform")
    atransform = _borrowed("atransform")
    astream_log = _borrowed("astream_log")
    get_prompts = _borrowed("get_prompts")
    _astream_events_v1_v2 = _borrowed("_astream_events_v1_v2")  # newer releases' astream_events calls it

    def astream_events(
        self,
        input: Any,
        config: Config | None = None,
        *,
        version: str = "v2",
        transformers: Any = None,
        **options: Any,
    ) -> AsyncIterator[Any]:
        """LangChain's events for the run and all that it calls. `options` are its filters and those of `astream`."""
        if version == "v3" or transformers:
            raise NotImplementedError(
                f"Event streams of version 'v3' and transformers are not offered. {_USE_STREAM}"
            )
        return _borrowed("astream_events")(self, input, config, version=version, **options)  # type: ignore[no-any-return]

    def stream_events(self, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError(f"stream_events() is not offered. {_USE_STREAM}")

    # What it takes and returns

    @property
    def InputType(self) -> Any:
        from rotonda.graph._json_schema import declared

        return declared(self, "Input")

    @property
    def OutputType(self) -> Any:
        from rotonda.graph._json_schema import declared

        return declared(self, "Output")

    @property
    def input_schema(self) -> type[BaseModel]:
        return self.get_input_schema()

    @property
    def output_schema(self) -> type[BaseModel]:
        return self.get_output_schema()

    def get_input_schema(self, config: Config | None = None) -> type[BaseModel]:
        """A pydantic model of the input."""
        from rotonda.graph._json_schema import input_model

        return input_model(self.InputType, self.name + "Input")

    def get_output_schema(self, config: Config | None = None) -> type[BaseModel]:
        from rotonda.graph._json_schema import output_model

        return output_model(self)

    def get_input_jsonschema(self, config: Config | None = None) -> dict[str, Any]:
        """The input's JSON schema, with pydantic fields under their aliases.

        Pydantic writes it if it is installed, and otherwise msgspec, which gives no titles. Before Python
        3.12, a recursive `TypedDict` shows its nested occurrence only as an object.
        """
        from rotonda.graph._json_schema import of_graph

        return of_graph(self, "Input")

    def get_output_jsonschema(self, config: Config | None = None) -> dict[str, Any]:
        from rotonda.graph._json_schema import of_graph

        return of_graph(self, "Output")

    def get_context_jsonschema(self) -> dict[str, Any] | None:
        from rotonda.graph._json_schema import json_schema

        return None if self.context_schema is None else json_schema(self.context_schema, by_alias=True)

    @property
    def config_specs(self) -> list[Any]:
        return []

    def config_schema(self, *, include: Sequence[str] | None = None) -> type[BaseModel]:
        """A model of the config, with the context schema as `configurable` and the keys in `include`."""
        from rotonda.graph._json_schema import config_model

        return config_model(self.context_schema, include or (), self.name + "Config")

    def get_config_jsonschema(self, *, include: Sequence[str] | None = None) -> dict[str, Any]:
        return self.config_schema(include=include).model_json_schema()
