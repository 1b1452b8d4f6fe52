from concurrent.futures import ThreadPoolExecutor

from support.serving import until


def test_of_many_answers_to_one_pause_one_is_taken(served, thread):
    served.run(thread, "expense", "/wait", input={"amount": 9}, context={"limit": 5})
    [pause] = served.http.get("/approvals", params={"thread_id": thread}).json()
    path = f"/approvals/{thread}/{pause['id']}"
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda _: served.post(f"{path}?wait=true", answer="again"), range(8)))
    assert sorted(reply.status_code for reply in replies) == [200] + [409] * 7
    assert {reply.json()["answered_by"] for reply in replies} == {"local"}
    assert served.http.get(path).json()["status"] == "answered"
    [later] = served.http.get("/approvals", params={"thread_id": thread}).json()
    assert later["value"] == "Are you sure?"
    assert served.join(served.post(f"/approvals/{thread}/{later['id']}", answer=False).json())["limit"] == 5
    assert served.run(thread, "expense", command={"resume": "late"}).status_code == 409


def test_an_idempotency_key_starts_one_run(served, thread):
    def send(_, **input):
        return served.run(thread, "steps", "/wait", {"Idempotency-Key": thread}, input=input)

    with ThreadPoolExecutor(8) as pool:
        assert [len(reply.json()["log"]) for reply in pool.map(send, range(8))] == [3] * 8
    served.run(thread, "steps", "/wait", input={})
    assert len(send(0).json()["log"]) == 3
    assert len(served.http.get(f"/threads/{thread}/runs").json()) == 2
    assert send(0, amount=1).status_code == 422


def test_a_retry_of_a_run_without_a_thread_gets_its_result(served, thread):
    first, again = (
        served.post("/runs/wait", {"Idempotency-Key": thread}, assistant_id="steps", input={}) for _ in "ab"
    )
    assert (first.json(), first.headers["location"]) == (again.json(), again.headers["location"])


def test_a_sleep_is_no_approval_and_ends_by_itself(served, thread):
    served.run(thread, "job", "/wait", input={"do": "sleep", "deadline": 1.5})
    assert served.http.get("/approvals", params={"thread_id": thread}).json() == []
    until(lambda: served.state(thread)["values"].get("log") == ["work"])
