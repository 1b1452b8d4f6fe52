"""A server stores threads under the id that it serves a graph by, which need not be the graph's name."""

import pytest


@pytest.fixture
def served(rotonda):
    """Pauses a thread under an id."""
    return lambda graph_id, thread="t": rotonda(f"run {graph_id}=flows:essay --thread {thread}", 3)


def test_check_takes_the_id_that_serve_gives_by_default(rotonda, served):
    served("emptied")
    [finding] = rotonda("check flows:emptied --threads --json", 1)
    assert "'approve'" in finding["message"]


def test_check_does_not_pass_over_threads_of_another_id_in_silence(rotonda, served):
    served("prose")
    said = rotonda("check flows:emptied --threads", 1)
    assert "1 live thread of the graph 'prose' went unchecked" in said
    assert "check prose=flows:emptied" in said
    assert "'approve'" in rotonda("check prose=flows:emptied --threads", 1)


def test_an_id_leaves_other_graphs_out_of_a_check_unless_it_matches_nothing(rotonda, served):
    served("prose")
    served("verse", "u")
    assert rotonda("check prose=flows:essay --threads") == "No mistakes. Checked 1 live thread of 'prose'.\n"
    assert "check prose=flows:essay" in rotonda("check porse=flows:essay --threads", 1)


def test_check_says_when_there_was_nothing_to_check(rotonda, paused):
    rotonda("resume flows:essay t yes")
    assert rotonda("check flows:essay --threads") == "No mistakes. There is no live thread of 'essay'.\n"


@pytest.mark.parametrize("command", ["resume flows.py t yes", "fork flows.py t --at 1 --answer yes"])
def test_a_served_thread_keeps_its_id_when_a_command_continues_it(rotonda, served, command):
    served("graph")
    rotonda(command)
    [thread] = rotonda("threads --json")["threads"]
    assert (thread["status"], thread["graph"]) == ("done", "graph")
    assert "1 of 1 thread the same" in rotonda("replay flows.py")


def test_a_refusal_says_how_to_name_the_graph(rotonda, served):
    served("prose")
    assert "give GRAPH as prose=flows:essay" in rotonda("resume flows:essay t yes", 2)
    assert "ID=" in rotonda("replay flows:essay", 2)
    rotonda("resume prose=flows:essay t yes")
