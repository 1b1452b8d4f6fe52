"""`Pregel`: nodes that subscribe to channels."""

import asyncio
import operator

import pytest
from support.graphs import AT_ONCE, THREAD, chain, fails

from rotonda.channels import (
    BinaryOperatorAggregate,
    EphemeralValue,
    LastValue,
    LastValueAfterFinish,
    NamedBarrierValue,
    Topic,
)
from rotonda.errors import EmptyInputError, InvalidUpdateError, RotondaWarning
from rotonda.managed.is_last_step import RemainingStepsManager
from rotonda.pregel import ChannelWriteEntry, NodeBuilder, Pregel
from rotonda.types import Command, interrupt


def on(channel):
    return NodeBuilder().subscribe_only(channel)


def pregel(nodes, inputs="a", outputs="c", special=(), **options):
    channels = dict.fromkeys("abcd", LastValue(int)) | dict(special)
    return Pregel(nodes=nodes, channels=channels, input_channels=inputs, output_channels=outputs, **options)


def plus_one(number):
    return number + 1


def two_steps(**options):
    return pregel(
        {"one": on("a").do(plus_one).write_to("b"), "two": on("b").do(plus_one).write_to("c")}, **options
    )


def test_a_node_runs_when_its_channel_changes(call):
    assert call.invoke(two_steps(), 1, {"recursion_limit": 2}) == 3
    assert call.stream(two_steps(), 1) == [{"a": 1, "b": 2}, {"a": 1, "b": 2, "c": 3}]
    assert call.stream(two_steps(stream_channels="b"), 1, stream_mode="updates") == [
        {"one": 2},
        {"two": None},
    ]


def test_a_node_reads_a_dict_and_writes_values_and_mapped_results():
    node = NodeBuilder().subscribe_to("a").read_from("b", "left").do(lambda read: [*read.values()])
    graph = pregel(
        {"n": node.write_to(c=sum, d=None)}, ["a", "b"], ["c", "d"], {"left": RemainingStepsManager}
    )
    assert graph.invoke({"a": 1, "b": 20}, {"recursion_limit": 300}) == {"c": 321, "d": None}
    assert graph.invoke({"b": 20}) is None
    with pytest.warns(RotondaWarning, match="'z' is ignored"):
        graph.invoke({"a": 1, "z": 1})
    with pytest.raises(EmptyInputError):
        graph.invoke({})


def test_steps_run_in_turn_whether_sync_or_async():
    async def double(number):
        return number * 2

    def tagged(number, config):
        return number, config["tags"], config["metadata"]["team"], config["metadata"]["langgraph_triggers"]

    node = on("a").meta("t", team="x").do(plus_one).do(double).do(tagged).write_to("c")
    assert asyncio.run(pregel({"n": node}).ainvoke(1)) == (4, ["t"], "x", ("a",))


def test_a_loop_ends_when_none_is_not_written():
    node = on("a").do(lambda text: text * 2 if len(text) < 5 else None)
    graph = pregel(
        {"n": node.write_to(ChannelWriteEntry("a", skip_none=True))}, "a", "a", {"a": EphemeralValue(str)}
    )
    assert graph.invoke("x") == "x" * 8


def test_a_loop_ends_when_a_channel_says_that_nothing_changed():
    class Settling(LastValue):
        def update(self, values):
            return values != [self.value] and super().update(values)

    graph = pregel({"n": on("a").do(lambda n: n // 2).write_to("a", "c")}, special={"a": Settling(int)})
    assert [update["n"]["c"] for update in graph.stream(4, stream_mode="updates")] == [2, 1, 0, 0]


def test_writes_of_one_step_are_reduced_or_conflict():
    nodes = {"x": on("a").write_to("b", "c"), "y": on("a").do(plus_one).write_to("b", "c")}
    special = {"b": Topic(int), "c": BinaryOperatorAggregate(int, operator.add)}
    assert pregel(nodes, "a", ["b", "c"], special).invoke(1) == {"b": [1, 2], "c": 3}
    with pytest.raises(InvalidUpdateError, match="'b'"):
        pregel(nodes).invoke(1)


def test_a_barrier_opens_once_for_each_round(saver):
    nodes = {
        "quick": on("a").write_to("b", both="quick"),
        "slow": on("b").write_to(both="slow"),
        "join": NodeBuilder().subscribe_to("both", read=False).write_to(c=1),
    }
    special = {
        "both": NamedBarrierValue(str, {"quick", "slow"}),
        "c": BinaryOperatorAggregate(int, operator.add),
    }
    graph = pregel(nodes, special=special, checkpointer=saver)
    for _ in range(2):
        assert [[*update] for update in graph.stream(1, THREAD, stream_mode="updates")] == [
            [name] for name in nodes
        ]
    assert graph.get_state(THREAD).values == {"a": 1, "b": 1, "c": 2}


def test_a_channel_may_wait_until_nothing_else_runs():
    nodes = {"x": on("a").write_to("b", "d"), "y": on("b").write_to(), "last": on("d").write_to("c")}
    graph = pregel(nodes, special={"d": LastValueAfterFinish(int)})
    assert [[*update] for update in graph.stream(1, stream_mode="updates")] == [["x"], ["y"], ["last"]]


def test_a_thread_is_edited_as_the_node_that_ran_last(saver, call):
    graph = two_steps(checkpointer=saver, interrupt_after_nodes=["one"])
    assert call.invoke(graph, 1, THREAD) is None
    graph.update_state(THREAD, 10)
    assert call.invoke(graph, None, THREAD) == 11
    history = [(each.metadata["step"], each.values, each.next) for each in graph.get_state_history(THREAD)]
    assert history[1:] == [
        (1, {"a": 1, "b": 10}, ("two",)),
        (0, {"a": 1, "b": 2}, ("two",)),
        (-1, {"a": 1}, ("one",)),
    ]
    assert call.invoke(graph, Command(update={"b": 20}), THREAD) == 21


def test_an_edit_for_one_paused_node_leaves_the_other_its_question(saver):
    nodes = {"x": on("a").do(interrupt).write_to("b"), "y": on("a").do(interrupt).write_to("d")}
    graph = pregel(nodes | {"z": on("b").write_to("c")}, outputs=["c", "d"], checkpointer=saver)
    question = graph.invoke(1, THREAD)["__interrupt__"][1]
    graph.update_state(THREAD, 5, as_node="x")
    assert graph.invoke(Command(resume={question.id: 6}), THREAD) == {"c": 5, "d": 6}
    with pytest.raises(InvalidUpdateError, match="as_node"):
        graph.update_state(THREAD, 7)


def test_a_finished_node_is_not_repeated_after_a_pause(saver, call):
    ran = []
    nodes = {
        "x": on("a").do(lambda n: ran.append(n) or n).write_to("b"),
        "y": on("a").do(interrupt).write_to("d"),
    }
    nodes["z"] = NodeBuilder().subscribe_to("b", "d").write_to("c")
    graph = pregel(nodes, checkpointer=saver)
    call.invoke(graph, 1, THREAD)
    assert (call.invoke(graph, Command(resume=2), THREAD), ran) == ({"b": 1, "d": 2}, [1])


def test_another_dict_is_other_input_after_a_cut_off_run(saver):
    graph = pregel({"n": on("a").do(fails(KeyboardInterrupt(), then=dict)).write_to("c")}, checkpointer=saver)
    with pytest.raises(KeyboardInterrupt):
        graph.invoke({"order": 1}, THREAD)
    with pytest.warns(RotondaWarning, match="cut off"):
        assert graph.invoke({"order": 2}, THREAD) == {"order": 2}


def test_it_nests_both_ways_and_takes_a_retry_policy(saver):
    flaky = fails(ConnectionError(), then=lambda _: {"value": interrupt("ok?")})
    inner = chain(ask=flaky).compile()
    node = NodeBuilder().subscribe_to("value").do(inner).write_to(log=lambda state: [state["value"]])
    channels = {"value": LastValue(int), "log": LastValue(list)}
    middle = Pregel(
        nodes={"n": node},
        channels=channels,
        input_channels=[*channels],
        output_channels=["log"],
        retry_policy=AT_ONCE,
    )
    graph = chain(middle=middle).compile(saver)
    graph.invoke({"value": 1}, THREAD)
    assert graph.invoke(Command(resume="yes"), THREAD) == {"value": 1, "log": ["yes"]}
    assert [name for name, _ in graph.get_subgraphs(recurse=True)] == ["middle", "middle|n"]


def test_it_describes_itself():
    graph = two_steps(outputs=["c"])
    edges = [(edge.source, edge.target) for edge in graph.get_graph().edges]
    assert edges == [("__start__", "one"), ("one", "two"), ("two", "__end__")]
    assert graph.get_input_jsonschema()["type"] == "integer"
    assert graph.get_output_jsonschema()["properties"]["c"]["type"] == "integer"
    assert graph.check() == []


def test_every_compiled_graph_counts_as_one():
    builder = chain(work=plus_one)
    assert isinstance(builder.compile(), Pregel)
    assert not isinstance(builder, Pregel)
    assert not isinstance(builder.compile(), type("Own", (Pregel,), {}))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: pregel({"n": on("z")}), "subscribes to channel 'z'"),
        (lambda: pregel({"n": on("a").write_to("z")}), "writes to channel 'z'"),
        (lambda: pregel({"n": on("b")}), "not subscribed to"),
        (lambda: pregel({"n": on("a")}, outputs="z"), "Output channel 'z'"),
        (lambda: pregel({"n": plus_one}), "NodeBuilder"),
        (lambda: pregel({"n": on("a")}, special={"b": int}), "Give a channel"),
        (lambda: pregel({"n": on("a")}, interrupt_before_nodes=["m"]), "`m` not found"),
        (lambda: pregel({"n": on("a").set_timeout(1)}), "async"),
        (lambda: on("a").read_from("b"), "subscribe_to"),
        (lambda: on("a").write_to(["b"]), "each channel's name"),
    ],
)
def test_a_mistake_is_named_when_the_graph_is_built(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()
