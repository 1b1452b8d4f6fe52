"""Several calls in one `ToolNode`: they overlap, pause apart, and do not run twice."""

import asyncio
import threading
import time

import pytest
from langchain_core.tools import tool
from pydantic import ValidationError
from support.scripted import asks, call

from rotonda.checkpoint.sqlite import SqliteSaver
from rotonda.graph import MessagesState, StateGraph
from rotonda.prebuilt import ToolNode
from rotonda.types import Command, RetryPolicy, interrupt

THREAD = {"configurable": {"thread_id": "1"}}


@pytest.fixture(params=["sync", "async"])
def run(request, tmp_path):
    """Runs a node on one thread. Each call opens the database and builds the graph anew."""

    def run(node, input, config=None, **options):
        with SqliteSaver.from_conn_string(str(tmp_path / "runs.db")) as saver:
            builder = StateGraph(MessagesState).add_node("tools", node, **options).set_entry_point("tools")
            graph, config = builder.compile(saver), {**THREAD, **(config or {})}
            input = {"messages": [asks(*input)]} if isinstance(input, list) else input
            return (
                graph.invoke(input, config)
                if request.param == "sync"
                else asyncio.run(graph.ainvoke(input, config))
            )

    return run


def replies(result):
    return [message.content for message in result["messages"][1:]]


def waiting(result):
    return {pause.value: pause.id for pause in result["__interrupt__"]}


def payer(paid):
    @tool
    def pay(invoice: str) -> str:
        """Pay, after asking if the invoice is large."""
        answer = interrupt(invoice) if invoice.startswith("large") else "small"
        paid.append(invoice)
        return f"{invoice}: {answer}"

    return pay


def paying(*invoices):
    return [call("pay", invoice, invoice=invoice) for invoice in invoices]


def test_calls_overlap_and_reply_in_the_order_asked(run):
    together = threading.Barrier(3, timeout=10)

    @tool
    def meet(n: int) -> int:
        """Meet."""
        together.wait()
        return n

    assert replies(run(ToolNode([meet]), [call("meet", str(n), n=n) for n in range(3)])) == ["0", "1", "2"]


def test_max_concurrency_bounds_them(run):
    running = []

    @tool
    def count() -> int:
        """Count."""
        running.append(1)
        time.sleep(0.01)
        most = len(running)
        running.pop()
        return most

    calls = [call("count", str(n)) for n in range(4)]
    assert replies(run(ToolNode([count]), calls, {"max_concurrency": 1})) == ["1"] * 4


@pytest.mark.parametrize("handled", [False, True])
def test_each_call_gets_its_own_answer_and_none_runs_twice(run, handled):
    paid = []
    node = ToolNode([payer(paid)], handle_tool_errors=handled)
    first = waiting(run(node, paying("large rent", "stamps", "large power")))
    assert list(first) == ["large rent", "large power"]
    second = waiting(run(node, Command(resume={first["large power"]: "no"})))
    assert second == {"large rent": first["large rent"]}
    assert replies(run(node, Command(resume="yes"))) == [
        "large rent: yes",
        "stamps: small",
        "large power: no",
    ]
    assert paid == ["stamps", "large power", "large rent"]


def test_a_remembered_result_is_not_given_to_another_call(run):
    paid, first = [], ["stamps"]
    tools = ToolNode([payer(paid)])

    def node(state):
        return tools.invoke(paying(first[0], "large rent"))

    run(node, [])
    first[0] = "ink"
    assert replies(run(node, Command(resume="yes"))) == ["ink: small", "large rent: yes"]


def test_two_rounds_of_calls_in_one_node_have_their_own_pauses(run):
    tools = ToolNode([payer([])])

    def node(state):
        rounds = [tools.invoke(paying(f"large {n}", f"small {n}")) for n in (1, 2)]
        return {"messages": [message for done in rounds for message in done["messages"]]}

    assert list(waiting(run(node, []))) == ["large 1"]
    assert list(waiting(run(node, Command(resume="a")))) == ["large 2"]
    assert replies(run(node, Command(resume="b")))[::2] == ["large 1: a", "large 2: b"]


@pytest.mark.parametrize("retried", [False, True])
def test_a_siblings_failure_does_not_repeat_a_call(run, retried):
    paid, failures = [], [ConnectionError("down")]

    @tool
    def flaky() -> str:
        """Fails once."""
        if failures:
            raise failures.pop()
        return "up"

    node, calls = ToolNode([payer(paid), flaky]), [call("flaky"), *paying("stamps")]
    if retried:
        result = run(node, calls, retry_policy=RetryPolicy(initial_interval=0, jitter=False))
    else:
        with pytest.raises(ConnectionError):
            run(node, calls)
        result = run(node, None)
    assert (replies(result), paid) == (["up", "stamps: small"], ["stamps"])


def test_subgraphs_of_parallel_calls_pause_apart(run):
    inner = (
        StateGraph(str)
        .add_node("ask", lambda name: f"{name}: {interrupt(name)}")
        .set_entry_point("ask")
        .compile()
    )

    @tool
    def delegate(name: str) -> str:
        """Delegate."""
        return inner.invoke(name)

    node = ToolNode([delegate])
    pauses = waiting(run(node, [call("delegate", name, name=name) for name in "ab"]))
    assert replies(run(node, Command(resume={id: name.upper() for name, id in pauses.items()}))) == [
        "a: A",
        "b: B",
    ]


@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize("siblings", [[], paying("stamps")])
def test_an_answer_that_does_not_fit_reaches_the_caller_and_consumes_nothing(run, siblings, wrapped):
    @tool
    def amount() -> int:
        """Ask how much."""
        return interrupt("how much?", response_schema=int)

    wrap = (lambda request, execute: execute(request)) if wrapped else None
    node = ToolNode([amount, payer([])], handle_tool_errors=True, wrap_tool_call=wrap)
    [pause] = waiting(run(node, [call("amount"), *siblings])).values()
    with pytest.raises(ValidationError):
        run(node, Command(resume="plenty"))
    assert replies(run(node, Command(resume={pause: "7"})))[0] == "7"


def test_cancelling_stops_every_call():
    stopped = []

    async def main():
        begun = asyncio.Semaphore(0)

        @tool
        async def wait() -> None:
            """Wait."""
            begun.release()
            try:
                await asyncio.Event().wait()
            finally:
                stopped.append(True)

        builder = StateGraph(MessagesState).add_node(ToolNode([wait], handle_tool_errors=True))
        graph = builder.set_entry_point("tools").compile()
        running = asyncio.create_task(
            graph.ainvoke({"messages": [asks(call("wait", "1"), call("wait", "2"))]})
        )
        await begun.acquire(), await begun.acquire()
        running.cancel()
        with pytest.raises(asyncio.CancelledError):
            await running
        assert (stopped, len(asyncio.all_tasks())) == ([True, True], 1)

    asyncio.run(main())
