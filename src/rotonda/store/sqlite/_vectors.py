"""Scoring with numpy. sqlite-vec cannot be loaded by many builds of Python, and reads every vector each time.

Reading is most of the work, so the vectors of a large search are kept, in pages. Each write gives its vectors a
random `place`, so the table's index alone shows which pages have changed since, whichever process wrote.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy

from rotonda._sql import Database, Row
from rotonda.store._ops import Namespace
from rotonda.store._semantic import Vector
from rotonda.store._tables import Hit, Where, namespace_text

_CAPACITY = 256 << 20  # bytes; what is beyond it is read for each search
_NAME_BYTES = 200  # about what naming a vector takes
_PAGE = 400  # vectors; a page is split when it has twice as many
_RANGE = """FROM @store_vectors WHERE (namespace, key) >= (?, ?) AND (namespace, key) < (?, ?)
    ORDER BY namespace, key"""
_STAMP = "place + rowid"  # format 1 counts places from 0


class _Page(NamedTuple):
    end: Row  # it has the items from the end of the page before, up to this namespace and key
    stamp: Row
    names: list[Row]
    directions: Any  # a vector of length 1, or of zeros, for each name

    @property
    def size(self) -> int:
        return int(self.directions.nbytes) + _NAME_BYTES * len(self.names)


class Vectors:
    """Pages never change, and a race can only drop some, so there is no lock."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._kept: dict[tuple[Namespace, int], tuple[int, list[_Page]]] = {}  # the least recently used first

    def nearest(self, prefix: Namespace, narrowed: Where | None, query: Vector) -> Iterator[Hit]:
        """Each item once, closest first. Without `narrowed`, those that have expired are among them."""
        direction = _directions(numpy.array([query])).T
        names: list[Row] = []
        parts = []
        for page in self._pages(prefix, len(query)):
            names += page.names
            parts.append(page.directions[:, None] @ direction)  # row by row: equal vectors score the same
        scores, seen = numpy.concatenate(parts).ravel().clip(-1, 1), set()
        allowed = narrowed and set(
            self._database.query(
                f"SELECT namespace, key FROM @store WHERE {narrowed.sql}", narrowed.parameters
            )
        )
        for at in _highest_first(scores):
            if (name := names[at]) not in seen and (allowed is None or name in allowed):
                seen.add(name)
                yield Hit(name[0], name[1], float(scores[at]))

    def _pages(self, prefix: Namespace, dims: int) -> Iterator[_Page]:
        _, known = self._kept.pop((prefix, dims), (0, []))
        size, kept = 0, []
        for page in self._refreshed(namespace_text(prefix), known, dims):
            yield page
            if page.names and (size := size + page.size) <= _CAPACITY:
                kept.append(page)
        if len(kept) > 1:
            self._kept[prefix, dims] = min(size, _CAPACITY), kept
            size = 0
            for search, (taken, _) in reversed(self._kept.copy().items()):
                if (size := size + taken) > _CAPACITY:
                    self._kept.pop(search, None)

    def _refreshed(self, namespace: str, known: list[_Page], dims: int) -> Iterator[_Page]:
        start: Row = namespace, ""
        for page in known:
            is_current = self._stamp(start, page.end) == page.stamp
            yield from [page] if is_current else self._read(start, page.end, dims)
            start = page.end
        beyond = namespace[:-1] + "/" if namespace else b""  # a blob sorts after every text
        yield from self._read(start, (beyond, ""), dims)

    def _stamp(self, start: Row, end: Row) -> Row:
        sql = f"SELECT count(*), sum(stamp) FROM (SELECT {_STAMP} AS stamp {_RANGE} LIMIT {16 * _PAGE})"
        return self._database.query(sql, (*start, *end))[0]  # the limit keeps the sum from overflowing

    def _read(self, start: Row, end: Row, dims: int) -> Iterator[_Page]:
        """A page ends just after an item, so all the vectors of one are read together."""
        query, nth = self._database.query, f"SELECT namespace, key {_RANGE} LIMIT 1 OFFSET ?"
        while start != end:
            last = query(nth, (*start, *end, 2 * _PAGE)) and query(nth, (*start, *end, _PAGE))
            stop = (last[0][0], last[0][1] + "\x01") if last else end
            yield _page(
                stop, query(f"SELECT namespace, key, {_STAMP}, embedding {_RANGE}", (*start, *stop)), dims
            )
            start = stop


def _page(end: Row, rows: Sequence[Row], dims: int) -> _Page:
    fitting = [row for row in rows if len(row[3]) == 4 * dims]
    vectors = numpy.frombuffer(b"".join([row[3] for row in fitting]), "<f4").reshape(-1, dims)
    stamp = len(rows), sum(row[2] for row in rows)
    return _Page(end, stamp, [row[:2] for row in fitting], _directions(vectors.astype(float)))


def _directions(vectors: Any) -> Any:
    lengths = numpy.sqrt(numpy.einsum("ij,ij->i", vectors, vectors))
    vectors /= numpy.where(lengths, lengths, 1.0)[:, None]
    return vectors.astype(numpy.float32)


def _highest_first(scores: Any) -> Iterator[int]:
    """Positions, with ties in their order. Most searches stop within the best hundredth."""
    bar = numpy.quantile(scores, 0.99) if len(scores) else 0
    for among in (scores >= bar, scores < bar):
        positions = among.nonzero()[0]
        yield from positions[numpy.argsort(-scores[positions], kind="stable")].tolist()
