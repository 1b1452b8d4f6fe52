from typing import TypedDict
from urllib.parse import quote

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from rotonda.checkpoint import open_saver
from rotonda.graph import StateGraph
from rotonda.server import create_app
from rotonda.types import interrupt


class State(TypedDict):
    amount: int


def pause_in_a_program(db, thread):
    """The served graph `expense` can go on with it."""
    builder = StateGraph(State).add_node("ask", lambda state: interrupt(state)).set_entry_point("ask")
    with open_saver(db) as saver:
        builder.compile(saver, name="expense").invoke({"amount": 9}, {"configurable": {"thread_id": thread}})


@pytest.mark.parametrize(
    "thread", ["orders/7", "/a//state/", "50%2F/ñ?#", "line\nand\x00nul", pytest.param("x" * 300, id="long")]
)
def test_a_thread_that_a_program_made_is_reached_whatever_its_id(served, thread):
    pause_in_a_program(served.db, thread)
    http, name = served.http, quote(thread, safe="")
    [pause] = http.get("/approvals", params={"thread_id": thread}).json()
    at, approval = f"/threads/{name}", f"/approvals/{name}/{pause['id']}"
    assert http.get(approval).json()["thread_id"] == http.get(at).json()["thread_id"] == thread
    assert served.post(f"{approval}?wait=true", answer="yes").json()["status"] == "success"
    assert served.state(name)["values"]["decision"] == "yes"
    assert http.get(f"{at}/trail").status_code == 200
    run = served.post(f"{at}/continue").json()
    assert http.get(f"{at}/runs/{run['run_id']}/join").json()["decision"] == "yes"
    assert served.run(name, "steps", "/wait", input={}).status_code == 200
    assert http.delete(at).status_code == 204
    assert served.run(name, "steps", input={}).status_code == 422  # the server makes no such id


def test_a_slash_in_an_id_survives_a_mount(tmp_path):
    pause_in_a_program(tmp_path / "runs.db", "orders/7")
    server = create_app(db=tmp_path / "runs.db")
    outer = FastAPI(lifespan=server.router.lifespan_context)
    outer.mount("/agent", server)
    with TestClient(outer, base_url="http://localhost", client=("127.0.0.1", 1)) as http:
        assert http.get("/agent/threads/orders%2F7").json()["thread_id"] == "orders/7"
