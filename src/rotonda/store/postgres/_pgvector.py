"""Scoring in the database. Vectors are plain arrays, so that pgvector can be added at any time."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from rotonda._sql import Database, Run
from rotonda._sql.postgres import PostgresDatabase
from rotonda.errors import StorageError
from rotonda.store._semantic import Vector
from rotonda.store._tables import Hit, Where

# The operator, the end of its class's name, and the score at distance zero.
_DISTANCES = {"cosine": ("<=>", "cosine", 1), "l2": ("<->", "l2", 0), "inner_product": ("<#>", "ip", 0)}
_INDEX_SETTINGS = {
    "flat": {},
    "hnsw": {"m": "m", "ef_construction": "ef_construction"},
    "ivfflat": {"nlist": "lists"},
}
_FIND = "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'vector'"
_SOURCE = "@store_vectors JOIN @store USING (namespace, key)"
_SETUP_LOCK = int.from_bytes(b"rotondav", "big")


class PgVector:
    def __init__(self, config: Mapping[str, Any]) -> None:
        settings = dict(config.get("ann_index_config") or {"kind": "flat"})
        self.distance_type = _one_of("distance_type", config.get("distance_type", "cosine"), _DISTANCES)
        self.kind = _one_of("kind", settings.pop("kind", "hnsw"), _INDEX_SETTINGS)
        self.type = _one_of("vector_type", settings.pop("vector_type", "vector"), ("vector", "halfvec"))
        names = _INDEX_SETTINGS[self.kind]
        self.settings = {names[_one_of("A setting", name, names)]: int(n) for name, n in settings.items()}
        self.dims = int(config.get("dims") or 0)
        if self.kind != "flat" and self.dims < 1:
            raise ValueError("ann_index_config needs 'dims', the length of a vector, beside it in the index.")
        self.schema: str | None = None  # the extension's, once it is found

    def set_up(self, database: PostgresDatabase) -> None:
        """Turn the extension on if the server has it and this user may, and build any index asked for."""
        if not database.query(_FIND) and database.query(
            "SELECT 1 FROM pg_available_extensions WHERE name = 'vector'"
        ):
            with suppress(StorageError):
                _define(database, "CREATE EXTENSION IF NOT EXISTS vector")
        self.schema = next((schema for (schema,) in database.query(_FIND)), None)
        if self.kind == "flat":
            return
        if self.schema is None:
            raise StorageError(
                f"{database.name} has no pgvector, which ann_index_config needs. Install it and run "
                "CREATE EXTENSION vector, or leave ann_index_config out for an exact search."
            )
        measure = _DISTANCES[self.distance_type][1]
        name = f"rotonda_store_{self.kind}_{self.type}_{measure}_{self.dims}"
        # Looking first spares a user who does not own the table.
        if not database.query(
            "SELECT 1 FROM pg_indexes WHERE indexname = ? AND schemaname = coalesce(?, current_schema())",
            (name, database.schema),
        ):
            settings = ", ".join(f"{setting} = {number}" for setting, number in self.settings.items())
            _define(
                database,
                f"CREATE INDEX IF NOT EXISTS {name} ON @store_vectors USING {self.kind} "
                f"(({self._cast('embedding', self.dims)}) {self.schema}.{self.type}_{measure}_ops) "
                f"{f'WITH ({settings})' if settings else ''} WHERE cardinality(embedding) = {self.dims}",
            )

    def nearest(self, database: Database, where: Where, query: Vector, expected: int) -> Iterator[Hit]:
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
        attempts = [(exact, few), (exact, None)]
        if self.kind != "flat":  # an index looks at a few candidates, which may all lie in other namespaces
            attempts.insert(0, (f"SELECT namespace, key, {distance} {rows} ORDER BY 3 LIMIT ?", few))
        seen = set()
        for sql, limit in attempts:
            found = database.query(sql, (str(list(query)), *where.parameters, limit))
            if sql is not exact and len({row[:2] for row in found}) < expected:
                continue
            for namespace, key, away in found:
                if (namespace, key) not in seen and away == away:  # not NaN
                    seen.add((namespace, key))
                    yield Hit(namespace, key, best - away)
            if sql is exact and len(found) < few:
                return

    def _cast(self, expression: str, dims: int) -> str:
        return f"{expression}::{self.schema}.{self.type}({dims})"


def _define(database: Database, sql: str) -> None:
    def work(run: Run) -> None:
        run("SELECT pg_advisory_xact_lock(?)", (_SETUP_LOCK,))  # IF NOT EXISTS alone loses a race
        run(sql, ())

    database.transact(work)


def _one_of(what: str, value: str, allowed: Any) -> str:
    if value not in allowed:
        raise ValueError(f"{what} in the store's index must be one of {list(allowed)}, not {value!r}.")
    return value
