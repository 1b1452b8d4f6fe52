"""The simulator finds a fault that is planted in the back end, and explains it."""

from msgspec.structs import replace

from simulator.ledger import RAN_AGAIN
from simulator.programs import Work, parts_of
from simulator.search import FEATURES, explain, search
from simulator.world import Process

SEEDS = range(0, 600, 10)
WITHOUT = frozenset(FEATURES - {"async", "fork", "send", "loop", "command", "ask", "bare", "fail", "crash"})


def test_lost_task_records_are_found_and_shrunk(monkeypatch):
    assert [trial.seed for trial in search(SEEDS, WITHOUT) if trial.verdict.violations] == []

    commit = Process.commit
    monkeypatch.setattr(Process, "commit", lambda process, given: commit(process, replace(given, tasks=())))
    failed = [
        trial
        for trial in search(SEEDS, WITHOUT)
        if trial.case.program.is_async and RAN_AGAIN in dict(trial.verdict.violations)
    ]
    largest = max(failed, key=lambda trial: _nodes_in(trial.case.program))
    lines = explain(largest, RAN_AGAIN).splitlines()
    assert lines[0] == f"seed {largest.seed}: {RAN_AGAIN}"
    assert sum(line.strip().startswith("node") for line in lines) <= 2 < _nodes_in(largest.case.program)


def test_a_seed_gives_its_case_whatever_came_before():
    *_, last = search(range(35, 45), WITHOUT)
    [alone] = search([44], WITHOUT)
    assert alone.case == last.case


def _nodes_in(program):
    return sum(isinstance(part, Work) for part in parts_of(program))
