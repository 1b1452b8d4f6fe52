"""`rotonda.testing`."""

import asyncio
import time
from datetime import timedelta

import pytest
from support.histories import Essay, essay, essay_builder, nested, on

from rotonda import testing
from rotonda._base import clock as _clock
from rotonda.graph import END, START, StateGraph
from rotonda.types import Command, RetryPolicy, interrupt, sleep

OWLS = {"topic": "owls"}


def chain(**nodes):
    return StateGraph(Essay).add_sequence([*nodes.items()]).add_edge(START, next(iter(nodes))).compile()


def test_answers_are_given_in_order_and_the_graphs_own_saver_is_left_alone():
    graph = essay()
    outcome = testing.run(graph, OWLS, answers=["yes"])
    assert (outcome.values["verdict"], outcome.questions) == ("yes", [{"publish": "owls v2"}])
    assert graph.checkpointer.count_threads() == 0


def test_a_function_can_answer_and_a_builder_can_be_run():
    assert (
        testing.run(essay_builder(), OWLS, answers=lambda asked: asked["publish"]).values["verdict"]
        == "owls v2"
    )


def test_a_question_with_no_answer_ends_the_run_and_it_can_go_on():
    outcome = testing.run(essay(), OWLS)
    assert (outcome.next, len(outcome.interrupts)) == (("approve",), 1)
    assert testing.run(outcome.graph, Command(resume="no"), outcome.config).values["verdict"] == "no"


def test_an_answer_that_nothing_asked_for_fails_the_test():
    with pytest.raises(AssertionError, match=r"did not ask for these answers: \['again'\]"):
        testing.run(essay(), OWLS, answers=["yes", "again"])
    with pytest.raises(TypeError, match=r"answers=\['yes'\]"):
        testing.run(essay(), OWLS, answers="yes")


def test_parallel_questions_each_get_their_answer():
    builder = StateGraph(Essay)
    for name in "ab":
        builder.add_node(name, lambda state, name=name: {"log": [name + interrupt(name)]}).add_edge(
            START, name
        )
    assert testing.run(builder, {}, answers=["1", "2"]).values["log"] == ["a1", "b2"]


def test_async_nodes_run_from_sync_and_async_tests():
    async def ask(state):
        return {"verdict": interrupt("?")}

    async def within_a_loop():
        return [await testing.arun(chain(a=ask), {}, answers=[1]), testing.run(chain(a=ask), {}, answers=[2])]

    assert [outcome.values["verdict"] for outcome in asyncio.run(within_a_loop())] == [1, 2]


@pytest.mark.parametrize(
    ("pattern", "holds"),
    [
        (("write", "grade", "write", "grade", "approve"), True),
        (("write", ..., "approve"), True),
        ((..., "grade", "write", ...), True),
        (("write", "grade"), False),
        ((..., "approve", "write", ...), False),
    ],
)
def test_the_path_is_matched_whole(pattern, holds):
    outcome = testing.run(essay(), OWLS, answers=["yes"])
    if holds:
        outcome.assert_path(*pattern)
    else:
        with pytest.raises(AssertionError, match="taken:    write -> grade -> write"):
            outcome.assert_path(*pattern)


def test_one_node_runs_with_its_reducers_and_its_router():
    ran = testing.run_node(essay(), "grade", {"score": 1, "log": ["before"]})
    assert ran.update == {"score": 2, "log": ["grade"]}
    assert (ran.values["log"], ran.next) == (["before", "grade"], ("approve",))


def test_one_node_can_ask():
    assert testing.run_node(essay(), "approve", {"draft": "d"}).update == {}
    assert testing.run_node(essay(), "approve", {"draft": "d"}, answers=["no"]).update == {"verdict": "no"}


def test_a_stretch_runs_from_one_node_to_another():
    outcome = testing.run(essay(), {**OWLS, "score": 0}, start_at="grade", stop_before="approve")
    assert (outcome.path, outcome.next) == (["grade", "write", "grade"], ("approve",))


def test_a_mistyped_node_is_named():
    with pytest.raises(ValueError, match="Did you mean 'grade'"):
        testing.run(essay(), OWLS, stop_after="grad")
    with pytest.raises(ValueError, match="Did you mean 'grade'"):
        testing.replace_nodes(nested(), {"essay|grad": {}})


def test_nodes_are_replaced_only_in_a_compiled_graph():
    with pytest.raises(TypeError, match=r"Call compile\(\) first"):
        testing.replace_nodes(essay_builder(), {"grade": {}})


def test_a_replaced_node_leaves_the_original_graph_alone():
    graph = nested()
    changed = testing.replace_nodes(
        graph, {"essay|grade": {"score": 9}, "essay|approve": lambda s: {"verdict": "ok"}}
    )
    assert testing.run(changed, OWLS).values == {
        "topic": "Owls",
        "draft": "Owls v1",
        "score": 9,
        "verdict": "ok",
    }
    assert testing.run(graph, OWLS, answers=["no"]).values["score"] == 2


def test_a_replacement_that_raises_meets_the_nodes_own_policies():
    policy = RetryPolicy(max_attempts=2, initial_interval=0, jitter=False)
    builder = StateGraph(Essay).add_edge(START, "a")
    builder.add_node(
        "a", lambda state: None, retry_policy=policy, error_handler=lambda state: {"verdict": "handled"}
    )
    failing = testing.replace_nodes(builder.compile(), {"a": ConnectionError("down")})
    assert testing.run(failing, {}).values["verdict"] == "handled"


def hurried(state):
    return {"verdict": interrupt("?", deadline=timedelta(days=3), default="late")}


def test_timers_are_skipped_and_a_deadline_can_be_let_pass():
    graph = chain(a=lambda state: sleep(timedelta(days=30)), b=hurried)
    assert testing.run(graph, {}, answers=[testing.NO_ANSWER]).values["verdict"] == "late"
    assert testing.run(graph, {}, answers=["now"]).values["verdict"] == "now"
    assert _clock.offset == 0
    with pytest.raises(AssertionError, match="no deadline"):
        testing.run(essay(), OWLS, answers=[testing.NO_ANSWER])


def test_the_clock_moves_deadlines_and_is_set_back():
    graph = testing.run(chain(a=hurried), {}, on("t")).graph
    with testing.Clock() as clock:
        clock.advance(hours=71)
        assert graph.wake_due() == {}
        clock.advance(timedelta(hours=1))
        assert graph.wake_due()["t"]["verdict"] == "late"
    assert _clock.offset == 0
    with pytest.raises(RuntimeError, match="with Clock"):
        clock.advance(1)


def test_clocks_that_overlap_leave_the_time_as_it_was():
    first, second = testing.Clock().__enter__(), testing.Clock()
    first.advance(hours=1)
    with second:
        first.__exit__()
    assert abs(first.now.timestamp() - time.time()) < 600


def test_coverage_lists_the_edges_that_no_run_took():
    with testing.EdgeCoverage(nested()) as coverage:
        nested(good_enough=1).invoke(OWLS, on("t"))
        assert coverage.missing == [("essay|grade", "essay|write"), ("essay|approve", END)]
        with pytest.raises(AssertionError, match=r"essay\|grade -> essay\|write"):
            coverage.assert_complete()
    testing.run(nested(), OWLS, answers=["yes"])
    assert len(coverage.missing) == 2
    with coverage:
        testing.run(nested(), OWLS, answers=["yes"])
    coverage.assert_complete()


def test_a_sound_graph_survives_a_crash_at_every_commit():
    assert testing.crash_at_every_step(nested(), OWLS, answers=["yes"]) >= 10
    waiting = chain(a=lambda state: sleep(60), b=hurried)
    assert testing.crash_at_every_step(waiting, {}, answers=[testing.NO_ANSWER]) >= 5


def test_a_side_effect_that_repeats_is_caught_and_one_with_a_key_is_not():
    paid, by_key = [], {}
    careless = chain(a=lambda state: None, pay=lambda state: paid.append(10))
    with pytest.raises(AssertionError, match=r"(?s)during 'pay' \(step 2\).*effects\[1\]: nothing became 10"):
        testing.crash_at_every_step(careless, {}, reset=paid.clear, effects=lambda: paid)
    careful = chain(pay=lambda state, runtime: by_key.update({runtime.execution_info.idempotency_key: 10}))
    assert testing.crash_at_every_step(careful, {}, reset=by_key.clear, effects=lambda: [*by_key.values()])


def test_a_graph_that_differs_by_itself_is_not_blamed_on_the_crash():
    numbers = iter(range(99))
    with pytest.raises(AssertionError, match="even with no crash"):
        testing.crash_at_every_step(chain(a=lambda state: {"score": next(numbers)}), {})
