"""The benchmarks' harness and report. Nothing here depends on how long anything takes."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the harness suspends processes with signals")

MISCOUNTING = """
import run
from harness import Row, expect, workload

@workload(Row("a wrong sum", "ms"), beside=())
def miscount(lib):
    yield lambda number: expect(2 + 2, 5)

if __name__ == "__main__":
    run.main()
"""


@pytest.fixture
def bench(tmp_path):
    (tmp_path / "bench.py").write_text(MISCOUNTING)
    env = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[1] / "benchmarks"), "PYTHONUTF8": "1"}

    def run(*arguments):
        command = [sys.executable, "bench.py", "--results", "results.json", *arguments]
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, encoding="utf-8")

    return run


def record(*seconds, memory=0, totals=()):
    return {"turns": [[each] for each in seconds], "totals": list(totals), "memory": memory}


def test_a_wrong_result_gets_no_figure_and_fails_the_run_while_the_rest_is_measured(bench, tmp_path):
    done = bench("miscount", "sync_step", "--beside", "python", "--rounds", "2", "--seconds", "0")

    assert done.returncode == 1
    assert "Wrong result: 4 instead of 5" in done.stderr
    assert "a wrong sum" not in done.stdout
    assert "| one step of a loop |" in done.stdout
    saved = json.loads((tmp_path / "results.json").read_text())["comparison"]
    assert list(saved) == ["sync_step"]
    turns = {name: len(each["turns"]) for name, each in saved["sync_step"]["records"].items()}
    assert turns == {"rotonda": 2, "python": 2}


def test_the_report_pairs_the_rounds_and_flags_what_needs_attention(bench, tmp_path):
    step = {"rotonda": record(1, 2, 4), "langgraph": record(9, 8, 16), "burr": record(0.5, 1, 2)}
    step["commit"] = record(0.25, 0.5, 1)
    steep = [record(1, memory=2e6, totals=[1e6]), record(90, memory=100e6, totals=[70e6])]
    results = {
        "comparison": {"sqlite_step": {"size": 1000, "machine": "", "records": step}},
        "growth": {name: {"size": 10, "machine": "", "records": steep} for name in ("fan_out", "plain_chat")},
    }
    (tmp_path / "results.json").write_text(json.dumps(results))

    tables, findings = bench("--report").stdout.split("## Needs attention")

    assert "| a step on SQLite | 2,000 µs | 9,000 µs, 4.0x (4.0-6.5) | 5x (missed) |" in tables
    assert set(findings.strip().splitlines()) == {
        "- Burr is ahead, by 2.0x: a step on SQLite",
        "- Over 1.5 bare commits, at 4.0x: a step on SQLite",
        "- Short of 5x, at 4.0x (4.0-6.5): a step on SQLite",
        "- Time grows 90x where the job grows 10x: fan_out",  # a chat's job grows a hundredfold
        "- Memory grows 50x or more at 10x the size: fan_out",
        "- Memory grows 50x or more at 10x the size: plain_chat",
        "- Storage grows 70x at 10x the size: plain_chat",
    }
