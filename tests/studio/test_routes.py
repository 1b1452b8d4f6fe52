import re

import jsonschema
import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from support.browsers import Command
from support.servers import postgres_server
from support.serving import rotonda, until
from support.studio_graphs import asking

from rotonda.checkpoint import open_saver
from rotonda.checkpoint.sqlite import SqliteSaver
from rotonda.server import create_app


def test_pages_need_no_key_and_allow_nothing_inline_or_foreign(server):
    page = server.http.get("/studio/threads/any", headers={"X-Api-Key": ""})
    policy = page.headers["content-security-policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy and "http" not in policy
    assert server.http.get("/studio/static/_pages.py").status_code == 404


def test_pages_find_their_files_when_the_server_is_mounted(tmp_path):
    outer, inner = FastAPI(), create_app(db=tmp_path / "runs.db")
    outer.mount("/flows", inner)
    with TestClient(outer, "http://localhost") as client:
        files = re.findall(r'(?:src|href)="([^"]+)"', client.get("/flows/inbox").text)
        assert [client.get(file).status_code for file in files] == [200] * 3
    inner.state.services.close()


def test_an_edit_replaces_a_list_past_its_reducer_and_keeps_the_secret(server, thread):
    server.run(thread, "research", "/wait", input={"topic": "none", "token": "hunter2"})
    shown = server.http.get(f"/threads/{thread}/diff").json()
    assert shown["values"]["token"] == "********"
    server.join(
        server.post(f"/threads/{thread}/continue", values={**shown["values"], "notes": ["mine"]}).json()
    )
    with SqliteSaver(server.db, read_only=True) as saver:
        values = saver.get({"configurable": {"thread_id": thread}})["channel_values"]
    assert (values["notes"], values["token"]) == (["mine"], "hunter2")


@pytest.mark.parametrize(
    ("body", "status", "said"),
    [
        ({"checkpoint_id": "nowhere"}, 404, "no checkpoint 'nowhere'"),
        ({"values": {"answer": {"$type": "Report"}}}, 422, "cannot make a new Report"),
        ({"values": {"answer": 1}, "answers": {"a": 1}}, 422, "not both"),
    ],
)
def test_a_continuation_that_makes_no_sense_changes_nothing(server, thread, body, status, said):
    server.run(thread, "asking", "/wait", input={"question": "?"})
    before = server.state(thread)
    reply = server.post(f"/threads/{thread}/continue", **body)
    assert (reply.status_code, said in reply.json()["detail"]) == (status, True)
    assert server.state(thread) == before


def test_the_overview_adds_up_only_the_callers_threads(server, thread):
    bot = {"X-Api-Key": server.keys["bot"]}
    for name, key in ((f"{thread}-1", bot), (f"{thread}-2", bot), (f"{thread}-3", None)):
        server.run(name, "research", "/wait", key, input={"topic": "none"})
    overview = server.http.get("/overview", headers=bot).json()
    nodes = dict(overview["nodes"])
    assert (overview["graph_id"], overview["threads"]) == ("research", {"error": 2})
    assert (nodes["web"]["tokens"], nodes["web"]["cost"]) == (2000, 0.004)
    assert (nodes["publish"]["failures"], nodes["publish"]["retries"]) == (4, 2)
    assert nodes["write:critique"]["goto"] == {"draft": 2, "__end__": 2}


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    if request.param == "sqlite":
        yield str(tmp_path / "runs.db")
    else:
        with postgres_server("-c", "fsync=off") as postgres:
            yield postgres.url


def test_the_studio_command_reads_a_database_without_its_code_and_masks_its_secrets(tmp_path, database):
    with open_saver(database) as saver:
        graph = asking.copy({"checkpointer": saver})
        graph.invoke(
            {"question": {"token": "hunter2"}, "token": "hunter2"}, {"configurable": {"thread_id": "t"}}
        )
        graph.invoke({"question": "?"}, {"configurable": {"thread_id": "user/7"}})
    before = [file.read_bytes() for file in tmp_path.glob("*.db")]
    with Command(tmp_path, "studio", database) as studio:
        assert studio.post("/threads/count", id_contains="ser/").json() == 1
        assert len(studio.http.get("/approvals", params={"order": "deadline"}).json()) == 2
        [name] = studio.http.get("/graphs").json()
        assert studio.http.get("/overview", params={"graph_id": name}).json()["threads"] == {"interrupted": 2}
        for path in ("/approvals", "/threads/t", "/threads/t/history", "/threads/t/trail", "/threads/t/diff"):
            text = studio.http.get(path).text
            assert "********" in text and "hunter2" not in text, path
        assert "ask" in [
            node["id"] for node in studio.http.get("/threads/user%2F7/shape").json()["graph"]["nodes"]
        ]
        assert studio.post("/threads/t/continue").status_code == 403
    assert [file.read_bytes() for file in tmp_path.glob("*.db")] == before


def test_a_server_masks_the_secrets_of_a_graph_that_it_does_not_serve(tmp_path):
    with SqliteSaver(tmp_path / "runs.db") as saver:
        graph = asking.copy({"checkpointer": saver})
        graph.invoke({"question": {"token": "hunter2"}}, {"configurable": {"thread_id": "t"}})
    with TestClient(
        create_app(db=tmp_path / "runs.db"), "http://localhost", client=("127.0.0.1", 1)
    ) as client:
        assert client.get("/approvals").json()[0]["value"] == {"token": "********"}


def test_a_listing_masks_the_secrets_of_a_graph_that_first_ran_after_the_server_started(tmp_path):
    app = create_app(db=tmp_path / "runs.db")
    with TestClient(app, "http://localhost", client=("127.0.0.1", 1)) as client:
        with SqliteSaver(tmp_path / "runs.db") as saver:
            graph = asking.copy({"checkpointer": saver})
            graph.invoke({"question": {"token": "hunter2"}}, {"configurable": {"thread_id": "t"}})
        listed = client.post("/threads/search", json={"select": ["thread_id", "interrupts"]}).text
        assert "********" in listed and "hunter2" not in listed


def test_the_studio_command_makes_no_database(tmp_path):
    done = rotonda("studio", "typo.db", cwd=tmp_path)
    assert done.returncode and "There is no database 'typo.db'" in done.stderr
    assert list(tmp_path.iterdir()) == []


def test_the_studio_command_says_when_its_port_is_taken(server):
    done = rotonda("studio", server.db, "--port", server.url.rpartition(":")[2], cwd=server.folder)
    assert (done.returncode, done.stdout) == (2, "")
    assert "is not free" in done.stderr


def test_the_demo_has_threads_to_explore_and_requests_to_answer(tmp_path):
    demo = Command(tmp_path, "demo", "--studio")
    demo.env["TMPDIR"] = str(tmp_path)
    with demo:
        waiting = {each["thread_id"]: each["id"] for each in demo.http.get("/approvals").json()}
        assert (demo.post("/threads/count").json(), list(waiting)) == (5, ["R-102", "R-103", "R-104"])
        demo.post(f"/approvals/R-103/{waiting['R-103']}", answer={"action": "approve"})
        until(lambda: not demo.state("R-103")["next"])
        assert demo.state("R-103")["values"]["verdict"]["outcome"] == "approved"


def test_only_those_who_read_every_thread_see_where_a_task_failed(server, thread):
    def keyed(who):
        return {"X-Api-Key": server.keys[who]}

    reply = server.run(thread, "fanned", "/wait", keyed("bot"), input={"token": "hunter2"})
    assert "the library is shut" in reply.text and "studio_graphs.py" not in reply.text
    for who, sees in (("bot", False), ("guest", True), ("dev", True)):
        trail = server.http.get(f"/threads/{thread}/trail", headers=keyed(who)).text
        assert "the library is shut" in trail and ("studio_graphs.py" in trail) == sees


def test_the_replies_that_pages_read_are_as_the_openapi_document_says(server, thread):
    server.run(thread, "frugal", "/wait", input={"topic": "."})
    document = server.http.get("/openapi.json").json()
    known = {"thread_id": thread, "assistant_id": "frugal"}
    known["run_id"] = server.http.get(f"/threads/{thread}/runs").json()[0]["run_id"]
    known["interrupt_id"] = server.http.get("/approvals", params=known).json()[0]["id"]
    checked, asked = set(), {"key": "notes", "thread_id": thread}
    for path, methods in document["paths"].items():
        reply = methods.get("get", {}).get("responses", {}).get("200", {})
        if schema := reply.get("content", {}).get("application/json", {}).get("schema"):
            found = server.http.get(path.format(**known), params=asked)
            jsonschema.validate(found.json(), {**schema, "components": document["components"]})
            checked.add(path.rpartition("/")[2])
    assert checked >= {"info", "approvals", "trail", "shape", "diff", "blame", "overview", "runs", "schemas"}
