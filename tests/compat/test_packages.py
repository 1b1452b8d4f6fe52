"""LangChain's agents, supervisor, swarm and deepagents do the same on both engines, across a restart."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.peer import needs_langgraph

HERE = Path(__file__).parent
LAUNCHERS = {"langgraph": [], "rotonda": ["-m", "rotonda", "exec"]}
PROGRAMS = ["approval", "middleware", "supervisor", "swarm", "deep_agent"]

pytestmark = needs_langgraph


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    """By engine, phase, program and kind of caller."""

    def both_phases(engine, folder):
        command = [sys.executable, *LAUNCHERS[engine], HERE / "ecosystem.py", folder]
        environment = {**os.environ, "PYTHONPATH": str(HERE.parent), "LANGSMITH_TRACING": "false"}
        lines = subprocess.check_output(command, env=environment).splitlines()
        return dict(zip(("start", "resume"), map(json.loads, lines), strict=True))

    folders = [tmp_path_factory.mktemp(engine) for engine in LAUNCHERS]
    with ThreadPoolExecutor() as pool:
        return dict(zip(LAUNCHERS, pool.map(both_phases, LAUNCHERS, folders), strict=True))


@pytest.mark.parametrize("caller", ["sync", "async"])
@pytest.mark.parametrize("program", PROGRAMS)
def test_events_state_and_history_are_the_same(reports, program, caller):
    for phase in ("start", "resume"):
        ours, theirs = (reports[engine][phase][program][caller] for engine in ("rotonda", "langgraph"))
        assert (ours["engine"], theirs["engine"]) == (["rotonda"], ["langgraph"])
        assert len(ours["waiting"]) == (phase == "start")
        for part in ("state", "waiting", "history", "events"):
            assert ours[part] == theirs[part], (phase, part)


def test_the_programs_reach_what_they_are_meant_to(reports):
    end = {program: reports["rotonda"]["resume"][program]["sync"] for program in PROGRAMS}
    assert end["approval"]["state"]["structured_response"] == {"risky": True}
    assert "refunded 90" in str(end["approval"]["state"]["messages"])
    assert end["middleware"]["state"]["todos"] == [{"content": "refund", "status": "pending"}]
    for sign in (
        "in short",
        "Tool call limit exceeded",
        "Model call limits exceeded",
        "REDACTED_EMAIL",
        "worked",
    ):
        assert sign in str(end["middleware"]["events"])
    assert end["supervisor"]["state"]["messages"][-1][2] == "all done"
    assert end["swarm"]["state"]["active_agent"] == "billing"
    files = end["deep_agent"]["state"]["files"]
    assert {name: file["content"] for name, file in files.items()} == {
        "/notes.txt": "last note",
        "/receipt.txt": "5",
    }
