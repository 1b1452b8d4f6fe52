import operator
from collections import namedtuple
from dataclasses import dataclass
from typing import Annotated

import pytest
from langchain_core.tracers.context import collect_runs
from pydantic import TypeAdapter, ValidationError
from support.graphs import THREAD, chain, logs, one_node
from typing_extensions import TypedDict

from rotonda._codec import Unloaded
from rotonda._secrets import MASK, mask
from rotonda.channels import UntrackedValue
from rotonda.checkpoint.sqlite import SqliteSaver
from rotonda.errors import InvalidUpdateError
from rotonda.observe import replay, trail
from rotonda.types import (
    Command,
    Secret,
    Send,
    interrupt,
)


class Payment(TypedDict, total=False):
    iban: Annotated[str, Secret]
    cards: Annotated[list, operator.add, Secret]
    pin: Annotated[str, UntrackedValue]
    amount: int


def test_a_secret_key_reaches_nodes_and_the_caller_but_not_logs_or_traces(capsys):
    graph = chain(Payment, pay=lambda state: {"cards": [state["iban"]]}).compile()
    with collect_runs() as traces:
        result = graph.invoke(
            {"iban": "ES-7777", "cards": ["one"], "amount": 31}, print_mode=["values", "tasks", "updates"]
        )
    assert result["cards"] == ["one", "ES-7777"]
    [root] = traces.traced_runs
    for shown in (
        capsys.readouterr().out,
        repr([(run.inputs, run.outputs) for run in (root, *root.child_runs)]),
    ):
        assert "ES-7777" not in shown
        assert MASK in shown
        assert "'amount': 31" in shown


def test_a_subgraph_that_prints_masks_the_secret_keys_of_its_parent(capsys):
    class Plain(TypedDict):
        iban: str

    inner = chain(Plain, check=lambda state: {"iban": state["iban"]}).compile(debug=True)
    assert chain(Payment, inner=inner).compile().invoke({"iban": "ES-7777"})["iban"] == "ES-7777"
    printed = capsys.readouterr().out
    assert "ES-7777" not in printed
    assert MASK in printed


def test_a_subgraphs_malformed_result_does_not_quote_a_secret_of_its_parent():
    class Plain(TypedDict):
        iban: str

    inner = chain(Plain, check=lambda state: [state, 1]).compile()
    with pytest.raises(InvalidUpdateError, match="iban") as raised:
        chain(Payment, inner=inner).compile().invoke({"iban": "ES-7777"})
    assert "ES-7777" not in str(raised.value)


def test_masking_reaches_into_records_commands_and_sends():
    @dataclass
    class Account:
        iban: str

    card = namedtuple("Card", "owner iban")("E-1", "s3cret")
    stored = Unloaded("bank.Account", {"iban": "s3cret"}, "not imported", 40, b"")
    assert mask([card, stored], {"iban"}) == [("E-1", MASK), {"iban": MASK}]
    value = Command(update=[("iban", "s3cret")], goto=[Send("pay", {"accounts": (Account("s3cret"),)})])
    assert "s3cret" not in repr(mask(value, {"iban"}))
    assert mask(value, {"other"}) is value


def test_untracked_keys_and_credentials_never_reach_the_file(tmp_path):
    builder = chain(Payment, read=lambda state: {"pin": state["pin"] + "-again"})
    builder.add_node("pay", lambda state: {"amount": interrupt("ok?")})
    builder.add_conditional_edges("read", lambda state: Send("pay", state))
    configurable = {
        "thread_id": "t-1",
        "openaiApiKey": "hidden-1",
        "db": "postgresql://u:hidden-2@db/x",
        "max_tokens": 5,
    }
    with SqliteSaver(tmp_path / "runs.db") as saver:
        graph = builder.compile(saver)
        graph.invoke(
            {"pin": "hidden-3"}, {"configurable": configurable, "metadata": {"auth_token": "hidden-4"}}
        )
        assert graph.get_state(THREAD).metadata["max_tokens"] == 5
        assert not any(b"hidden" in file.read_bytes() for file in tmp_path.iterdir())


@pytest.mark.parametrize(
    "value",
    [
        "host=db user=app password=hunter2",
        "https://api.example.com/v1?api_key=abc123",
        "Server=db;Pwd=hunter2;",
        "Basic YXBwOmh1bnRlcjI=",
        "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2ln",
    ],
)
def test_a_credential_under_an_innocent_name_is_not_stored(saver, value):
    graph = one_node(logs("a")).compile(saver)
    graph.invoke({}, {"configurable": {"thread_id": "t-1", "backend": value, "plan": "Basic subscription"}})
    assert graph.get_state(THREAD).metadata.keys() - {"source", "step", "parents"} == {"plan"}


def test_a_subgraph_hides_the_secrets_of_the_graph_around_it():
    class Inner(TypedDict):
        iban: str

    def everything(run):
        return [run.inputs, run.outputs, *map(everything, run.child_runs)]

    graph = chain(Payment, pay=chain(Inner, check=lambda _: None).compile()).compile()
    with collect_runs() as traces:
        graph.invoke({"iban": "ES-7777"})
    shown = repr([*map(everything, traces.traced_runs)])
    assert (MASK in shown, "ES-7777" in shown) == (True, False)


def as_number(state):
    return {"amount": TypeAdapter(int).validate_python(state["iban"])}


def wrapped(state):
    try:
        return as_number(state)
    except ValidationError as error:
        raise ValueError("no valid integer") from error


@pytest.mark.parametrize("node", [as_number, wrapped])
def test_an_error_that_quotes_a_secret_is_masked_for_all_but_the_caller(saver, capsys, node):
    class Inner(TypedDict, total=False):
        iban: str
        amount: int

    graph, payment = (
        chain(Payment, pay=chain(Inner, check=node).compile()).compile(saver),
        {"iban": "ES-7777"},
    )
    with collect_runs() as traces, pytest.raises(ValueError, match="valid integer") as raised:
        graph.invoke(payment, THREAD, print_mode="tasks")
    assert "ES-7777" in str(raised.value.__cause__ or raised.value)
    traced = repr([run.error for run in traces.traced_runs])
    for shown in (repr(trail(graph, "t-1")), capsys.readouterr().out, traced):
        assert ("valid integer" in shown, "ES-7777" in shown) == (True, False)
    assert "ES-7777" in repr(trail(graph, "t-1", reveal=True))


def test_a_replay_masks_the_error_of_a_new_router(saver):
    chain(Payment, pay=lambda _: None).compile(saver).invoke({"iban": "ES-7777"}, THREAD)
    changed = chain(Payment, pay=lambda _: None).add_conditional_edges("pay", as_number).compile(saver)
    message = replay(changed, "t-1").divergence.message
    assert ("valid integer" in message, "ES-7777" in message) == (True, False)
