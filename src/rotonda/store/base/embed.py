"""Embedding helpers for a store of your own. Needs the `langchain` extra."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, TypeAlias

from rotonda._base.optional import require
from rotonda.store._semantic import Functions
from rotonda.store.base import ensure_embeddings, get_text_at_path, tokenize_path

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings
else:
    Embeddings = require("langchain_core.embeddings", "langchain", __name__).Embeddings

__all__ = [
    "AEmbeddingsFunc",
    "EmbeddingsFunc",
    "EmbeddingsLambda",
    "ensure_embeddings",
    "get_text_at_path",
    "tokenize_path",
]

EmbeddingsFunc: TypeAlias = Callable[[Sequence[str]], list[list[float]]]
AEmbeddingsFunc: TypeAlias = Callable[[Sequence[str]], Awaitable[list[list[float]]]]


class EmbeddingsLambda(Functions, Embeddings):
    """A function from texts to vectors, sync or async, as LangChain's `Embeddings`."""

    def __init__(self, func: EmbeddingsFunc | AEmbeddingsFunc) -> None:
        super().__init__(func, func)
