"""The settings of the SQL stores, as types for annotations."""

from typing import Any, Literal

from typing_extensions import TypedDict

from rotonda.store.base import IndexConfig


class PoolConfig(TypedDict, total=False):
    min_size: int
    max_size: int | None
    kwargs: dict[str, Any]


class ANNIndexConfig(TypedDict, total=False):
    kind: Literal["hnsw", "ivfflat", "flat"]
    vector_type: Literal["vector", "halfvec"]


class HNSWConfig(ANNIndexConfig, total=False):
    m: int
    ef_construction: int


class IVFFlatConfig(ANNIndexConfig, total=False):
    nlist: int


class PostgresIndexConfig(IndexConfig, total=False):
    ann_index_config: ANNIndexConfig
    distance_type: Literal["l2", "inner_product", "cosine"]
