"""An approximate pgvector index: what was asked for, when it is built, and how widely a search looks in it."""

from __future__ import annotations

import logging
import math
from collections.abc import Mapping
from typing import Any

from rotonda._sql import Run
from rotonda._sql.postgres import PostgresDatabase
from rotonda.errors import StorageError

_SETTINGS = {
    "flat": {},
    "hnsw": {"m": "m", "ef_construction": "ef_construction"},
    "ivfflat": {"nlist": "lists"},
}
_MOST_DIMS = {"vector": 2000, "halfvec": 4000}  # that pgvector can index
# An ivfflat index learns its lists from the vectors that are there when it is built.
_FEWEST_VECTORS, _VECTORS_PER_LIST, _OUTGROWN = 10_000, 50, 4
_FIND = """
    SELECT obj_description(pg_class.oid, 'pg_class') FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE relname = ? AND nspname = coalesce(?, current_schema())"""


class Index:
    def __init__(self, database: PostgresDatabase, config: Mapping[str, Any], measure: str) -> None:
        settings = dict(config.get("ann_index_config") or {"kind": "flat"})
        self.kind = one_of("kind", settings.pop("kind", "hnsw"), _SETTINGS)
        self.dims = int(config.get("dims") or 0)
        fitting = "halfvec" if self.kind != "flat" and self.dims > _MOST_DIMS["vector"] else "vector"
        self.type = one_of("vector_type", settings.pop("vector_type", fitting), _MOST_DIMS)
        names = _SETTINGS[self.kind]
        self._settings = {names[one_of("A setting", name, names)]: int(n) for name, n in settings.items()}
        if self.kind != "flat" and self.dims < 1:
            raise ValueError("ann_index_config needs 'dims', the length of a vector, beside it in the index.")
        if self.kind != "flat" and self.dims > _MOST_DIMS[self.type]:
            raise ValueError(
                f"'dims' is {self.dims}, and pgvector indexes a 'vector' of at most {_MOST_DIMS['vector']} numbers "
                f"or a 'halfvec' of {_MOST_DIMS['halfvec']}. Choose a vector_type that fits, ask the model for "
                "shorter vectors, or leave ann_index_config out for an exact search."
            )
        self._database = database
        self._measure = measure
        self._name = f"rotonda_store_{self.kind}_{self.type}_{measure}_{self.dims}"

    def breadth(self, wanted: int) -> str | None:
        """The setting under which the index finds that many. None if there is no index to rely on."""
        if self.kind == "hnsw":
            return f"hnsw.ef_search = {min(max(wanted, 100), 1000)}"
        lists = self._training(self._database.query)[1] if self.kind == "ivfflat" else 0
        return f"ivfflat.probes = {math.ceil(2 * math.sqrt(lists))}" if lists else None

    def build_if_due(self, extension: str) -> None:
        """Looking first spares a user who does not own the table."""
        database = self._database
        if self.kind == "hnsw" and not database.query(_FIND, (self._name, database.schema)):
            database.define(
                lambda run: run(self._creation(self._name, extension, self._settings), ()), slow=True
            )
        elif self.kind == "ivfflat" and self._is_outgrown(database.query):
            try:
                database.define(lambda run: self._train(run, extension), slow=True)
            except StorageError as error:  # searches work without it
                logging.getLogger("rotonda").warning("The store's ivfflat index was not built: %s", error)

    def _training(self, run: Run) -> tuple[int, int]:
        """The numbers of vectors and of lists that the ivfflat index was built with, from its comment."""
        [(comment,)] = run(_FIND, (self._name, self._database.schema)) or [(None,)]
        match (comment or "").split():
            case [vectors, "vectors", "in", lists, "lists"]:
                return int(vectors), int(lists)
        return 0, 0

    def _vectors_needed(self, run: Run) -> int:
        for_lists = _VECTORS_PER_LIST * self._settings.get("lists", 0)
        return max(for_lists or _FEWEST_VECTORS, _OUTGROWN * self._training(run)[0])

    def _is_outgrown(self, run: Run) -> bool:
        return bool(run("SELECT 1 FROM @store_vectors OFFSET ? LIMIT 1", (self._vectors_needed(run) - 1,)))

    def _train(self, run: Run, extension: str) -> None:
        [(vectors,)] = run(
            f"SELECT count(*) FROM @store_vectors WHERE cardinality(embedding) = {self.dims}", ()
        )
        if vectors < self._vectors_needed(run):  # another process was quicker, or some have another length
            return
        lists = self._settings.get("lists") or min(vectors // 1000, math.isqrt(vectors))
        index = self._name.replace("rotonda_", "@")  # in the store's schema
        # Dropping keeps readers out until the commit, so it comes last.
        run(self._creation(f"{self._name}_new", extension, {"lists": lists}), ())
        run(f"DROP INDEX IF EXISTS {index}", ())
        run(f"ALTER INDEX {index}_new RENAME TO {self._name}", ())
        run(f"COMMENT ON INDEX {index} IS '{vectors} vectors in {lists} lists'", ())

    def _creation(self, name: str, extension: str, settings: Mapping[str, int]) -> str:
        options = ", ".join(f"{setting} = {number}" for setting, number in settings.items())
        return (
            f"CREATE INDEX IF NOT EXISTS {name} ON @store_vectors USING {self.kind} "
            f"((embedding::{extension}.{self.type}({self.dims})) {extension}.{self.type}_{self._measure}_ops) "
            f"{f'WITH ({options})' if options else ''} WHERE cardinality(embedding) = {self.dims}"
        )


def one_of(what: str, value: str, allowed: Any) -> str:
    if value not in allowed:
        raise ValueError(f"{what} in the store's index must be one of {list(allowed)}, not {value!r}.")
    return value
