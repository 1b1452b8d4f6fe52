import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

from rotonda.cli import main


@pytest.fixture(autouse=True)
def _empty_folder_and_no_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.startswith(("EXPENSE_", "OPENAI_", "LANGSMITH_", "LANGCHAIN_")):
            monkeypatch.delenv(name)


@pytest.fixture
def expenses():
    """Runs `rotonda expenses ...` in this process, checks its exit code and returns its output."""

    def run(*words, code=0):
        result = CliRunner().invoke(main, ["expenses", *words], catch_exceptions=False, color=True)
        assert result.exit_code == code, result.output
        return result.output

    return run


@pytest.fixture
def submit(expenses, tmp_path):
    def submit(*rows, code=0):
        lines = ["id,amount,receipt,description,employee,date,category"]
        lines += [f"{row},E-1,2025-03-14,travel" for row in rows]
        (tmp_path / "reports.csv").write_text("\n".join(lines), encoding="utf-8")
        return expenses("submit", "reports.csv", code=code)

    return submit


@pytest.fixture
def start():
    """Starts `python ...` as a process of its own."""
    processes = []

    def start(*words, **options):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        processes.append(subprocess.Popen([sys.executable, *words], encoding="utf-8", **streams | options))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()
