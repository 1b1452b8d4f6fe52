"""What the debugger's forks and breakpoints run, by the logs that the nodes write."""

import pytest
from support.debugger_graphs import Claim

from rotonda.checkpoint.memory import InMemorySaver
from rotonda.graph import START, StateGraph
from rotonda.observe import trail
from rotonda.types import Send


class Debugged:
    def __init__(self, server, graph, breakpoints=(), **input):
        self.server, self.breakpoints, self._seen = server, [*breakpoints], 0
        run = server.post("/input", graph_id=graph, input=input, interrupt_before=self.breakpoints).json()
        self.id = run["thread_id"]
        assert "__error__" not in server.join(run)

    def ran(self):
        """Since it was last asked."""
        lines = (self.server.folder / f"{self.id}.log").read_text().splitlines()
        new, self._seen = lines[self._seen :], len(lines)
        return sorted(new)

    def go(self, **body):
        run = self.server.post(f"/threads/{self.id}/continue", interrupt_before=self.breakpoints, **body)
        assert run.is_success, run.text
        assert "__error__" not in self.server.join(run.json())
        return self.ran()

    def after(self, node):
        """The first checkpoint that it led to, at any depth."""

        def search(trail):
            for step in trail["steps"]:
                for visit in step["visits"]:
                    if visit["node"] == node and step["checkpoint_id"]:
                        yield step["checkpoint_id"]
                    yield from (found for inner in visit["subgraphs"] for found in search(inner))

        return next(search(self.server.http.get(f"/threads/{self.id}/trail").json()))

    @property
    def state(self):
        return self.server.state(self.id)


CHECKS = ["fetch bank", "fetch police", "judge bank", "judge police"]


def test_breakpoints_add_to_the_graphs_own_and_reach_into_subgraphs(server):
    claim = Debugged(server, "claims", ["review", "check:judge", "renamed since"], risk="high", amount=5)
    assert claim.ran() == ["triage 5"]
    assert claim.go() == ["fetch bank", "fetch police", "review 5"]
    assert (claim.go(), claim.state["next"]) == (["judge bank", "judge police"], ["pay"])
    assert claim.go() == ["pay 5"]


@pytest.mark.parametrize("values", [{}, {"amount": 900}])
@pytest.mark.parametrize("was_paid", [False, True])
def test_a_fork_stops_at_a_gate_and_repeats_no_worker(server, values, was_paid):
    claim = Debugged(server, "claims", risk="high", amount=5)
    assert "pay 5" not in claim.ran()
    assert not was_paid or claim.go() == ["pay 5"]
    assert (claim.go(checkpoint_id=claim.after("check"), values=values), claim.state["next"]) == ([], ["pay"])
    assert server.http.get(f"/threads/{claim.id}").json()["status"] == "interrupted"
    assert claim.go() == [f"pay {values.get('amount', 5)}"]


def test_an_edit_keeps_what_a_command_chose_and_every_parallel_branch(server):
    handed = Debugged(server, "handing", amount=1)
    handed.ran()
    assert handed.go(checkpoint_id=handed.after("left"), values={"amount": 2}) == [
        "left_end 2",
        "right_end 2",
    ]
    again = handed.go(checkpoint_id=handed.after("hand"), values={"amount": 3})
    assert again == ["left 3", "left_end 3", "right 3", "right_end 3"]


@pytest.mark.parametrize("values", [{}, {"score": 7}])
def test_a_fork_inside_one_worker_leaves_the_other_as_it_was_and_keeps_the_gates(server, values):
    claim = Debugged(server, "claims", risk="high", amount=5)
    assert claim.ran() == [*CHECKS, "review 5", "triage 5"]
    fetched = claim.after("fetch")
    for breakpoints in ([], ["check:judge"]):
        claim.breakpoints = breakpoints
        ran = claim.go(checkpoint_id=fetched, values=values)
        assert ((ran, claim.go()) if breakpoints else ([], ran)) == ([], ["judge bank"])
        assert claim.state["values"]["findings"] == [f"bank: {values.get('score', 1)}", "police: 1"]
        assert claim.state["next"] == ["pay"]


def test_an_agent_goes_on_after_its_tools_result_is_edited(server):
    agent = Debugged(server, "mailer", messages=["Send the figures"])
    [question] = server.http.get("/approvals", params={"thread_id": agent.id}).json()
    url = f"/threads/{agent.id}/continue"
    server.join(server.post(url, answers={question["id"]: {"decisions": [{"type": "approve"}]}}).json())
    at = agent.after("tools")
    *before, result = server.http.get(f"/threads/{agent.id}/diff", params={"new": at}).json()["values"][
        "messages"
    ]
    edited = {"messages": [*before, {**result, "content": "bounced"}]}
    server.join(server.post(url, checkpoint_id=at, values=edited).json())
    assert [message["content"] for message in agent.state["values"]["messages"][2:]] == ["bounced", "Done."]


def noting(ran, name):
    return lambda state: ran.append(name)


@pytest.mark.parametrize("schedule", ["steps", "eager"])
@pytest.mark.parametrize("gate", [{"interrupt_before": ["pay"]}, {"interrupt_after": ["a", "b"]}])
@pytest.mark.parametrize("is_edited", [False, True])
def test_a_fork_passes_no_kind_of_gate(schedule, gate, is_edited):
    ran, builder, config = [], StateGraph(Claim), {"configurable": {"thread_id": "t"}}
    for name in ("a", "b", "pay", "file"):
        builder.add_node(name, noting(ran, name))
    builder.add_edge(START, "a").add_edge(START, "b").add_edge(["a", "b"], "pay").add_edge(["a", "b"], "file")
    graph = builder.compile(InMemorySaver(), schedule=schedule, **gate)
    graph.invoke({"amount": 1}, config)
    graph.invoke(None, config)
    at = next(state.config for state in graph.get_state_history(config) if "pay" in state.next)
    graph.invoke(None, graph.update_state(at, {"amount": 2}) if is_edited else at, _is_fork=True)
    assert ran.count("pay") == 1
    graph.invoke(None, config)
    assert ran.count("pay") == 2


@pytest.mark.parametrize("keeps_state", [None, True])
def test_a_fork_in_a_subgraph_repeats_no_node_beside_it_and_keeps_that_ones_sends(keeps_state):
    ran, config = [], {"configurable": {"thread_id": "t"}}
    inner = StateGraph(Claim).add_sequence([(name, noting(ran, name)) for name in ("first", "second")])
    outer = StateGraph(Claim).add_node("inner", inner.add_edge(START, "first").compile(keeps_state))
    outer.add_node("pay", noting(ran, "pay")).add_node("tell", lambda sent: ran.append(sent))
    outer.add_edge(START, "inner").add_edge(START, "pay").add_conditional_edges(
        "pay", lambda _: Send("tell", "paid")
    )
    graph = outer.compile(InMemorySaver(), interrupt_before=["inner", "pay"])
    graph.invoke({"amount": 1}, config)
    graph.invoke(None, config)
    [within] = [each for step in trail(graph, "t").steps for visit in step.visits for each in visit.subgraphs]
    history = graph.get_state_history({"configurable": {"thread_id": "t", "checkpoint_ns": within.namespace}})
    places = next(
        state.config["configurable"]["checkpoint_map"] for state in history if state.next == ("second",)
    )
    ran.clear()
    graph.invoke(None, {"configurable": {"thread_id": "t", "checkpoint_map": places}}, _is_fork=True)
    assert ran == ["second", "paid"]
