"""Scoring in the database. Vectors are plain arrays, so that pgvector can be added at any time."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from rotonda._sql import Row
from rotonda._sql.postgres import PostgresDatabase
from rotonda.errors import StorageError
from rotonda.store._semantic import Vector
from rotonda.store._tables import Hit, Where
from rotonda.store.postgres._index import Index, one_of

# The operator, the end of its class's name, and the score at distance zero.
_DISTANCES = {"cosine": ("<=>", "cosine", 1), "l2": ("<->", "l2", 0), "inner_product": ("<#>", "ip", 0)}
_FIND = "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'vector'"
_SOURCE = "@store_vectors JOIN @store USING (namespace, key)"


class PgVector:
    def __init__(self, database: PostgresDatabase, config: Mapping[str, Any]) -> None:
        self._database = database
        self.distance_type = one_of("distance_type", config.get("distance_type", "cosine"), _DISTANCES)
        self.index = Index(database, config, _DISTANCES[self.distance_type][1])
        self.schema: str | None = None  # the extension's, once it is found

    def set_up(self) -> None:
        """Turn the extension on if the server has it and this user may, and build any index asked for."""
        database = self._database
        if not database.query(_FIND) and database.query(
            "SELECT 1 FROM pg_available_extensions WHERE name = 'vector'"
        ):
            with suppress(StorageError):
                database.define(lambda run: run("CREATE EXTENSION IF NOT EXISTS vector", ()))
        self.schema = next((schema for (schema,) in database.query(_FIND)), None)
        if self.index.kind == "flat":
            return
        if self.schema is None:
            raise StorageError(
                f"{database.name} has no pgvector, which ann_index_config needs. Install it and run "
                "CREATE EXTENSION vector, or leave ann_index_config out for an exact search."
            )
        self.index.build_if_due(self.schema)

    def nearest(self, where: Where, query: Vector, expected: int) -> Iterator[Hit]:
        """Asks for a few, and for more only while the caller goes on, as it does under a narrow filter."""
        operator, _, best = _DISTANCES[self.distance_type]
        dims = len(query)
        # The subquery has the query's text parsed once, and not for each row.
        stored, asked = self._cast("embedding", dims), f"(SELECT {self._cast('?', dims)})"
        distance = f"{stored} OPERATOR({self.schema}.{operator}) {asked}"
        rows = f"FROM {_SOURCE} WHERE cardinality(embedding) = {dims} AND {where.sql}"
        # A vector of zeros has no angle to another, and scores 0.
        exact = (
            f"SELECT namespace, key, min(coalesce(nullif({distance}, 'NaN'), 1)) {rows} "
            "GROUP BY namespace, key ORDER BY 3, 1, 2 LIMIT ?"
        )
        few = min(4 * expected, 2**62)
        values = (str(list(query)), *where.parameters)

        def ever_more() -> Iterator[list[Row]]:
            if breadth := self.index.breadth(few):
                sql = f"SELECT namespace, key, {distance} {rows} ORDER BY 3 LIMIT ?"
                found = self._database.query_with(breadth, sql, (*values, few))
                if len({row[:2] for row in found}) >= expected:  # its candidates may lie in other namespaces
                    yield found
            yield (found := self._database.query(exact, (*values, few)))
            if len(found) == few:
                yield self._database.query(exact, (*values, None))

        seen = set()
        for found in ever_more():
            for namespace, key, away in found:
                if (namespace, key) not in seen and away == away:  # not NaN
                    seen.add((namespace, key))
                    yield Hit(namespace, key, best - away)

    def _cast(self, expression: str, dims: int) -> str:
        return f"{expression}::{self.schema}.{self.index.type}({dims})"
