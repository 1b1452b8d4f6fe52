"""What the built-in stores do with paths, models and namespaces, for a store of your own."""

from __future__ import annotations

from typing import Any

from rotonda.store._ops import ListNamespacesOp, Op, SearchOp, checked_labels
from rotonda.store._semantic import STEP, as_embeddings, texts_at


def tokenize_path(path: str) -> list[str]:
    """The steps of a path: `a[0].b` has `a`, `[0]` and `b`."""
    return STEP.findall(path)


def get_text_at_path(obj: Any, path: str | list[str]) -> list[str]:
    """The texts to embed at one of an index's `fields`, or at its steps."""
    return texts_at(obj, path if isinstance(path, str) else ".".join(path))


def ensure_embeddings(embed: Any) -> Any:
    """LangChain's `Embeddings` for what an index takes as `embed`."""
    from rotonda.store.base.embed import EmbeddingsLambda

    is_function = callable(embed) and not hasattr(embed, "embed_documents")
    return EmbeddingsLambda(embed) if is_function else as_embeddings(embed)


def validate_op_namespace(op: Op) -> None:
    """Raise `InvalidNamespaceError` if the operation has a label that is empty, is no string or has a period."""
    if isinstance(op, ListNamespacesOp):
        for condition in op.match_conditions or ():
            checked_labels(condition.path)
    else:
        checked_labels(op.namespace_prefix if isinstance(op, SearchOp) else op.namespace)
