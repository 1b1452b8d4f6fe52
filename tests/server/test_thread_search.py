"""Some threads are the server's, and some were written by a program with the library alone."""

from typing import TypedDict

import pytest
from fastapi.testclient import TestClient

from rotonda.checkpoint.sqlite import SqliteSaver
from rotonda.graph import StateGraph
from rotonda.server import create_app


class State(TypedDict):
    count: int


BUILDER = StateGraph(State).add_node("keep", lambda state: state).set_entry_point("keep")


@pytest.fixture
def saver():
    return SqliteSaver(":memory:")


@pytest.fixture
def http(saver):
    app = create_app({"graph": BUILDER}, db=saver)
    with TestClient(app, base_url="http://localhost", client=("127.0.0.1", 1)) as http:
        yield http


def add_threads(http, saver, makers, first=0):
    """One for each letter: by a program, by a run, or empty."""
    ids, graph = [f"T-{number}" for number in range(first, first + len(makers))], BUILDER.compile(saver)
    for thread, maker in zip(ids, makers, strict=True):
        if maker == "p":
            graph.invoke({"count": 0}, {"configurable": {"thread_id": thread}})
        elif maker == "r":
            run = {"assistant_id": "graph", "input": {"count": 0}, "if_not_exists": "create"}
            http.post(f"/threads/{thread}/runs/wait", json=run)
        else:
            http.post("/threads", json={"thread_id": thread})
    return ids


def search(http, **body):
    return [each["thread_id"] for each in http.post("/threads/search", json=body).json()]


@pytest.mark.parametrize("makers", ["prepreppprre", "pppppprrreee", "rrreeepppppp", "rrrrrr", "pppppp"])
def test_pages_have_both_kinds_in_order_of_age(http, saver, makers):
    ids = add_threads(http, saver, makers)
    for order, wanted in (("asc", ids), ("desc", ids[::-1])):
        for offset in range(len(ids) + 1):
            assert search(http, sort_order=order, limit=2, offset=offset) == wanted[offset : offset + 2]


@pytest.mark.parametrize("maker", "pre")
def test_the_newest_page_is_no_more_work_among_more_threads(http, saver, maker):
    def steps_of_a_search():
        steps, connection = [], http.app.state.services.db.connection()
        connection.set_progress_handler(lambda: steps.append(1), 10)
        assert len(search(http, select=["thread_id"])) == 10
        connection.set_progress_handler(None, 0)
        return len(steps)

    add_threads(http, saver, maker * 20)
    among_few = steps_of_a_search()
    add_threads(http, saver, maker * 180, first=20)
    assert steps_of_a_search() < among_few * 1.5
