"""A server inside the test's own process, where the header `who` names the caller's role."""

from contextlib import contextmanager

from fastapi.testclient import TestClient

from rotonda.server import Caller, Settings, create_app


def _caller(request):
    return Caller("E-1042", request.headers.get("who", "admin"))


@contextmanager
def serving(graph, db=":memory:", **settings):
    graphs = graph if isinstance(graph, dict) else {"graph": graph}
    app = create_app(graphs, db=db, settings=Settings(poll_seconds=0.02, authenticate=_caller, **settings))
    with TestClient(app) as http:
        yield http


def run(http, how="/wait", thread="a", graph="graph", **body):
    return http.post(
        f"/threads/{thread}/runs{how}", json={"assistant_id": graph, "if_not_exists": "create", **body}
    )


def state(http, thread="a"):
    return http.get(f"/threads/{thread}/state").json()


def edit(http, values, thread="a", **body):
    return http.post(f"/threads/{thread}/state", json={"values": values, **body})
