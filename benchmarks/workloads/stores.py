"""Long-term memory. Each search follows a write, so what a store keeps in memory is never quite current."""

import sqlite3
from contextlib import closing

from harness import Library, Row, Setup, Size, expect, workload

DIMENSIONS = 384
BATCH = 1000


def embed(texts: list[str]) -> list[list[float]]:
    """The same random vector for the same digits."""
    from numpy.random import default_rng

    seeds = (int("".join(filter(str.isdigit, text))) for text in texts)
    return [default_rng(seed).standard_normal(DIMENSIONS).tolist() for seed in seeds]


@workload(
    Row(f"a write and a semantic search in {{size}} items of {DIMENSIONS} dimensions, SQLite", "ms", 1),
    size=Size(100_000, "items", grow_from=10_000),
)
def semantic_search(lib: Library) -> Setup:
    driver = sqlite3
    if lib.name == "langgraph" and not hasattr(sqlite3.Connection, "load_extension"):
        import sqlean as driver  # LangGraph's store needs an extension, which this Python cannot load

    with closing(driver.connect(str(lib.database), isolation_level=None, check_same_thread=False)) as file:
        index = {"dims": DIMENSIONS, "embed": embed, "fields": ["text"]}
        store, put = lib("store.sqlite").SqliteStore(file, index=index), lib("store.base").PutOp
        store.setup()
        for start in range(0, lib.size, BATCH):
            numbers = range(start, min(start + BATCH, lib.size))
            store.batch([put(("notes",), f"{n:07}", {"text": f"note {n}"}) for n in numbers])

        def search(number: int) -> None:
            wanted = f"note {lib.size + number}"
            store.put(("notes",), f"{number * 7919 % lib.size:07}", {"text": wanted})
            found = store.search(("notes",), query=wanted)
            expect((len(found), found[0].value["text"]), (min(10, lib.size), wanted))

        yield search
