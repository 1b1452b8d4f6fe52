"""Real processes: races, crashes and the demo."""

import os
import pty
import shutil
import signal
import sqlite3
import subprocess
from contextlib import closing, suppress
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

EXPENSES = ("-m", "rotonda", "expenses")
HEADER = "id,employee,date,amount,category,receipt\n"

DIES_AT_THE_NOTICE = """
import os, signal, sys
from rotonda.cli._example import expenses
from expense_approval.ledger import Ledger

send, moment = Ledger.send_notice, sys.argv.pop(1)

def die(*args):
    if moment == "after":
        send(*args)
    os.kill(os.getpid(), signal.SIGKILL)

Ledger.send_notice = die
expenses()
"""


def notices():
    with closing(sqlite3.connect("expenses.db")) as connection:
        return [text for (text,) in connection.execute("SELECT text FROM expense_notices")]


def rows(prefix, count):
    return HEADER + "".join(f"{prefix}-{n},E-1,2025-03-14,20,meals,INV-{n}\n" for n in range(count))


def test_processes_that_file_the_same_expenses_at_once_pay_each_once(start):
    for prefix in "AB":
        Path(f"{prefix}.csv").write_text(rows(prefix, 20))
    processes = [start(*EXPENSES, "submit", f"{prefix}.csv") for prefix in "AAB"]
    output = "".join(process.communicate()[0] for process in processes)
    assert [process.returncode for process in processes] == [0, 0, 0], output
    assert output.count("already filed") == 20
    assert len(notices()) == 40
    assert sum("20.00 will be paid" in notice for notice in notices()) == 20


def test_of_two_decisions_at_once_one_counts(submit, start):
    submit("R-1,6000,INV-1,Flights")
    processes = {action: start(*EXPENSES, "decide", "R-1", action) for action in ("approve", "reject")}
    output = "".join(process.communicate()[0] for process in processes.values())
    [winner] = [action for action, process in processes.items() if process.returncode == 0]
    [notice] = notices()
    assert winner in notice
    assert "Traceback" not in output


@pytest.mark.parametrize("moment", ["before", "after"])
@pytest.mark.parametrize("remedy", [["recover"], ["submit", "reports.csv"]], ids=["recover", "submit"])
@pytest.mark.parametrize(
    "killed", [["submit", "reports.csv"], ["decide", "R-1", "approve"]], ids=["submit", "decide"]
)
def test_a_notice_goes_out_once_across_a_crash(start, expenses, killed, moment, remedy):
    deciding = "decide" in killed
    Path("reports.csv").write_text(f"{HEADER}R-1,E-1,2025-03-14,{6000 if deciding else 20},travel,INV-1")
    if deciding:
        expenses("submit", "reports.csv")
    assert start("-c", DIES_AT_THE_NOTICE, moment, *killed).wait() == -signal.SIGKILL
    assert len(notices()) == (moment == "after")
    assert "cut short" in expenses("waiting")
    assert "approved" in expenses(*remedy)
    assert "cut short" not in expenses("waiting")
    assert len(notices()) == 1


def test_the_wheels_demo_follows_its_script_with_no_terminal_and_leaves_nothing_behind(
    start, monkeypatch, tmp_path_factory
):
    site = tmp_path_factory.mktemp("site")
    [wheel] = WheelBuilder(str(Path(__file__).parents[2])).build(directory=str(site), versions=["standard"])
    shutil.unpack_archive(wheel, site, "zip")
    monkeypatch.setenv("PYTHONPATH", str(site))
    monkeypatch.setenv("EXPENSE_MODEL", "not-for-the-demo")
    monkeypatch.setenv("EXPENSE_DB", str(Path("mine.db").resolve()))
    process = start("-m", "rotonda", "demo")
    output = process.communicate()[0]
    assert process.returncode == 0, output
    assert "R-103 waits for a decision (round 3)" in output
    assert "R-104 rejected" in output
    assert output.count("already filed") == 5
    assert output.count("Notice: To E-1042: 1,190.00 EUR will be paid for R-103") == 1
    assert f"The graph is in {site}" in output
    assert os.listdir() == []


def test_the_demo_asks_on_a_terminal(start):
    ours, theirs = pty.openpty()
    process = start("-m", "rotonda", "demo", stdin=theirs, stdout=theirs, stderr=subprocess.STDOUT)
    os.close(theirs)
    os.write(ours, b"reject\nToo dear\n" + b"approve\n\n" + b"\n\n")
    output = b""
    with open(ours, "rb", buffering=0) as terminal, suppress(OSError):  # how Linux says that it closed
        while chunk := terminal.read(4096):
            output += chunk
    assert process.wait() == 0, output
    assert b"R-102 rejected by finance: Too dear" in output
    assert b"1,234.50 EUR will be paid for R-103" in output
