import json
import shlex
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from rotonda.cli import main


@pytest.fixture(autouse=True)
def _project(tmp_path, monkeypatch):
    """An empty folder with flows.py in it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr("rotonda.compat.install", lambda: None)  # other tests import LangGraph itself
    for name in ("ROTONDA_DB", "ROTONDA_ENCRYPTION_KEY", "LANGGRAPH_AES_KEY", "NO_COLOR", "FORCE_COLOR"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "flows.py").write_text((Path(__file__).parent / "flows.py").read_text("utf-8"), "utf-8")
    yield
    sys.modules.pop("flows", None)


@pytest.fixture
def rotonda():
    """Runs a command line in this process and checks its exit code. With --json, parses what it printed."""

    def run(line, code=0, input=None):
        result = CliRunner().invoke(main, shlex.split(line), input=input, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return json.loads(result.stdout) if "--json" in line and code != 2 else result.output

    return run


@pytest.fixture
def paused(rotonda):
    rotonda("""run flows:essay '{"topic": "owls"}' --thread t""", 3)
