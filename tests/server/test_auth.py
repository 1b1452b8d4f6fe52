"""`langgraph_sdk.Auth`: signing in, handlers, filters, and what a user's run is trusted with."""

import json
import uuid
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TypedDict

import pytest
from fastapi import FastAPI, Request
from fastapi.testclient import TestClient
from langgraph_sdk import Auth, get_client
from starlette.responses import PlainTextResponse
from support.in_process import edit, run, state
from support.servers import postgres_server
from support.serving import receiver, until

from rotonda.graph import StateGraph
from rotonda.server import Settings, create_app
from rotonda.types import answered_by, interrupt, sleep


class State(TypedDict, total=False):
    amount: int
    seen: list


def graph_of(*nodes):
    return StateGraph(State).add_sequence(nodes).set_entry_point(nodes[0].__name__)


def prepare(state):
    return None


def approve(state):
    answer = interrupt("Pay?", key="pay", approvers=["cfo" if state.get("amount", 0) > 100 else "finance"])
    return {"seen": [*state.get("seen", []), [answer, answered_by()]]}


def confirm(state):
    return approve(state)


def signed_in(authorization):
    name, *permissions = authorization.split()
    return {"identity": name, "permissions": permissions}


def auth_with(authenticate=signed_in, **handlers):
    auth = Auth()
    auth.authenticate(authenticate)
    for name, handler in handlers.items():
        resource, _, action = name.partition("_")

        async def awaited(ctx, value, handler=handler):
            return handler(ctx, value)

        place = auth.on if name == "all" else getattr(auth.on, resource)
        (getattr(place, action) if action else place)(awaited)
    return auth


@contextmanager
def serving(auth, graph=None, db=":memory:", **settings):
    graphs = {"graph": graph or graph_of(prepare, approve, confirm)}
    app = create_app(graphs, db=db, settings=Settings(auth=auth, poll_seconds=0.02, **settings))
    with TestClient(app, headers={"authorization": "ana finance"}) as http:
        yield http


def as_(http, who):
    http.headers["authorization"] = who
    return http


def fail(error):
    raise error


# Signing in


@dataclass
class Member:
    identity: str
    is_authenticated: bool = True


@pytest.mark.parametrize("said", ["ana", {"identity": "ana"}, Member("ana")])
def test_a_user_is_a_text_a_dict_or_an_object(said):
    with serving(auth_with(lambda: said)) as http:
        assert http.get("/info").json()["caller"] == {"identity": "ana", "role": "runner"}


@pytest.mark.parametrize(
    ("check", "status"),
    [
        (lambda: None, 401),
        (lambda: {"identity": ""}, 401),
        (lambda: Member("ana", is_authenticated=False), 401),
        (lambda: {"identity": "ana", "permissions": [1]}, 401),
        (lambda: fail(ValueError("the token is sesame")), 401),
        (lambda: fail(Auth.exceptions.HTTPException(429, "Slow down.")), 429),
    ],
)
def test_a_bad_token_is_refused_and_changes_nothing(check, status):
    with serving(auth_with(check), admin_key="k" * 20) as http:
        reply = http.post("/threads", json={})
        assert (reply.status_code, "sesame" in reply.text) == (status, False)
        assert http.post("/threads/count", json={}, headers={"x-api-key": "k" * 20}).json() == 0


def test_authenticate_gets_what_it_names_and_the_route_still_gets_its_body():
    seen = []

    async def check(request, body, path, method, path_params, query_params, headers, authorization):
        seen[:] = (
            await request.json(),
            body,
            path,
            method,
            path_params,
            query_params,
            headers[b"x-a"],
            authorization,
        )
        return "ana"

    with serving(auth_with(check)) as http:
        http.headers["x-a"] = "1"
        http.post("/threads", json={"thread_id": "a"})
        body = {"metadata": {"n": 1}}
        assert http.patch("/threads/a?b=c", json=body).json()["metadata"] == {"n": 1}
    assert seen == [body, body, "/threads/a", "PATCH", {"thread_id": "a"}, {"b": "c"}, b"1", "ana finance"]


@pytest.mark.parametrize("auth", [Auth(), auth_with(lambda token: token), object()])
def test_an_auth_that_can_sign_nobody_in_stops_the_start(auth):
    with pytest.raises(TypeError, match="authenticate"):
        create_app(db=":memory:", settings=Settings(auth=auth))


def test_roles_and_handlers_both_apply():
    with serving(auth_with(threads_search=lambda ctx, value: {"open": True})) as http:
        for is_open in (True, False):
            http.post("/threads", json={"metadata": {"open": is_open}})
        run(http, input={})
        assert edit(http, {}, as_node="approve").status_code == 403
        assert edit(as_(http, "root rotonda:admin"), {}, as_node="approve").status_code == 200
        assert as_(http, "vi rotonda:viewer").post("/threads/count", json={}).json() == 1
        assert http.post("/threads", json={}).status_code == 403


# Handlers


def test_only_the_most_specific_handler_is_asked():
    asked = []

    def noting(name):
        return lambda ctx, value: asked.append((name, ctx.resource, ctx.action, value.get("thread_id")))

    names, thread = ("all", "threads", "threads_create"), uuid.uuid4()
    with serving(auth_with(**{name: noting(name) for name in names})) as http:
        http.post("/threads", json={"thread_id": str(thread)})
        http.get(f"/threads/{thread}/state")
        http.post("/assistants/search", json={})
    assert asked == [
        ("threads_create", "threads", "create", thread),
        ("threads", "threads", "read", thread),
        ("all", "assistants", "search", None),
    ]


def test_handlers_that_only_label_new_things_do_not_open_other_peoples():
    def label(ctx, value):
        value["metadata"]["owner"] = ctx.user.identity

    def own(ctx, value):
        return {"owner": ctx.user.identity}

    with serving(auth_with(threads=own, threads_create=label, threads_create_run=label)) as http:
        assert run(http, input={}).status_code == 200
        twin = http.post("/threads/a/copy").json()
        assert http.get(f"/threads/{twin['thread_id']}").status_code == 200
        assert run(as_(http, "bo"), input={}).status_code == 404
        assert http.post("/threads", json={"thread_id": "a", "if_exists": "do_nothing"}).status_code == 404
        cron = {"assistant_id": "graph", "schedule": "0 0 29 2 *"}
        assert http.post("/threads/a/runs/crons", json=cron).status_code == 404


def test_a_run_without_a_thread_stays_its_starters():
    with serving(auth_with(threads=lambda ctx, value: {"owner": ctx.user.identity})) as http:
        path = http.post("/runs/wait", json={"assistant_id": "graph", "input": {}}).headers["location"]
        assert (http.get(path).status_code, as_(http, "bo").get(path).status_code) == (200, 404)


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def filtering(request):
    """Yields a function from a filter to the reply of a search."""
    given = []
    labelled = {
        "a": {"team": "red", "readers": ["ana", "bo"], "n": 1, 'we"ird.$kéy': "ñ'%"},
        "b": {"team": "blue", "readers": ["bo", 1], "n": True},
        "c": {"team": "red\0x", "readers": "ana", "n": "1", "inner": {"team": "red"}},
        "d": {"team": ["red"], "readers": [["ana"], {"ana": 1}], "n": None},
    }
    with ExitStack() as stack:
        db = ":memory:" if request.param == "sqlite" else stack.enter_context(postgres_server()).url
        http = stack.enter_context(serving(auth_with(threads_search=lambda ctx, value: given[-1]), db=db))
        for thread, metadata in labelled.items():
            http.post("/threads", json={"thread_id": thread, "metadata": metadata})
        program = graph_of(prepare).compile(checkpointer=http.app.state.services.saver)
        program.invoke({}, {"configurable": {"thread_id": "e"}, "metadata": {"n": float("nan"), "by": "é"}})

        def search(wanted, **page):
            given.append(wanted)
            return http.post("/threads/search", json={"sort_by": "thread_id", "sort_order": "asc", **page})

        yield search


@pytest.mark.parametrize(
    ("wanted", "found"),
    [
        ({"team": "red"}, "a"),
        ({"team": {"$eq": "red\0x"}}, "c"),
        ({"team": ["red"]}, "d"),
        ({"team": '["red"]'}, ""),
        ({"n": 1}, "a"),
        ({"n": True}, "b"),
        ({"n": "1"}, "c"),
        ({"n": None}, "d"),
        ({"absent": None}, ""),
        ({'we"ird.$kéy': "ñ'%"}, "a"),
        ({"readers": {"$contains": "ana"}}, "a"),
        ({"readers": {"$contains": 1}}, "b"),
        ({"readers": {"$contains": ["bo", "ana"]}}, "a"),
        ({"readers": {"$contains": "bo"}, "team": "blue"}, "b"),
        ({"$or": [{"team": "blue"}, {"$and": [{"team": "red"}, {"n": 1}]}]}, "ab"),
        ({"$or": [{"n": n} for n in range(400)]}, "a"),
        ({"by": "é"}, "e"),
        ({}, "abcde"),
    ],
)
def test_a_filter_means_the_same_in_each_database(filtering, wanted, found):
    assert "".join(each["thread_id"] for each in filtering(wanted).json()) == found


def test_pages_are_cut_after_the_filter(filtering):
    assert [each["thread_id"] for each in filtering({"readers": {"$contains": "bo"}}, offset=1).json()] == [
        "b"
    ]


@pytest.mark.parametrize(
    "wanted",
    [
        "red",
        0,
        [],
        {"a": {"$ne": 1}},
        {"a": {}},
        {"a": {"$contains": []}},
        {"$or": []},
        {1: 1},
        {"a": object()},
    ],
    ids=lambda wanted: type(wanted).__name__,
)
def test_a_bad_filter_is_refused_and_named(filtering, wanted):
    reply = filtering(wanted)
    assert reply.status_code == 403
    assert "threads.search gave a bad filter" in reply.json()["detail"]


# Credentials


def test_tokens_of_any_name_are_kept_off_the_disk_and_a_timer_acts_for_the_same_user(tmp_path):
    hidden = {
        "echo": "opensesame",
        "github": "ghp_16C7e42F292c6912E7710c838347Ae",
        "inner": {"password": "hunter2"},
    }

    def wait_and_look(state, config):
        sleep(0.05)
        return {
            "seen": [config["configurable"]["langgraph_auth_user"][name] != "" for name in [*hidden, "team"]]
        }

    auth = auth_with(lambda: {"identity": "ana", "team": "the-red-team", **hidden})
    with serving(auth, graph_of(wait_and_look), tmp_path / "runs.db") as http:
        run(as_(http, "Bearer opensesame"), input={})
        assert until(lambda: state(http)["values"].get("seen")) == [True] * 4
    stored = b"".join(file.read_bytes() for file in tmp_path.iterdir())
    assert [word for word in (b"the-red-team", b"opensesame", b"ghp_", b"hunter2") if word in stored] == [
        b"the-red-team"
    ]


def test_a_run_that_an_operator_retries_still_acts_for_its_user():
    outages = [ConnectionError()]

    def look(state, runtime):
        return fail(outages.pop()) if outages else {"seen": [runtime.server_info.user.identity]}

    with serving(auth_with(), graph_of(look), admin_key="k" * 20) as http:
        assert "__error__" in run(http, input={}).json()
        http.post("/threads/a/continue", json={}, headers={"x-api-key": "k" * 20})
        assert until(lambda: state(http)["values"].get("seen")) == ["ana"]


def test_a_run_that_a_node_starts_keeps_the_token_off_the_disk_too(tmp_path):
    async def delegate(state, config):
        if "amount" in state:
            return {"seen": [config["configurable"]["langgraph_auth_user"].echo == "opensesame"]}
        return await get_client(api_key=None).runs.wait(None, "graph", input={"amount": 1})

    auth = auth_with(lambda: {"identity": "ana", "echo": "opensesame"})
    with serving(auth, graph_of(delegate), tmp_path / "runs.db") as http:
        assert run(as_(http, "Bearer opensesame"), input={}).json()["seen"] == [True]
    assert b"opensesame" not in b"".join(file.read_bytes() for file in tmp_path.iterdir())


def test_with_a_key_a_token_outlives_a_restart(tmp_path):
    def look(state, config):
        return {"seen": [config["configurable"]["langgraph_auth_user"].token == "opensesame"]}

    auth, keys = auth_with(lambda: {"identity": "ana", "token": "opensesame"}), ["k" * 32]
    with serving(auth, graph_of(look), tmp_path / "runs.db", encryption_keys=keys) as http:
        run(http, "", input={}, after_seconds=0.5)
    with serving(auth, graph_of(look), tmp_path / "runs.db", encryption_keys=keys) as http:
        assert until(lambda: state(http)["values"].get("seen")) == [True]
    assert b"opensesame" not in b"".join(file.read_bytes() for file in tmp_path.iterdir())


# Approvers


def answer(http, who, thread="a", **body):
    return run(as_(http, who), thread=thread, command={"resume": "yes"}, **body)


def test_the_requester_stays_barred_from_later_questions_and_copies():
    with serving(auth_with()) as http:
        run(http, input={})
        for each in http.get("/threads/a/runs").json():
            http.delete(f"/threads/a/runs/{each['run_id']}")
        assert (
            answer(http, "ana finance", http.post("/threads/a/copy").json()["thread_id"]).status_code == 403
        )
        assert answer(http, "bo finance").status_code == 200
        assert answer(http, "ana finance").status_code == 403
        assert answer(http, "bo finance").json()["seen"] == [["yes", "bo"]] * 2
        run(http, input={})  # the next request is Bo's
        assert (answer(http, "bo finance").status_code, answer(http, "ana finance").status_code) == (403, 200)


def test_an_answer_at_a_breakpoint_or_an_older_checkpoint_does_not_get_round_them():
    with serving(auth_with()) as http:
        run(http, input={}, interrupt_before=["approve"])
        assert "__interrupt__" in answer(http, "ana finance").json()
        old = state(http)["checkpoint_id"]
        edit(http, {"amount": 5})
        assert "someone else must answer" in answer(http, "ana finance", checkpoint_id=old).text
        assert "seen" not in state(http)["values"]


def test_an_answer_does_not_count_once_the_question_is_for_other_approvers():
    with serving(auth_with()) as http:
        run(http, input={"amount": 5})
        result = run(as_(http, "bo finance"), command={"resume": "yes", "update": {"amount": 500}}).json()
        assert ("seen" in result, result["__interrupt__"][0]["approvers"]) == (False, ["cfo"])


def test_a_subgraphs_question_knows_the_requester():
    outer = StateGraph(State).add_node("inner", graph_of(approve).compile()).set_entry_point("inner")
    with serving(auth_with(), outer) as http:
        run(http, input={})
        assert answer(http, "ana finance").status_code == 403
        assert answer(http, "bo finance").json()["seen"] == [["yes", "bo"]]


def test_a_server_without_keys_knows_nobody_and_takes_the_answer():
    app = create_app({"graph": graph_of(approve)}, db=":memory:")
    with TestClient(app, "http://localhost", client=("127.0.0.1", 1)) as http:
        run(http, input={})
        assert run(http, command={"resume": "yes"}).json()["seen"] == [["yes", "local"]]


@pytest.mark.parametrize("approvers", ["finance", [], [1]])
def test_approvers_are_a_list_of_names(approvers):
    with pytest.raises(TypeError, match="list of one or more"):
        interrupt("Pay?", approvers=approvers)


def test_the_webhook_tells_of_a_question_that_was_edited_or_withdrawn():
    with receiver() as (host, got):
        hook = {
            "question_webhook": f"http://{host}/",
            "public_url": "https://x.test/",
            "webhook_secret": "c2hh",
        }

        def kinds():
            return sorted(json.loads(body)["type"].removeprefix("question.") for _, _, body in got)

        with serving(auth_with(), graph_of(approve), **hook) as http:
            run(http, input={})
            until(lambda: kinds() == ["asked"])
            run(http, input={})
            until(lambda: kinds() == ["asked", "asked", "withdrawn"])
            edit(http, {"amount": 5})
            answer(http, "bo finance")
            until(lambda: "answered" in kinds())
        assert kinds() == ["answered", "asked", "asked", "withdrawn"]


# The application's own app


def own_app():
    app = FastAPI()

    @app.middleware("http")
    async def tell(request, call_next):
        known = "user" in request.scope
        reply = await call_next(request)
        reply.headers["x-knew-user"] = str(known)
        return reply

    @app.post("/me")
    async def me(request: Request):
        return [request.scope.get("user", {}).get("identity"), (await request.body()).decode()]

    app.get("/info")(lambda: "ours")
    app.mount("/", PlainTextResponse("a front end"))
    return app


@pytest.mark.parametrize("auth_first", [False, True])
def test_the_apps_routes_can_be_guarded(auth_first):
    with serving(auth_with(), app=own_app(), guard_app_routes=True, auth_first=auth_first) as http:
        reply = http.post("/me", content="not JSON")
        assert (reply.json(), reply.headers["x-knew-user"]) == (["ana", "not JSON"], str(auth_first))
        assert (http.get("/info").json(), http.get("/else").text) == ("ours", "a front end")
        assert http.post("/threads/count", json={}).json() == 0
        assert [as_(http, "").post(path, json={}).status_code for path in ("/me", "/threads")] == [401, 401]
        assert http.get("/ok").status_code == 200


def test_groups_of_routes_can_be_turned_off_under_a_prefix():
    with serving(auth_with(), disabled=["runs", "store", "meta"], mount_prefix="/api") as http:
        assert http.post("/api/threads", json={"thread_id": "a"}).status_code == 200
        off = [
            "/runs",
            "/threads/a/runs",
            "/threads/a/continue",
            "/runs/crons",
            "/store/namespaces",
            "/metrics",
        ]
        assert {http.post("/api" + path, json={}).status_code for path in off} == {404}
        assert http.get("/api/ok").status_code == 200


def test_whoever_changes_a_crons_input_cannot_approve_its_run():
    with serving(auth_with()) as http:
        yearly = {"assistant_id": "graph", "schedule": "0 0 1 1 *", "input": {}, "on_run_completed": "keep"}
        cron = f"/runs/crons/{http.post('/runs/crons', json=yearly).json()['cron_id']}"
        as_(http, "bo finance").patch(cron, json={"input": {"amount": 90}})
        as_(http, "cy finance").patch(cron, json={"schedule": "* * * * * *"})
        question, *_ = until(lambda: http.get("/approvals").json())
        path = f"/approvals/{question['thread_id']}/{question['id']}"
        replies = [
            as_(http, f"{who} finance").post(path, json={"answer": "yes"}) for who in ("ana", "bo", "cy")
        ]
    assert [reply.status_code for reply in replies] == [403, 403, 200]


def mcp(http, method, **params):
    pytest.importorskip("mcp")
    request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return http.post("/mcp", json=request, headers={"accept": "application/json"}).json()["result"]


@pytest.mark.parametrize(("verdict", "is_listed"), [({"owner": "ana"}, True), (False, False)])
def test_only_a_refusal_hides_a_graph_from_mcp(verdict, is_listed):
    with serving(auth_with(assistants_read=lambda ctx, value: verdict)) as http:
        assert ("graph" in [tool["name"] for tool in mcp(http, "tools/list")["tools"]]) == is_listed


def test_a_model_is_told_when_its_answer_does_not_fit_or_is_not_its_to_give():
    def count(state):
        return {"amount": interrupt("How many?", response_schema={"type": "integer"})}

    with serving(auth_with(), graph_of(count, approve)) as http:
        paused = mcp(http, "tools/call", name="graph", arguments={})["structuredContent"]
        which = {"thread_id": paused["thread_id"], "question_id": paused["questions"][0]["question_id"]}
        unfit, fit = (
            mcp(http, "tools/call", name="rotonda_answer", arguments={**which, "answer": answer})
            for answer in ("many", 3)
        )
    assert unfit["isError"] and "answer does not fit: type integer" in unfit["structuredContent"]["error"]
    assert fit["structuredContent"]["to_continue"].startswith("Your user may not answer.")
