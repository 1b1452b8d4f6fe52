"""A project with `auth` and `http` in its langgraph.json, served as it is."""

import pytest
from support import teams
from support.serving import Served, receiver
from support.teams import by


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with receiver() as (host, got):
        flags = "--config", str(teams.CONFIG), "--question-webhook", f"http://{host}/questions"
        env = {**teams.SECRET, "ROTONDA_ADMIN_KEY": "k" * 20}
        with Served(tmp_path_factory.mktemp("application"), *flags, env=env) as server:
            server.got = got
            yield server


def test_nodes_know_their_caller_and_reach_their_server(server):
    teams.check_nodes_know_their_caller(server)


def test_only_approvers_answer_and_each_question_is_announced(server):
    teams.check_approvals(server, server.got)


def test_an_answer_reaches_eager_branches_that_still_run(server, tmp_path):
    teams.check_a_live_run_takes_an_answer(server, tmp_path / "payments")


def test_the_applications_routes_middleware_and_lifespan_apply(server):
    assert server.http.get("/hello").json() == "hi"
    refused = server.post("/threads")
    assert (refused.status_code, refused.json()) == (401, {"detail": "Who is this?"})
    assert refused.headers["x-stamp"] == "team"
    assert "/threads" in server.http.get("/openapi.json").json()["paths"]
    assert server.http.get("/inbox").status_code == 200
    assert "not supported" not in server.log


def test_a_token_reaches_nodes_and_not_the_disk(server, thread):
    result = server.run(thread, "caller", "/wait", by("eve.red"), input={"wants": "github_token"}).json()
    assert result["seen"]["wanted"] == "never-stored-eve"
    server.run(thread, "claim", "", by("flo.red"), input={}, after_seconds=999)
    cron = server.post("/runs/crons", by("flo.red"), assistant_id="claim", schedule="0 0 29 2 *")
    runs = server.http.get(f"/threads/{thread}/runs", headers=by("flo.red"))
    stored = b"".join(file.read_bytes() for file in server.folder.iterdir())
    assert b"flo" in stored
    assert b"never-stored-flo" not in stored + cron.content + runs.content
