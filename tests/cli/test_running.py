"""`rotonda run`, `resume`, `fork`, `wake` and `recover`."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from rotonda.testing import Clock


def test_a_run_shows_its_nodes_and_says_how_to_answer(rotonda):
    output = rotonda("""run flows.py:essay '{"topic": "owls"}' --thread t""", 3)
    assert output.count("✓ write") == 2
    assert "? topic: owls" in output
    assert "To answer: rotonda resume flows.py:essay t ANSWER" in output


def test_json_is_all_that_is_on_stdout(rotonda):
    result = rotonda("run flows:essay - --answer '{\"ok\": true}' --json", input='{"topic": "owls"}')
    assert (result["status"], result["output"]["verdict"]) == ("done", {"ok": True})
    assert result["output"]["log"][0] == {"$type": "Invoice", "net": 5}


def test_a_pause_is_answered_once_and_by_whom_is_kept(rotonda, paused):
    assert 'verdict: "yes"' in rotonda("resume flows:essay t yes --by E-1042")
    assert 'E-1042 answered "yes"' in rotonda("show t")
    assert "already answered" in rotonda("resume flows:essay t no", 2)


@pytest.mark.parametrize(
    ("typed", "answer"), [("3", 3), ('"3"', "3"), ("NaN", "NaN"), ("-Infinity", "-Infinity")]
)
def test_an_answer_is_json_or_else_text(rotonda, typed, answer):
    assert rotonda(f"run flows:essay --answer='{typed}' --json")["output"]["verdict"] == answer


def test_it_asks_again_until_the_answer_fits(rotonda):
    output = rotonda("run flows:counting --ask", input="many\n3\n")
    assert output.count("? How many?") == 2
    assert "verdict: 3" in output


def test_an_answer_that_does_not_fit_leaves_the_pause(rotonda):
    rotonda("run flows:counting --thread t --ask", 3, input="")
    assert "not taken" in rotonda("resume flows:counting t many", 2)
    assert "verdict: 4" in rotonda("resume flows:counting t --ask", input="4\n")


def test_a_pause_shows_the_shape_of_the_object_to_answer_with(rotonda):
    assert 'expects {"decision": "publish" | "drop", "comment"?: string | null}' in rotonda(
        "run flows:reviewed", 3
    )


def test_of_two_pauses_one_is_named_by_its_id(rotonda):
    first, _ = rotonda("run flows:pair --thread t --json", 3)["interrupts"]
    assert "--id" in rotonda("resume flows:pair t x", 2)
    result = rotonda(f"resume flows:pair t x --id {first['id']} --answer y --json")
    assert sorted(result["output"]["log"]) == ["x", "y"]


def test_a_failure_shows_the_users_frames_and_can_be_tried_again(rotonda):
    output = rotonda("run flows:fragile --thread t", 1)
    assert "ConnectionError: no line" in output
    assert output.count('File "') == 1
    Path("mended").touch()
    assert "through" in rotonda("resume flows:fragile t")


def test_a_fork_goes_another_way_and_the_old_branch_stays(rotonda, paused):
    result = rotonda("fork flows:essay t --at 1 --set score=9 --answer ok --json")
    assert (result["output"]["score"], len(result["output"]["log"])) == (9, 1)
    assert "from step 1" in rotonda("show t --forks")


def test_a_fork_to_a_copy_leaves_the_thread(rotonda, paused):
    before = rotonda("export t")
    rotonda("fork flows:essay t --at 0 --set topic=bats --to u", 3)
    assert rotonda("export t") == before
    assert '+ topic: "bats"' in rotonda("diff t u", 1)


def test_wake_continues_only_what_is_due(rotonda):
    assert "sleeps until" in rotonda("run flows:sleepy --thread t", 3)
    assert rotonda("wake flows:sleepy --json") == []
    with Clock() as clock:
        clock.advance(hours=2)
        assert rotonda("wake flows:sleepy --json") == [{"thread_id": "t", "status": "done", "error": None}]


@pytest.mark.skipif(sys.platform == "win32", reason="signals")
@pytest.mark.parametrize(("how", "code"), [("SIGINT", 130), ("SIGKILL", -9)])
def test_a_run_that_is_stopped_is_recovered(rotonda, how, code):
    program = "import signal, rotonda.cli; signal.signal(2, signal.default_int_handler); rotonda.cli.main()"
    command = [sys.executable, "-c", program, "run", "flows:slow", "--thread", "t"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while not Path("started").exists() and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(getattr(signal, how))
        assert "Traceback" not in process.communicate(timeout=30)[1]
    assert process.returncode == code
    assert "cut off" in rotonda("threads")
    assert "t: done" in rotonda("recover flows:slow")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run flow:essay", "There is no module 'flow'"),
        ("run flow.py:essay", "There is no file"),
        ("run flows:esay", "Did you mean 'essay'"),
        ("run flows:os", "is a module, and not a graph"),
        ("run flows:essay {topic}", "It is not JSON"),
        ("run flows:essay @none.json", "'none.json' cannot be read"),
        ("run flows:essay 5", "Expected dict"),
        ("resume flows:essay tt", "Did you mean 't'"),
        ("resume flows:fragile t", "belongs to the graph 'essay'"),
        ("run flows:fragile --thread t", "belongs to the graph 'essay'"),
        ("fork flows:essay t --at 7", "no step 7"),
        ("fork flows:essay t --at 1 --set scor=1", "Did you mean 'score'"),
        ("fork flows:essay t --at 1 --to t", "'t'"),
    ],
)
def test_a_mistake_is_explained_and_changes_nothing(rotonda, paused, line, message):
    before = rotonda("threads --json")
    assert message in rotonda(line, 2)
    assert rotonda("threads --json") == before
