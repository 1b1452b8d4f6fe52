"""Rows in Redis. A row is a member of a sorted set, and starts with its key, so ranges need no index.

A thread's keys start with `<prefix>:{t:<percent-encoded id>}:`, so they share a hash slot, and one script
writes them. Members have score 0, NUL between text parts, and big-endian numbers.

- `thread`, a hash: its row, its `entry` in the index, and for each `client ...` how many connections it has
  lost, so that a write that was given up is refused if it arrives late.
- `checkpoints`: namespace, id, parent id, source, the length of `spans` in 4 bytes, `spans`, `body`.
- `values`: chain, id and previous id in 8 bytes each, then the body.
- `tasks`: namespace, checkpoint id, slot, body.
- `runs`, a hash: idempotency key to checkpoint id.

`<prefix>:threads` is the index: status (with `+wake` if it has a `wake_at`), `changed_at` as a double in
hex, thread id. In a cluster it is written outside the script, so readers skip stale entries.
`<prefix>:shapes` maps digests to shapes, and `<prefix>:format` is the format's version.
"""

from __future__ import annotations

import heapq
import struct
import time
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple
from urllib.parse import quote

from rotonda._sql import from_text, newer_format, to_text
from rotonda.checkpoint._backends.redis_client import RedisClient
from rotonda.checkpoint.backend import (
    FORMAT,
    Backend,
    CheckpointRow,
    Claim,
    Commit,
    PieceRow,
    Position,
    Span,
    TaskRow,
    ThreadQuery,
    ThreadRow,
)
from rotonda.errors import CorruptCheckpointError, StorageError

_NOW = "local time = redis.call('TIME') local now = time[1] + time[2] / 1e6"
# ARGV: token, holder, owner or '', seconds, the token to replace, the caller's time, then the fields to return
_ACQUIRE = f"""{_NOW}
    local token, holder, owner, held_until = unpack(
        redis.call('HMGET', KEYS[1], 'token', 'holder', 'owner', 'held_until'))
    if not token then redis.call('HSET', KEYS[1], 'created_at', ARGV[6], 'updated_at', ARGV[6]) end
    if not holder or (tonumber(held_until) or 0) <= now or token == ARGV[5] or owner == string.sub(ARGV[3], 2)
            and ARGV[3] ~= '' then
        redis.call('HSET', KEYS[1], 'token', ARGV[1], 'holder', ARGV[2], 'held_until', now + ARGV[4])
        if ARGV[3] == '' then redis.call('HDEL', KEYS[1], 'owner')
        else redis.call('HSET', KEYS[1], 'owner', string.sub(ARGV[3], 2)) end
    end
    return {{tostring(now), redis.call('HMGET', KEYS[1], unpack(ARGV, 7))}}"""
_RENEW = f"""{_NOW}
    local token, holder = unpack(redis.call('HMGET', KEYS[1], 'token', 'holder'))
    if token ~= ARGV[1] or not holder then return 0 end
    redis.call('HSET', KEYS[1], 'held_until', now + ARGV[2])
    return 1"""
# ARGV: token or '' for any, the thread's new entry in the index or '' or '-' for none, then commands, each as
# its name, its key's number, how many arguments it has, and those; then the client's stamp.
# Returns the entry that is out of date.
_WRITE = """
    local client, losses = ARGV[#ARGV - 1], tonumber(ARGV[#ARGV])
    local token, entry, seen = unpack(redis.call('HMGET', KEYS[1], 'token', 'entry', client))
    if ARGV[1] ~= '' and token ~= ARGV[1] then return false end
    seen = tonumber(seen) or 0
    if losses < seen then return redis.error_reply('OVERTAKEN by a later write') end
    local at = 3
    while at < #ARGV - 2 do
        local last = at + 2 + ARGV[at + 2]
        redis.call(ARGV[at], KEYS[tonumber(ARGV[at + 1])], unpack(ARGV, at + 3, last))
        at = last + 1
    end
    if losses > seen and ARGV[2] ~= '-' then redis.call('HSET', KEYS[1], client, losses) end
    if ARGV[2] == '' or ARGV[2] == entry then return '' end
    if KEYS[6] and entry then redis.call('ZREM', KEYS[6], entry) end
    if KEYS[6] and ARGV[2] ~= '-' then redis.call('ZADD', KEYS[6], 0, ARGV[2]) end
    return entry or ''"""
# Formats 1 and 2 have the same keys, and older bodies are upgraded when read. Returns the format that it found.
_UPGRADE = """
    local found = redis.call('GET', KEYS[1])
    if not found or (tonumber(found) or math.huge) < tonumber(ARGV[1]) then redis.call('SET', KEYS[1], ARGV[1]) end
    return found"""

_THREAD, _CHECKPOINTS, _VALUES, _TASKS, _RUNS = range(1, 6)  # as the scripts number their keys
_FIELDS = (*ThreadRow.__struct_fields__[1:-1], "held_until")
_WAKING = "+wake"  # threads with a wake time have a part of the index to themselves
_PIECE = struct.Struct(">qqq")


class _Keys(NamedTuple):
    thread: bytes
    checkpoints: bytes
    values: bytes
    tasks: bytes
    runs: bytes


def _joined(*parts: str) -> bytes:
    """Escaped text has no NUL, so it sorts part by part."""
    return "\0".join(map(to_text, parts)).encode()


def _range(*parts: str) -> tuple[bytes, bytes]:
    """The bounds of the members that start with these parts."""
    start = _joined(*parts)
    return b"[%b\0" % start, b"(%b\1" % start


def _split(member: bytes, count: int) -> list[Any]:
    """`count` parts as text, and the rest as bytes. Damage is left for the checksum to find."""
    parts = member.split(b"\0", count)
    parts += [b""] * (count + 1 - len(parts))
    return [*(from_text(part.decode(errors="replace")) for part in parts[:-1]), parts[-1]]


def _checkpoint_member(row: CheckpointRow) -> bytes:
    key = _joined(row.namespace, row.id, row.parent_id or "", row.source)
    return b"%b\0%b%b%b" % (key, len(row.spans).to_bytes(4, "big"), row.spans, row.body)


def _checkpoint_row(member: bytes) -> CheckpointRow:
    namespace, checkpoint_id, parent_id, source, rest = _split(member, 4)
    end = 4 + int.from_bytes(rest[:4], "big")
    return CheckpointRow(namespace, checkpoint_id, parent_id or None, source, rest[4:end], rest[end:])


def _entry(status: str, changed_at: float, thread_id: str) -> bytes:
    """A thread's member in the index. The bytes of a positive float sort as it does."""
    return _joined(status, struct.pack(">d", changed_at).hex(), thread_id)


def _parts(query: ThreadQuery) -> list[str]:
    return [query.status + _WAKING, *([query.status] if query.due_by is None else [])]


def _bounds(part: str, query: ThreadQuery) -> tuple[bytes, bytes]:
    start, end = _range(part)
    return (
        start if query.since is None else b"[" + _entry(part, query.since, ""),
        end if query.until is None else b"(" + _entry(part, query.until, ""),
    )


def _commands(commit: Commit) -> Iterator[tuple[Any, ...]]:
    # Redis checks for free memory at a script's first write only, so that must be one that can be refused.
    yield "HSET", _THREAD, "token", commit.token
    if commit.afresh:
        yield from (("UNLINK", key) for key in range(_CHECKPOINTS, _RUNS + 1))
    for chain, piece, previous, body in commit.pieces:
        yield "ZADD", _VALUES, 0, _PIECE.pack(chain, piece, previous) + body
    for row in commit.checkpoints:
        yield "ZADD", _CHECKPOINTS, 0, _checkpoint_member(row)
    for task in commit.tasks:
        key = task.namespace, task.checkpoint_id, task.slot
        yield "ZREMRANGEBYLEX", _TASKS, *_range(*key)
        yield "ZADD", _TASKS, 0, b"%b\0%b" % (_joined(*key), task.body)
    for namespace, checkpoint_id in commit.cleared:
        yield "ZREMRANGEBYLEX", _TASKS, *_range(namespace, checkpoint_id)
    for run, head in commit.runs:
        yield "HSET", _RUNS, _joined(run), head
    if gone := [name for name, value in commit.fields.items() if value is None]:
        yield "HDEL", _THREAD, *gone
    kept = [(name, value) for name, value in commit.fields.items() if value is not None]
    if kept:
        yield (
            "HSET",
            _THREAD,
            *(_joined(part) if isinstance(part, str) else part for pair in kept for part in pair),
        )


class RedisBackend(Backend):
    def __init__(self, client: RedisClient, prefix: str, read_only: bool) -> None:
        if "{" in prefix or "}" in prefix:
            raise ValueError(
                f"checkpoint_prefix {prefix!r} has a brace, which would choose the keys' hash slot."
            )
        self.name = client.name
        self.identity = ("redis", client.address, prefix)
        self._client = client
        self._prefix = _joined(prefix)
        self._index = self._prefix + b":threads"
        self._read_only = read_only
        self._format = self._prefix + b":format"
        self._is_readable = self._is_writable = False

    def setup(self) -> None:
        if self._read_only:
            self._check_readable()
        else:
            self._check_writable()

    def close(self) -> None:
        self._client.close()

    def acquire(self, thread_id: str, claim: Claim) -> ThreadRow | None:
        self._check_writable()
        owner = b"" if claim.owner is None else b"=" + _joined(claim.owner)
        arguments = claim.token, claim.holder, owner, claim.seconds, claim.replaces, time.time(), *_FIELDS
        now, values = self._client.run(_ACQUIRE, self._keys(thread_id)[:1], *arguments)
        return self._thread_row(thread_id, values, float(now))

    def renew(self, thread_id: str, token: int, seconds: float) -> bool:
        return bool(self._client.run(_RENEW, self._keys(thread_id)[:1], token, seconds))

    def commit(self, commit: Commit) -> bool:
        self._check_writable()
        commands, entry = list(_commands(commit)), b""
        if "status" in commit.fields:
            part = commit.fields["status"] + ("" if commit.fields.get("wake_at") is None else _WAKING)
            entry = _entry(part, commit.fields["changed_at"], commit.thread_id)
            commands.append(("HSET", _THREAD, "entry", entry))
        # It may have been sent twice, and the thread taken by another run between the two.
        return self._write(commit.thread_id, commit.token, entry, commands) or self.has_applied(commit)

    def delete(self, thread_id: str, token: int | None = None) -> None:
        self._check_writable()
        self._write(thread_id, token, b"-", [("UNLINK", key) for key in range(_THREAD, _RUNS + 1)])

    def _write(
        self, thread_id: str, token: int | None, entry: bytes, commands: list[tuple[Any, ...]]
    ) -> bool:
        keys: Sequence[bytes] = self._keys(thread_id)
        arguments = [part for name, key, *rest in commands for part in (name, key, len(rest), *rest)]
        # In a cluster the index has a slot of its own. So it learns first and forgets last, and may hold too much.
        if not self._client.is_cluster:
            keys = [*keys, self._index]
        elif entry not in (b"", b"-"):
            self._client.call("ZADD", self._index, 0, entry)
        outdated = self._client.run(_WRITE, keys, token or "", entry, *arguments, stamped=True)
        if outdated and self._client.is_cluster:
            self._client.call("ZREM", self._index, outdated)
        return outdated is not None

    def thread(self, thread_id: str) -> ThreadRow | None:
        values = self._client.call("HMGET", self._keys(thread_id).thread, *_FIELDS)
        return self._thread_row(
            thread_id, values, self._client.now() if values[_FIELDS.index("holder")] else 0
        )

    def threads(self, query: ThreadQuery, after: Position | None, limit: int) -> list[ThreadRow]:
        parts = [self._scan(part, query, after, limit) for part in _parts(query)]
        return list(islice(heapq.merge(*parts, key=ThreadRow.position, reverse=query.newest_first), limit))

    def count_threads(self, query: ThreadQuery) -> int:
        if self._client.is_cluster or query != ThreadQuery(
            query.status, since=query.since, until=query.until
        ):
            return super().count_threads(query)
        self._check_readable()
        return sum(
            self._client.call("ZLEXCOUNT", self._index, *_bounds(part, query)) for part in _parts(query)
        )

    def _scan(self, part: str, query: ThreadQuery, after: Position | None, size: int) -> Iterator[ThreadRow]:
        self._check_readable()
        start, end = _bounds(part, query)
        command, nearer = "ZRANGEBYLEX", max
        if query.newest_first:
            command, nearer, start, end = "ZREVRANGEBYLEX", min, end, start
        if after:
            start = nearer(b"(" + _entry(part, *after), start, key=lambda bound: bound[1:])
        while entries := self._client.call(command, self._index, start, end, "LIMIT", 0, size):
            ids = {entry: _split(entry, 2)[2].decode(errors="replace") for entry in entries}
            ids = {entry: from_text(id) for entry, id in ids.items() if id.startswith(to_text(query.prefix))}
            rows = self._client.call_each(
                [("HMGET", self._keys(each).thread, "entry", *_FIELDS) for each in ids.values()]
            )
            now = self._client.now()
            for (entry, thread_id), (current, *values) in zip(ids.items(), rows, strict=True):
                try:
                    row = self._thread_row(thread_id, values, now) if current == entry else None
                except CorruptCheckpointError:  # listed by its entry, with a blob that fails its checksum
                    [at] = struct.unpack(">d", bytes.fromhex(_split(entry, 2)[1]))
                    row = ThreadRow(thread_id, at, at, query.status, at, interrupts=b"")
                if row and query.admits(row):
                    yield row
            start, size = b"(" + entries[-1], min(size * 4, 1024)

    def namespaces(self, thread_id: str) -> list[str]:
        key, start, found = self._keys(thread_id).checkpoints, b"-", []
        while members := self._client.call("ZRANGEBYLEX", key, start, "+", "LIMIT", 0, 1):
            found.append(_split(members[0], 1)[0])
            start = b"[%b\1" % members[0].partition(b"\0")[0]
        return sorted(found)

    def older(self, thread_id: str, namespace: str, before: str | None, limit: int) -> list[CheckpointRow]:
        start, end = _range(namespace)
        end = end if before is None else b"(" + _joined(namespace, before)
        members = self._client.call(
            "ZREVRANGEBYLEX", self._keys(thread_id).checkpoints, end, start, "LIMIT", 0, limit
        )
        return list(map(_checkpoint_row, members))

    def newer(self, thread_id: str, namespace: str, start: str, limit: int) -> list[CheckpointRow]:
        bounds = b"[" + _joined(namespace, start), _range(namespace)[1]
        members = self._client.call(
            "ZRANGEBYLEX", self._keys(thread_id).checkpoints, *bounds, "LIMIT", 0, limit
        )
        return list(map(_checkpoint_row, members))

    def tasks(self, thread_id: str, namespace: str, first: str, last: str) -> list[TaskRow]:
        bounds = _range(namespace, first)[0], _range(namespace, last)[1]
        members = self._client.call("ZRANGEBYLEX", self._keys(thread_id).tasks, *bounds)
        return [TaskRow(*_split(member, 3)) for member in members]

    def pieces(self, thread_id: str, spans: Sequence[Span]) -> list[PieceRow]:
        key = self._keys(thread_id).values
        commands = [
            ("ZRANGEBYLEX", key, b"[" + _PIECE.pack(chain, 0, 0), b"(" + _PIECE.pack(chain, last + 1, 0))
            for chain, last in spans
        ]
        members = (member for chain in self._client.call_each(commands) for member in chain)
        return [
            (*_PIECE.unpack_from(member), member[_PIECE.size :])
            for member in members
            if len(member) > _PIECE.size
        ]

    def head_of_run(self, thread_id: str, key: str) -> str | None:
        head = self._client.call("HGET", self._keys(thread_id).runs, _joined(key))
        return head.decode() if head else None

    def runs(self, thread_id: str) -> dict[str, str]:
        heads = self._client.call("HGETALL", self._keys(thread_id).runs)
        return {from_text(key.decode()): head.decode() for key, head in heads.items()}

    def add_shape(self, digest: str, shape: bytes) -> None:
        self._check_writable()
        self._client.call("HSETNX", self._prefix + b":shapes", _joined(digest), shape)

    def shape(self, digest: str) -> bytes | None:
        shape: bytes | None = self._client.call("HGET", self._prefix + b":shapes", _joined(digest))
        return shape

    def _keys(self, thread_id: str) -> _Keys:
        self._check_readable()
        # The tag in braces chooses the slot. It must be neither empty nor hold a brace.
        start = b"%b:{t:%b}:" % (self._prefix, quote(thread_id, errors="surrogatepass").encode())
        return _Keys(*(start + name.encode() for name in _Keys._fields))

    def _thread_row(self, thread_id: str, values: list[bytes | None], now: float) -> ThreadRow | None:
        if not any(values):
            return None
        try:
            fields = {
                name: _field(name, value)
                for name, value in zip(_FIELDS, values, strict=True)
                if value is not None
            }
            held = fields.pop("held_until", 0) > now and "holder" in fields
            return ThreadRow(thread_id, **fields, held=held)
        except (TypeError, ValueError) as error:
            raise CorruptCheckpointError(
                f"{self.name} holds a damaged row for thread {thread_id!r}. Restore it, or delete the thread."
            ) from error

    def _check_readable(self) -> None:
        if not self._is_readable:
            self._check_format(self._client.call("GET", self._format))

    def _check_writable(self) -> None:
        if self._read_only:
            raise StorageError(f"{self.name} was opened read-only. Open it without read_only=True to write.")
        if not self._is_writable:
            self._client.check_durability()
            self._check_format(self._client.run(_UPGRADE, [self._format], FORMAT))
            self._is_writable = True

    def _check_format(self, found: bytes | None) -> None:
        if found is not None and (not found.isdigit() or int(found) > FORMAT):
            raise newer_format(self.name, "checkpoints", found.decode(errors="replace"), FORMAT)
        self._is_readable = True


def _field(name: str, value: bytes) -> Any:
    if name.endswith(("_at", "_until", "ttl")):
        return float(value)
    if name == "token":
        return int(value)
    return value if name == "interrupts" else from_text(value.decode())
