import os
import zipfile
from pathlib import Path

from click.testing import CliRunner
from hatchling.builders.wheel import WheelBuilder

from rotonda.cli import main

ROOT = Path(__file__).resolve().parents[2]


def test_help_imports_no_subcommand_and_no_engine(start):
    output = start("-X", "importtime", "-m", "rotonda", "--help").communicate()[0]
    assert "demo " in output
    for module in ("expense_approval", "rotonda.graph", "msgspec", "sqlite3"):
        assert module not in output


def test_every_listed_command_loads_and_has_the_summary_that_help_shows():
    for command in main.lazy.values():
        assert command.load().get_short_help_str(limit=200) == command.summary


def test_an_unknown_command_is_a_usage_error():
    result = CliRunner().invoke(main, ["dmeo"])
    assert result.exit_code == 2
    assert "No such command" in result.output


def test_the_wheel_runs_the_demo_outside_the_checkout(start, tmp_path):
    [wheel] = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    process = start("-m", "rotonda", "demo", env={**os.environ, "PYTHONPATH": str(tmp_path / "site")})
    output = process.communicate()[0]
    assert process.returncode == 0, output
    assert f"The graph is in {tmp_path / 'site'}" in output
