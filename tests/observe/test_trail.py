"""The trail of a thread: what ran, in which step, and what came of it."""

from dataclasses import FrozenInstanceError
from datetime import timedelta
from typing import Annotated, TypedDict

import pytest
from support.histories import Essay, essay, essay_builder, nested, on

from rotonda.checkpoint import open_saver
from rotonda.checkpoint._backends.memory import MemoryBackend
from rotonda.checkpoint.base import BaseCheckpointSaver
from rotonda.checkpoint.memory import InMemorySaver
from rotonda.errors import NotInHistoryError
from rotonda.func import entrypoint, task
from rotonda.graph import START, StateGraph
from rotonda.observe import blame, diff, state_at, to_json, trail
from rotonda.testing import Clock
from rotonda.types import Command, RetryPolicy, Secret, Send, interrupt

LOOP = ["write", "grade", "write", "grade"]


def paused_essay(saver=None, **options):
    graph = essay(saver, **options)
    graph.invoke({"topic": "owls"}, on("t"))
    return graph


def one_node(node, state=Essay, **options):
    return StateGraph(state).add_node("a", node, **options).add_edge(START, "a").compile(InMemorySaver())


def test_a_step_names_its_node_its_keys_and_its_route():
    step = trail(paused_essay(), "t").steps[3]
    [visit] = step.visits
    assert (step.step, visit.node, visit.status, visit.attempts) == (2, "grade", "done", 1)
    assert (set(step.changed), visit.wrote) == ({"score", "log"}, ("score", "log"))
    assert visit.goto == step.next == ("write",)
    with pytest.raises(FrozenInstanceError):
        visit.node = "other"


def test_steps_and_tasks_have_the_ids_that_the_state_history_gives():
    graph = paused_essay()
    snapshots, steps = [*graph.get_state_history(on("t"))][::-1], trail(graph, "t").steps
    assert [s.checkpoint_id for s in steps[:-1]] == [
        s.config["configurable"]["checkpoint_id"] for s in snapshots
    ]
    assert [s.visits[0].id for s in steps[1:]] == [s.tasks[0].id for s in snapshots]


def test_a_write_of_the_same_value_is_no_change():
    graph = one_node(lambda state: {"topic": state["topic"], "score": 1})
    graph.invoke({"topic": "long " * 100}, on("t"))
    step = trail(graph, "t").steps[-1]
    assert (step.visits[0].wrote, step.changed) == (("topic", "score"), ("score",))


def test_a_pause_is_the_last_step_until_it_is_answered_and_then_says_by_whom():
    graph = paused_essay()
    waiting = trail(graph, "t").steps[-1]
    assert (waiting.checkpoint_id, waiting.visits[0].status) == (None, "paused")
    graph.invoke(Command(resume="yes"), on("t"), answered_by="E-1042")
    [pause] = trail(graph, "t").steps[-1].visits[0].pauses
    assert (pause.question, pause.answer, pause.answered_by) == ({"publish": "owls v2"}, "yes", "E-1042")


def test_every_question_of_a_node_is_kept_with_its_answer():
    graph = one_node(lambda state: {"verdict": str([interrupt({"pay": amount}) for amount in (1, 2, 3)])})
    graph.invoke({}, on("t"))
    for answer in "abc":
        graph.invoke(Command(resume=answer), on("t"))
    pauses = trail(graph, "t").steps[-1].visits[0].pauses
    assert [(pause.question["pay"], pause.answer) for pause in pauses] == [(1, "a"), (2, "b"), (3, "c")]


def test_a_question_that_ran_out_of_time_has_no_answer():
    graph = one_node(lambda state: {"verdict": interrupt("?", deadline=timedelta(hours=1), default="no")})
    graph.invoke({}, on("t"))
    with Clock() as clock:
        clock.advance(hours=2)
        graph.wake_due()
    [pause] = trail(graph, "t").steps[-1].visits[0].pauses
    assert (pause.answered, pause.expired) == (False, True)


def test_a_failure_shows_its_error_and_its_attempts():
    policy = RetryPolicy(max_attempts=2, initial_interval=0, jitter=False, retry_on=ZeroDivisionError)
    graph = one_node(lambda state: 1 / 0, retry_policy=policy)
    with pytest.raises(ZeroDivisionError):
        graph.invoke({}, on("t"))
    [visit] = trail(graph, "t").steps[-1].visits
    assert (visit.status, visit.attempts, visit.error) == (
        "failed",
        2,
        "ZeroDivisionError('division by zero')",
    )


def test_a_pause_that_new_input_dropped_stays_in_the_trail():
    graph = paused_essay()
    graph.invoke({"topic": "bats"}, on("t"))
    dropped = [step.visits[0].status for step in trail(graph, "t").steps if step.checkpoint_id is None]
    assert dropped == ["paused", "paused"]


def test_it_follows_the_head_and_not_a_branch_that_was_left():
    graph = paused_essay(good_enough=20)
    left = state_at(graph, "t").checkpoint_id
    early = {"configurable": {"thread_id": "t", "checkpoint_id": state_at(graph, "t", 1).checkpoint_id}}
    graph.invoke(None, graph.update_state(early, {"score": 19}))
    assert trail(graph, "t").path == ["write", "grade"]
    assert trail(graph, "t", left).path == ["write", "grade"] * 20
    assert len(trail(graph, "t", forks=True).path) == 41


@pytest.mark.parametrize("forks", [False, True])
@pytest.mark.parametrize("limit", [1, 2, 5])
def test_pages_add_up_to_the_whole(limit, forks):
    graph = paused_essay(good_enough=6)
    graph.invoke({"topic": "bats"}, on("t"))
    graph.update_state(on("t"), {"verdict": "no"}, as_node="approve")
    page = trail(graph, "t", limit=limit, forks=forks)
    steps = page.steps
    while page.earlier:
        page = trail(graph, "t", limit=limit, before=page.earlier, forks=forks)
        steps = page.steps + steps
    assert steps == trail(graph, "t", forks=forks).steps


def test_a_page_reads_few_rows_and_no_state_however_long_the_thread():
    class Counting(MemoryBackend):
        rows = 0

        def older(self, *query):
            found = super().older(*query)
            self.rows += len(found)
            return found

        def pieces(self, *query):
            raise AssertionError("a value was read")

    backend = Counting()
    graph = paused_essay(BaseCheckpointSaver(backend=backend), good_enough=300)
    backend.rows = 0
    assert len(trail(graph, "t", limit=10).path) == 10
    assert backend.rows < 50
    assert len(trail(graph, "t").path) == 600
    assert backend.rows < 700


@pytest.mark.parametrize("keeps_state", [None, True])
def test_each_call_of_a_subgraph_is_under_its_own_task(keeps_state):
    graph = nested(keeps_state=keeps_state)
    for input in ({"topic": "owls"}, Command(resume="yes"), {"topic": "bats"}):
        graph.invoke(input, on("t"))
    calls = [inner.path for step in trail(graph, "t").steps for v in step.visits for inner in v.subgraphs]
    assert calls == [[*LOOP, "approve"], ["write", "grade"]]


def test_sends_that_each_call_a_subgraph_twice_are_kept_apart():
    inner = (
        StateGraph(Essay)
        .add_node("echo", lambda state: {"log": [state["topic"]]})
        .add_edge(START, "echo")
        .compile()
    )
    builder = StateGraph(Essay).add_node(
        "work", lambda n: [inner.invoke({"topic": f"{n}{c}"}) for c in "ab"] and None
    )
    graph = builder.add_conditional_edges(START, lambda s: [Send("work", 1), Send("work", 2)]).compile(
        InMemorySaver()
    )
    graph.invoke({}, on("t"))
    visits = trail(graph, "t").steps[-1].visits
    seen = [
        [state_at(graph, "t", call.steps[-1].checkpoint_id).values["log"] for call in v.subgraphs]
        for v in visits
    ]
    assert seen == [[["1a"], ["1b"]], [["2a"], ["2b"]]]


def test_the_tasks_of_an_entrypoint_are_listed():
    @task
    def double(number):
        return 2 * number

    @entrypoint(checkpointer=InMemorySaver())
    def flow(number):
        return double(number).result()

    flow.invoke(2, on("t"))
    assert [(v.node, v.kind) for v in trail(flow, "t").steps[-1].visits] == [
        ("flow", "node"),
        ("double", "task"),
    ]


def test_a_read_only_file_serves_with_no_graph(tmp_path):
    with open_saver(tmp_path / "runs.db") as saver:
        paused_essay(saver)
    with open_saver(tmp_path / "runs.db", read_only=True) as saver:
        assert trail(saver, "t").path == LOOP
        assert state_at(saver, "t", 1).values["draft"] == "owls v1"


def test_a_pruned_thread_begins_where_its_history_does():
    graph = paused_essay()
    graph.checkpointer.prune(keep=2)
    assert [step.step for step in trail(graph, "t").steps] == [3, 4, 5]
    assert blame(graph, "t", "topic").how == "pruned"


def test_secret_keys_are_hidden_everywhere_unless_revealed():
    class State(TypedDict):
        iban: Annotated[str, Secret]

    graph = one_node(lambda state: {"iban": interrupt(state)["iban"]}, State)
    graph.invoke({"iban": "ES91"}, on("t"))
    graph.invoke(Command(resume={"iban": "DE89"}), on("t"))
    for ask in (trail, state_at, diff, lambda *where, **how: blame(*where, "iban", **how)):
        assert "ES91" not in str(to_json(ask(graph, "t")))
        assert "DE89" not in str(to_json(ask(graph, "t")))
        assert "DE89" in str(to_json(ask(graph, "t", reveal=True)))


@pytest.mark.parametrize(
    ("thread", "at", "message"),
    [
        ("x", None, "has no thread 'x'"),
        ("t", 9, "no step 9 .* ends at step 4"),
        ("t", "abc", "no checkpoint 'abc'"),
    ],
)
def test_what_is_not_there_is_named(thread, at, message):
    with pytest.raises(NotInHistoryError, match=message):
        trail(paused_essay(), thread, at)


def test_a_config_or_a_graph_without_a_saver_is_explained():
    with pytest.raises(TypeError, match="not the config"):
        trail(paused_essay(), on("t"))
    with pytest.raises(ValueError, match="No checkpointer"):
        trail(essay_builder().compile(), "t")
