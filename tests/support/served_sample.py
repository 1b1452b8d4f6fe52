"""The sample of a server's database: its own records and its store, beside a paused thread."""

from contextlib import contextmanager

from fastapi.testclient import TestClient
from support.graphs import asks, chain, logs

from rotonda.server import create_app

ITEM = {"namespace": ["limits"], "key": "travel", "value": {"amount": 500}}


@contextmanager
def serving(path):
    app = create_app({"approval": chain(check=logs("check"), ask=asks("pay"))}, db=str(path))
    with TestClient(app, base_url="http://localhost", client=("127.0.0.1", 1)) as http:
        http.event_hooks["response"].append(lambda response: response.raise_for_status())
        yield http


def fill(path):
    with serving(path) as http:
        assistant = http.post("/assistants", json={"graph_id": "approval", "name": "travel"}).json()
        body = {"assistant_id": assistant["assistant_id"], "input": {"value": 1}}
        http.post("/threads", json={"thread_id": "paused", "metadata": {"team": "sales"}})
        http.post("/threads/paused/runs/wait", json=body)
        http.post("/runs/crons", json={**body, "schedule": "0 0 29 2 *", "enabled": False})
        http.put("/store/items", json=ITEM)
