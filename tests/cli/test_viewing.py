"""`rotonda threads`, `show`, `blame`, `diff`, `replay`, `draw` and `check`."""

import re
from pathlib import Path


def test_threads_are_filtered_and_paged(rotonda, paused):
    rotonda("""run flows:essay --thread u --answer ok --config '{"metadata": {"team": "x"}}'""")
    assert re.search(r"t +interrupted +essay .* 240 tok \$0.5000 +\{topic: \"owls\"", rotonda("threads"))

    def ids(options):
        return [thread["thread_id"] for thread in rotonda(f"threads {options} --json")["threads"]]

    assert (ids(""), ids("--status interrupted"), ids("--metadata team=x")) == (["u", "t"], ["t"], ["u"])
    assert (ids("--older-than 1h"), ids("--prefix u")) == ([], ["u"])
    assert ids(f"--after {rotonda('threads -n 1 --json')['after']}") == ["t"]


def test_show_has_the_trail_the_state_and_the_question(rotonda, paused):
    output = rotonda("show t")
    assert re.search(r"2 +write .* 120 tok \$0.2500 +approve +set log, score", output)
    assert 'Asks: {topic: "owls"' in output
    assert rotonda("show t --at 1 --key score") == "1\n"


def test_show_indents_a_subgraph(rotonda):
    rotonda("run flows:nested --thread t", 3)
    assert re.search(
        r"1  work .*\n +1    write .*\n +2    write .*\n +3    approve .* asks", rotonda("show t")
    )


def test_show_says_where_a_task_failed(rotonda):
    rotonda("run flows:fragile --thread t", 1)
    assert re.search(r"\nwork failed: .*\n  flows.py:\d+ in _fragile\n", rotonda("show t"))


def test_blame_names_the_node_and_the_change(rotonda, paused):
    assert re.match(
        r"score was set by write in step 2.*\n.*\n- score: 1\n\+ score: 2", rotonda("blame t score")
    )
    assert [each["step"] for each in rotonda("blame t score -n 5 --json")] == [2, 1]
    assert "Did you mean 'score'" in rotonda("blame t scor", 2)


def test_diff_exits_with_1_only_if_the_states_differ(rotonda, paused):
    assert "+ log[1]: Invoice(net=5)" in rotonda("diff t", 1)
    assert "the same" in rotonda("diff t --from 2")


def test_replay_fails_on_a_changed_router(rotonda, paused):
    assert "1 of 1 thread the same" in rotonda("replay flows:essay")
    assert "It went to 'approve', and now goes to 'write'." in rotonda("replay flows:stricter t", 1)


def test_draw_highlights_a_path_with_or_without_the_code(rotonda, paused):
    assert "write x2" in rotonda("draw flows:essay --thread t")
    assert rotonda("draw --thread t -f mermaid") == rotonda("draw flows:essay --thread t -f mermaid")
    rotonda("draw --thread t -o t.png")
    rotonda("draw flows:essay -o t.svg")
    assert (Path("t.png").read_bytes()[1:4], Path("t.svg").read_bytes()[:4]) == (b"PNG", b"<svg")
    rotonda("run flows:nested --thread n", 3)
    assert "work:write x2" in rotonda("draw --thread n")


def test_check_points_at_the_line(rotonda):
    assert rotonda("check flows:essay") == "No mistakes.\n"
    assert re.match(r"flows.py:\d+: .*'orphan'", rotonda("check flows:orphaned --strict", 1))


def test_check_finds_the_threads_that_a_deploy_would_strand(rotonda, paused):
    rotonda("check flows:essay --threads")
    [finding] = rotonda("check flows:emptied --threads --json", 1)
    assert "'approve'" in finding["message"]


def test_show_tells_parallel_tasks_apart_and_leads_into_the_one_that_failed(rotonda):
    rotonda("""run flows:fanned '{"iban": "ES91"}' --thread t --config '{"max_concurrency": 1}'""", 1)
    shown = rotonda("show t")
    [(first, at, given), (second, _, _)] = re.findall(r"^ask +(\w+) +(--at \S+) +(.*)", shown, re.MULTILINE)
    assert (first, second) == ("failed", "done")
    assert "bats" in given
    assert "ES91" not in shown + str(rotonda("show t --json"))
    assert "ES91" in rotonda("show t --reveal").splitlines()[-1]
    assert 'messages[0]  {role: "user", content: "bats"}' in rotonda(f"show t {at}")
    assert "step 1, which has not finished" in rotonda("show t --at 1", 2)
