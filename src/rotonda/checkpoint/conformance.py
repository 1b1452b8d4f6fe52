"""The tests that every back end must pass. To run them on your own, with pytest:

class TestMyBackend(BackendTests):
    @pytest.fixture
    def backend(self):
        return MyBackend(...)  # empty for each test
"""

from __future__ import annotations

import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from rotonda.checkpoint.backend import Backend, CheckpointRow, Claim, Commit, TaskRow, ThreadQuery

__all__ = ["BackendTests"]

_AWKWARD = ["é✓😀", "a\0b", "a\x01", "\ud800", "{x}", "}", "'\"%s?@x\\", "a", "A", "a "]


def _take(
    backend: Backend,
    token: int,
    thread: str = "t",
    *,
    owner: str | None = None,
    seconds: float = 60,
    replaces: int = 0,
) -> bool:
    row = backend.acquire(thread, Claim(token, f"holder {token}", owner, seconds, replaces))
    return row is not None and row.token == token


def _commit(backend: Backend, token: int, fields: Any = None, thread: str = "t", **rows: Any) -> bool:
    return backend.commit(Commit(thread, token, fields or {"updated_at": time.time()}, **rows))


def _checkpoint(id: str, namespace: str = "") -> CheckpointRow:
    return CheckpointRow(namespace, id, None if id == "a" else "a", "loop", b"\0spans", bytes(range(256)))


def _everything(name: str = "") -> dict[str, Any]:
    return {
        "checkpoints": [_checkpoint("a", name)],
        "pieces": [(1, 1, 0, b"\0piece")],
        "tasks": [TaskRow(name, "a", name, b"\0task")],
        "runs": [(name, "a")],
    }


def _contents(backend: Backend, thread: str = "t", name: str = "") -> dict[str, Any]:
    head = backend.head_of_run(thread, name)
    found = {
        "checkpoints": backend.older(thread, name, None, 9),
        "pieces": backend.pieces(thread, [(1, 1)]),
        "tasks": backend.tasks(thread, name, "a", "z"),
        "runs": head and [(name, head)],
    }
    return {kind: rows for kind, rows in found.items() if rows}


class BackendTests:
    def test_an_unknown_thread_has_nothing(self, backend: Backend) -> None:
        assert backend.thread("t") is None
        assert _contents(backend) == {}
        assert backend.namespaces("t") == []
        assert not _commit(backend, 1)
        assert not backend.renew("t", 1, 60)

    def test_a_held_thread_is_refused_until_it_is_released(self, backend: Backend) -> None:
        assert _take(backend, 2**63 - 1)
        refused = backend.acquire("t", Claim(2, "other", None, 60, 0))
        assert refused and (refused.token, refused.held, refused.status) == (2**63 - 1, True, None)
        assert _commit(backend, 2**63 - 1, {"holder": None})
        assert not backend.renew("t", 2**63 - 1, 60)
        assert _take(backend, 2)

    def test_one_of_many_claims_wins(self, backend: Backend) -> None:
        with ThreadPoolExecutor(8) as pool:
            assert sum(pool.map(lambda token: _take(backend, token), range(1, 17))) == 1

    def test_a_lease_gives_way_to_its_owner_or_to_one_who_names_it(self, backend: Backend) -> None:
        assert _take(backend, 1, owner="job")
        assert not _take(backend, 2, owner="other job")
        assert not _take(backend, 2, replaces=7)
        assert _take(backend, 2, owner="job")
        assert _take(backend, 3, replaces=2)
        assert not _take(backend, 4, owner="job")

    def test_a_lease_runs_out_unless_it_is_renewed(self, backend: Backend) -> None:
        assert _take(backend, 1, "left", seconds=0.02)
        assert _take(backend, 2, "kept", seconds=0.02)
        assert backend.renew("kept", 2, 60)
        time.sleep(0.05)
        assert [(row := backend.thread(name)) and row.held for name in ("left", "kept")] == [False, True]
        assert [_take(backend, 3, name) for name in ("left", "kept")] == [True, False]

    def test_a_lease_that_was_replaced_is_not_renewed(self, backend: Backend) -> None:
        _take(backend, 1)
        _take(backend, 2, replaces=1)
        assert (backend.renew("t", 1, 60), backend.renew("t", 2, 60)) == (False, True)

    def test_of_many_leases_those_that_still_hold_are_renewed(self, backend: Backend) -> None:
        leases = [(name, token) for token, name in enumerate(_AWKWARD, 1)]
        for name, token in leases:
            _take(backend, token, name, seconds=0.02)
        (released, _), (taken, _), *kept = leases
        _commit(backend, 1, {"holder": None}, released)
        _take(backend, 99, taken, seconds=0.02, replaces=2)
        assert backend.renew_all([*leases, ("unknown", 50)], 60) == [1, 2, 50]
        time.sleep(0.05)
        assert [lease for lease in leases if (row := backend.thread(lease[0])) and row.held] == kept

    def test_a_commit_with_an_old_token_writes_nothing(self, backend: Backend) -> None:
        _take(backend, 1)
        _take(backend, 2, replaces=1)
        before = backend.thread("t")
        assert not _commit(backend, 1, {"head": "a"}, **_everything())
        assert (backend.thread("t"), _contents(backend)) == (before, {})

    def test_a_commit_may_be_applied_twice(self, backend: Backend) -> None:
        _take(backend, 1)
        assert _commit(backend, 1, {"holder": None}, **_everything())
        assert _commit(backend, 1, {"holder": None}, **_everything())
        assert _contents(backend) == _everything()

    def test_fields_are_set_exactly_and_can_be_emptied(self, backend: Backend) -> None:
        _take(backend, 1)
        fields = {
            "head": "a",
            "graph": "g\0\ud800",
            "version": "",
            "interrupts": b"\0\xff",
            "wake_at": 1e9 + 1 / 3,
        }
        _commit(backend, 1, fields)
        _commit(backend, 1, {"head": None})
        assert {name: getattr(backend.thread("t"), name) for name in fields} == fields | {"head": None}

    def test_any_text_is_a_name_of_its_own(self, backend: Backend) -> None:
        for name in _AWKWARD:
            assert _take(backend, 1, name, owner=name)
            assert _commit(backend, 1, {"status": "done", "changed_at": 1.0}, name, **_everything(name))
        for name in _AWKWARD:
            assert _contents(backend, name, name) == _everything(name)
            assert backend.namespaces(name) == [name]
        assert sorted(row.thread_id for row in backend.threads(ThreadQuery("done"), None, 99)) == sorted(
            _AWKWARD
        )

    def test_checkpoints_are_paged_both_ways_within_a_namespace(self, backend: Backend) -> None:
        _take(backend, 1)
        rows = {id: _checkpoint(id, "n") for id in "adbce"}
        _commit(backend, 1, checkpoints=[*rows.values(), _checkpoint("c"), _checkpoint("c", "n|m")])
        assert backend.older("t", "n", None, 2) == [rows["e"], rows["d"]]
        assert backend.older("t", "n", "c", 9) == [rows["b"], rows["a"]]
        assert backend.newer("t", "n", "c", 2) == [rows["c"], rows["d"]]
        assert backend.newer("t", "n", "dd", 9) == [rows["e"]]
        assert backend.namespaces("t") == ["", "n", "n|m"]

    def test_task_rows_are_replaced_by_slot_and_cleared_by_checkpoint(self, backend: Backend) -> None:
        _take(backend, 1)
        _commit(backend, 1, tasks=[TaskRow("", at, "x", b"old") for at in ("a", "b", "b>", "c", "d")])
        _commit(
            backend,
            1,
            tasks=[TaskRow("", "c", "x", b"new"), TaskRow("", "c", "xy", b"")],
            cleared=[("", "b")],
        )
        found = sorted((row.checkpoint_id, row.slot, row.body) for row in backend.tasks("t", "", "b", "c"))
        assert found == [("b>", "x", b"old"), ("c", "x", b"new"), ("c", "xy", b"")]

    def test_the_pieces_of_many_chains_are_read_together(self, backend: Backend) -> None:
        _take(backend, 1)
        chains = range(2**61, 2**61 + 1200, 2)
        pieces = [
            piece for chain in chains for piece in [(chain, chain, 0, b"a"), (chain, chain + 1, chain, b"b")]
        ]
        _commit(backend, 1, pieces=pieces)
        assert sorted(backend.pieces("t", [(chain, chain + 1) for chain in chains[1:]])) == pieces[2:]

    def test_threads_are_paged_by_status_longest_waiting_first(self, backend: Backend) -> None:
        for name, status, changed_at in [
            ("moved", "interrupted", 1.0),
            ("c", "interrupted", 9.5),
            ("b", "interrupted", 10.0),
            ("a", "interrupted", 10.0),
            ("moved", "done", 11.0),
        ]:
            _take(backend, 1, name)
            _commit(backend, 1, {"status": status, "changed_at": changed_at}, name)
        assert [row.thread_id for row in backend.threads(ThreadQuery("interrupted"), None, 2)] == ["c", "a"]
        assert [row.thread_id for row in backend.threads(ThreadQuery("interrupted"), (10.0, "a"), 2)] == ["b"]

    def test_a_query_finds_and_counts_what_it_admits(self, backend: Backend) -> None:
        for at, name in enumerate([*_AWKWARD, "\ud7ff", "\U0010ffff"], 1):
            fields = {
                "status": "done",
                "changed_at": float(at),
                "graph": name,
                "metadata": f'{{"n": "{at}"}}',
            }
            _take(backend, 1, name)
            _commit(backend, 1, fields | ({"wake_at": 20.0 - at, "expires_at": at} if at % 2 else {}), name)
        rows = backend.threads(ThreadQuery("done"), None, 99)
        choices: list[dict[str, Any]] = [{"since": 3.0, "until": 7.0}, {"due_by": 15.0}, {"expired_by": 5.0}]
        choices += [{"mentions": ['"n": "1"']}, {"graph": "a\0b"}, *({"prefix": r.thread_id} for r in rows)]
        for choice in choices:
            query = ThreadQuery("done", **choice)
            wanted = [row for row in rows if query.admits(row)]
            assert wanted and backend.threads(query, None, 99) == wanted
            assert backend.count_threads(query) == len(wanted)
            query.newest_first = True
            assert backend.threads(query, wanted[-1].position(), 2) == wanted[::-1][1:3]

    def test_a_thread_can_be_written_afresh(self, backend: Backend) -> None:
        _take(backend, 1)
        _commit(backend, 1, pieces=[(1, 1, 0, b"old")])
        _commit(backend, 1, **_everything("old"))
        assert not _commit(backend, 2, afresh=True, **_everything("old"))
        assert _commit(backend, 1, afresh=True, **_everything())
        assert (_contents(backend), backend.tasks("t", "old", "a", "z")) == (_everything(), [])
        assert (backend.namespaces("t"), backend.runs("t")) == ([""], {"": "a"})

    def test_the_first_shape_under_a_digest_is_kept(self, backend: Backend) -> None:
        backend.add_shape("d", b"first")
        backend.add_shape("d", b"second")
        assert (backend.shape("d"), backend.shape("e")) == (b"first", None)

    def test_deleting_removes_one_thread_whole(self, backend: Backend) -> None:
        for name in ("t", "other"):
            _take(backend, 1, name)
            _commit(backend, 1, {"status": "done", "changed_at": 1.0}, name, **_everything())
        backend.delete("t", token=2)
        assert _contents(backend) == _everything()
        backend.delete("t")
        assert (backend.thread("t"), _contents(backend), _commit(backend, 1)) == (None, {}, False)
        assert _contents(backend, "other") == _everything()
        assert [row.thread_id for row in backend.threads(ThreadQuery("done"), None, 9)] == ["other"]
