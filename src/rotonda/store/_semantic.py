"""Semantic search: which texts of a value are embedded, by what, and how vectors compare."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from rotonda._base.printable import json_text
from rotonda.errors import MissingExtraError

Vector: TypeAlias = Sequence[float]

STEP = re.compile(r"\{[^}]*\}|\[[^\]]*\]|[^.\[{]+")


def texts_at(value: Any, path: str) -> list[str]:
    """The texts at a path such as `a.b`, `items[0]`, `items[*].title`, `*` or `{a,b}`. `$` is the whole."""
    return [_as_text(found) for found in _follow(value, path) if found is not None]


def _follow(value: Any, path: str) -> list[Any]:
    found = [value]
    for step in STEP.findall("" if path == "$" else path):
        found = [child for parent in found for child in _children(parent, step)]
    return found


def _children(value: Any, step: str) -> Iterator[Any]:
    if step.startswith("{"):
        for path in step[1:-1].split(","):
            yield from _follow(value, path.strip())
    elif isinstance(value, Mapping):
        yield from value.values() if step == "*" else [value.get(step)]
    elif isinstance(value, list | tuple):
        if step in ("*", "[*]"):
            yield from value
        elif re.fullmatch(r"\[-?\d+\]", step) and -len(value) <= (place := int(step[1:-1])) < len(value):
            yield value[place]


def _as_text(value: Any) -> str:
    if isinstance(value, dict | list | tuple):
        return json_text(value, sort_keys=True)
    return str(value)


def as_embeddings(embed: Any) -> Any:
    """An object with the four methods of LangChain's `Embeddings`."""
    if isinstance(embed, str):
        from importlib import import_module

        try:
            return import_module("langchain.embeddings").init_embeddings(embed)
        except ModuleNotFoundError as error:
            raise MissingExtraError(
                f"Naming the embedding model {embed!r} needs the package 'langchain' and the provider's. "
                "Install them, or pass a function as 'embed'."
            ) from error
    if hasattr(embed, "aembed_documents"):
        return embed
    if hasattr(embed, "embed_documents"):
        return Functions(embed.embed_documents, lambda texts: [embed.embed_query(texts[0])])
    if callable(embed):
        return Functions(embed, embed)
    raise ValueError(
        "A store's index needs 'embed': a function from a list of texts to a list of vectors, sync or "
        f"async, a LangChain Embeddings, or 'provider:model'. Got {embed!r}."
    )


class Functions:
    """Functions from texts to vectors, which serve sync and async callers whichever kind they are."""

    def __init__(self, documents: Callable[[list[str]], Any], queries: Callable[[list[str]], Any]) -> None:
        self._documents = documents
        self._queries = queries

    def embed_documents(self, texts: list[str]) -> Any:
        return _waited_for(self._documents(texts))

    def embed_query(self, text: str) -> Any:
        return _waited_for(self._queries([text]))[0]

    async def aembed_documents(self, texts: list[str]) -> Any:
        return await _off_the_loop(self._documents, texts)

    async def aembed_query(self, text: str) -> Any:
        return (await _off_the_loop(self._queries, [text]))[0]


async def _off_the_loop(function: Callable[[list[str]], Any], texts: list[str]) -> Any:
    import asyncio

    result = await asyncio.to_thread(function, texts)
    return await result if isinstance(result, Awaitable) else result


def _waited_for(result: Any) -> Any:
    if not isinstance(result, Awaitable):
        return result
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    async def wait() -> Any:
        return await result

    with ThreadPoolExecutor(1) as elsewhere:  # this thread may be running a loop already
        return elsewhere.submit(asyncio.run, wait()).result()


def as_vector(numbers: Any) -> Vector:
    vector = tuple(map(float, numbers))
    if not vector or not all(map(math.isfinite, vector)):
        raise ValueError(
            "The store's 'embed' returned a vector that is empty or not finite. Nothing was stored."
        )
    return vector


def _dot(a: Vector, b: Vector) -> float:
    product: float = math.sumprod(a, b) if hasattr(math, "sumprod") else sum(map(operator.mul, a, b))
    return product


def scorer(query: Vector, distance_type: str = "cosine") -> Callable[[Vector], float]:
    """How close a vector is to `query`. Higher is closer."""
    if distance_type == "l2":
        return lambda vector: -math.dist(query, vector)
    if distance_type == "inner_product":
        return lambda vector: _dot(query, vector)
    length = math.hypot(*query)
    return lambda vector: _dot(query, vector) / (length * math.hypot(*vector) or 1.0)
