"""A secret is never shown, and its mask never takes its place."""

import operator
from typing import Annotated, Any, TypedDict

import pydantic
import pytest
from support.in_process import edit, run, serving, state

from rotonda._secrets import MASK, unmask
from rotonda.graph import START, StateGraph
from rotonda.types import Command, Secret, interrupt

PAYEES = [{"name": "shop", "iban": "ES01"}, {"name": "hotel", "iban": "ES02"}]


class State(TypedDict, total=False):
    iban: Annotated[str, Secret]
    cards: Annotated[list[str], operator.add, Secret]
    payees: Any
    amount: int


def line(node, schema=State):
    return StateGraph(schema).add_node("node", node).add_edge(START, "node")


@pytest.mark.parametrize(
    "send_back",
    [
        lambda http, values: edit(http, values),
        lambda http, values: edit(http, None, command={"update": values}),
        lambda http, values: run(http, input=values),
        lambda http, values: run(http, command={"update": values}),
        lambda http, values: run(http, command={"update": [*values.items()]}),
    ],
)
def test_state_that_is_read_edited_and_sent_back_keeps_its_secrets(send_back):
    seen = []
    with serving(line(seen.append).compile(interrupt_before=["node"])) as http:
        run(http, input={"iban": "ES99", "cards": ["4111"], "payees": PAYEES})
        values = state(http)["values"]
        send_back(http, {**values, "amount": 2, "payees": values["payees"][::-1]}).raise_for_status()
        run(http)
    assert seen == [{"iban": "ES99", "cards": ["4111"], "payees": PAYEES[::-1], "amount": 2}]


def test_a_mask_that_stands_for_nothing_is_refused():
    with serving(line(lambda state: None)) as http:
        reply = run(http, input={"iban": MASK})
        assert (reply.status_code, "'iban'" in reply.json()["detail"]) == (422, True)
        assert run(http, input={"payees": MASK}).json() == {"payees": MASK, "cards": MASK}  # no secret key


def test_an_answer_that_edits_its_question_keeps_the_secret():
    seen = []
    with serving(line(lambda state: seen.append(interrupt({"iban": "ES99", "amount": 1})))) as http:
        [pause] = run(http, input={}).json()["__interrupt__"]
        run(http, command={"resume": {**pause["value"], "amount": 2}})
    assert seen == [{"iban": "ES99", "amount": 2}]


def test_items_assistants_and_crons_that_are_sent_back_keep_their_secrets():
    seen = []
    with serving(line(lambda state, runtime: seen.append(runtime.context))) as http:
        services, item = http.app.state.services, {"namespace": ["payees"], "key": "k"}
        http.put("/store/items", json={**item, "value": PAYEES[0]})
        shown = http.get("/store/items", params={"namespace": "payees", "key": "k"}).json()["value"]
        http.put("/store/items", json={**item, "value": {**shown, "name": "bar"}})
        assert services.store.get(("payees",), "k").value == {"name": "bar", "iban": "ES01"}

        context = {"iban": "ES99", "api_key": "open-sesame"}
        made = http.post("/assistants", json={"graph_id": "graph", "context": context}).json()
        http.patch(f"/assistants/{made['assistant_id']}", json={"context": {**made["context"], "n": 1}})
        run(http, graph=made["assistant_id"], input={})
        assert seen == [{**context, "n": 1}]

        cron = {"assistant_id": "graph", "schedule": "0 0 1 1 *", "input": {"iban": "ES99"}}
        made = http.post("/runs/crons", json=cron).json()
        http.patch(f"/runs/crons/{made['cron_id']}", json={"input": made["payload"]["input"]})
        assert "ES99" in services.query("SELECT request FROM @server_crons", ())[0][0]


def payee(name, iban=MASK, **more):
    return {"name": name, "iban": iban, **more}


@pytest.mark.parametrize(
    ("old", "new", "ibans"),
    [
        (PAYEES, [payee("hotel")], ["ES02"]),
        (PAYEES, [payee("shop"), payee("inn")], ["ES01", "ES02"]),
        (PAYEES, [payee("inn"), payee("store")], [None, None]),
        (PAYEES, [payee("bar"), payee("shop"), payee("hotel", "ES03")], [None, "ES01", "ES03"]),
        ([payee("a", "1"), payee("a", "2")], [payee("a"), payee("a")], ["1", "2"]),
        ([payee("a", "1"), payee("a", "2")], [payee("a")], [None]),
        ([payee("a", "1", id=1), payee("b", "2", id=2)], [payee("c", id=2)], ["2"]),
        ([payee("a", "1", id=1)], [payee("a", id=2)], [None]),
    ],
)
def test_an_item_of_a_list_never_gets_the_secret_of_another(old, new, ibans):
    assert [item.get("iban") for item in unmask(new, old, {"iban"}, lambda key: None)] == ibans


def test_a_validation_error_shows_no_secret_anywhere(caplog):
    class Form(pydantic.BaseModel):
        iban: Annotated[str, Secret]
        amount: int

    with serving(line(lambda form: None, Form).add_conditional_edges("node", lambda form: "__end__")) as http:
        replies = [run(http, input={"iban": "ES99"})]
        replies += [run(http, "/stream", input={}, stream_mode=["debug", "tasks", "events"])]
        replies += [edit(http, {}, as_node="node")]
        assert all("Field required" in reply.text for reply in replies)
        replies += [http.get(f"/threads/a{path}") for path in ("", "/runs", "/state", "/history", "/trail")]
    assert [reply.url for reply in replies if "ES99" in reply.text] == []
    assert ("Field required" in caplog.text, "ES99" in caplog.text) == (True, False)


def test_events_show_no_secret_in_an_update_given_as_pairs():
    with serving(line(lambda state: Command(update=[("iban", "ES02")]))) as http:
        command = {"update": [["iban", "ES01"]], "goto": "node"}
        text = run(http, "/stream", command=command, stream_mode=["events", "debug", "updates"]).text
    assert (f'["iban","{MASK}"]' in text, "ES0" in text) == (True, False)
