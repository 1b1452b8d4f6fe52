"""One way to talk to SQLite and PostgreSQL, shared by the savers, the store and the cache.

    from rotonda._sql import Tables, to_text
    from rotonda._sql.sqlite import open_sqlite          # a path, ":memory:", sqlite3 or aiosqlite connection
    from rotonda._sql.postgres import PostgresDatabase   # a URL, or a psycopg connection or pool

    NOTES = Tables("notes", 1, ["CREATE TABLE @notes (name TEXT PRIMARY KEY, body BYTEA) WITHOUT ROWID"])

    db = open_sqlite("app.db")
    db.ensure(NOTES)  # free after the first call
    db.write([("INSERT INTO @notes VALUES (?, ?)", [(to_text(name), body)])])
    rows = db.query("SELECT body FROM @notes WHERE name = ?", (to_text(name),))
    gone = db.transact(lambda run: run("DELETE FROM @notes RETURNING name", ()))

A change to released tables raises their version, and adds the way there, which `ensure` takes in one transaction:

    NOTES = Tables("notes", 2, [...], upgrades=[["ALTER TABLE @notes ADD COLUMN author TEXT"]])

Statements use `?` for parameters and `@name` for the table `rotonda_name` in the chosen schema. Tables are
declared with TEXT (ordered by bytes), BYTEA, BIGINT and DOUBLE PRECISION. Every method blocks, is safe in
any thread and after a fork, and reports a failure as a `StorageError`. Async callers use a worker thread.
"""

from rotonda._sql.database import Database, Guard, Row, Run, Statement, Tables, newer_format
from rotonda._sql.text import from_text, to_text

__all__ = [
    "Database",
    "Guard",
    "Row",
    "Run",
    "Statement",
    "Tables",
    "from_text",
    "newer_format",
    "postgres",
    "postgres_pool",
    "sqlite",
    "to_text",
]
