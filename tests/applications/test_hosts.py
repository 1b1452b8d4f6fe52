"""Graphs inside a web application, pre-forked workers and a notebook."""

import json
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import nbformat
import pytest
from nbclient import NotebookClient

RECIPES = Path(__file__).parents[2] / "examples" / "inside_applications"


@pytest.fixture
def client(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = ["--preload", "--workers", "3", "--worker-class", "uvicorn.workers.UvicornWorker"]
        options += ["--pythonpath", RECIPES, "--bind", f"fd://{listener.fileno()}"]
        command = [sys.executable, "-m", "gunicorn", "approval_app:app", *options]
        with subprocess.Popen(command, cwd=tmp_path, pass_fds=[listener.fileno()]) as server:
            address = f"http://127.0.0.1:{listener.getsockname()[1]}"
            try:
                with httpx.Client(base_url=address, timeout=60, headers={"connection": "close"}) as opened:
                    yield opened
            finally:
                server.terminate()


def test_preforked_workers_stream_pause_and_take_each_answer_once(client):
    def story(report):
        lines = client.post(f"/reports/{report}", params={"amount": 8000}).text.split("\n\n")
        reviewed, paused = (json.loads(line.removeprefix("data: ")) for line in lines if line)
        assert reviewed == {"review": {"is_large": True}}
        answer = {"pause_id": paused["__interrupt__"][0]["id"], "approved": True}
        with ThreadPoolExecutor(3) as racers:
            replies = racers.map(lambda _: client.post(f"/reports/{report}/answer", json=answer), range(3))
        return sorted((reply.status_code, reply.json().get("approved")) for reply in replies)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(story, range(12))) == [[(200, True), (409, None), (409, None)]] * 12


def test_a_notebook_can_run_a_graph_both_ways_and_shows_it(tmp_path):
    cells = [
        """
from typing import TypedDict
from rotonda.checkpoint.sqlite import SqliteSaver
from rotonda.graph import StateGraph
from rotonda.types import Command, interrupt

class State(TypedDict):
    answer: str

builder = StateGraph(State).add_node("ask", lambda state: {"answer": interrupt("ok?")}).set_entry_point("ask")
graph, config = builder.compile(SqliteSaver("runs.db")), {"configurable": {"thread_id": "1"}}
graph.invoke({}, config)["__interrupt__"][0].value""",
        'await graph.ainvoke(Command(resume="yes"), config)',
        "graph",
    ]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    NotebookClient(notebook, timeout=100, resources={"metadata": {"path": str(tmp_path)}}).execute()
    asked, answered, drawn = (cell.outputs[-1]["data"] for cell in notebook.cells)
    assert (asked["text/plain"], answered["text/plain"]) == ("'ok?'", "{'answer': 'yes'}")
    assert any(kind.startswith("image/") for kind in drawn)
