from typing import Annotated, TypedDict

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from rotonda.checkpoint.sqlite import SqliteSaver
from rotonda.graph import StateGraph
from rotonda.server import Caller, Settings, create_app
from rotonda.server._http.serve import check_address
from rotonda.types import Secret, interrupt


class State(TypedDict):
    answer: str
    card: Annotated[str, Secret]


ASKING = StateGraph(State).add_node("ask", lambda state: {"answer": interrupt(state)}).set_entry_point("ask")
LOCAL = {"base_url": "http://localhost", "client": ("127.0.0.1", 1)}


def test_it_can_be_mounted_with_your_own_authentication_and_limits():
    async def by_header(request):
        return Caller(name) if (name := request.headers.get("x-user")) else None

    server = create_app(
        {"ask": ASKING}, db=":memory:", settings=Settings(authenticate=by_header, max_queued_runs=1)
    )
    outer = FastAPI(lifespan=server.router.lifespan_context)
    outer.mount("/agent", server)
    body = {"assistant_id": "ask", "input": {}}
    with TestClient(outer) as http:
        assert http.post("/agent/runs/wait", json=body).status_code == 401
        http.headers["x-user"] = "E-1042"
        assert "__interrupt__" in http.post("/agent/runs/wait", json=body).json()
        assert [http.post("/agent/runs", json={**body, "after_seconds": 99}).status_code for _ in "ab"] == [
            200,
            429,
        ]


def test_a_programs_database_opens_read_only_without_its_code(tmp_path):
    with SqliteSaver(tmp_path / "runs.db") as saver:
        ASKING.compile(saver).invoke({"card": "4111"}, {"configurable": {"thread_id": "a"}})
    with TestClient(create_app(db=SqliteSaver(tmp_path / "runs.db", read_only=True)), **LOCAL) as http:
        assert [pause["value"] for pause in http.get("/approvals").json()] == [{"card": "********"}]
        [thread] = http.post("/threads/search", json={}).json()
        assert (thread["status"], thread["values"]) == ("interrupted", {"card": "********"})
        assert http.delete("/threads/a").status_code == 403


def test_only_a_loopback_address_may_go_without_keys():
    services = create_app(db=":memory:").state.services
    check_address(services, "::1")
    with pytest.raises(ValueError, match="no keys"):
        check_address(services, "0.0.0.0")
