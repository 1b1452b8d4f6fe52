import sys

import pytest
from playwright.sync_api import expect
from support.serving import until
from support.studio_graphs import asking

from rotonda.checkpoint.sqlite import SqliteSaver


@pytest.fixture
def ask(server, thread):
    """Pauses a thread on a question, and gives its address in the inbox."""

    def ask(question, name=thread, graph="asking", **more):
        server.run(name, graph, "/wait", input={"question": question, **more} if question else more)
        [pause] = server.http.get("/approvals", params={"thread_id": name}).json()
        return f"/inbox/{name}/{pause['id']}"

    return ask


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_whoever_comes_second_is_told_who_answered(server, visit, ask, thread):
    path = ask("Ship it?")
    page = visit(path, "audit")

    def let_finance_in_first(route):
        if route.request.method == "POST":
            first = {"X-Api-Key": server.keys["finance"]}
            server.post(path.replace("inbox", "approvals") + "?wait=true", first, answer="first")
        route.continue_()

    page.route("**/approvals/**", let_finance_in_first)
    press(page, "Yes")
    expect(page.locator(".detail")).to_contain_text("Already answered by finance")
    expect(page.locator(".detail")).to_contain_text("Your answer was not used")
    assert server.state(thread)["values"]["answer"] == "first"


@pytest.mark.skipif(sys.version_info < (3, 11), reason="the tested langchain needs Python 3.11")
@pytest.mark.parametrize(
    ("choice", "typed", "result"),
    [("Approve", None, "sent 2 to sales"), ("Edit", "To", "sent 2 to legal"), ("Reject", "Reason", "legal")],
)
def test_a_langchain_agents_tool_call_is_decided(server, visit, ask, thread, choice, typed, result):
    page = visit(ask(None, graph="mailer", messages=["Send the figures."]), "finance")
    expect(page.locator(".request h2")).to_have_text("Send email")
    assert "{" not in page.locator(".request").inner_text()
    press(page, choice)
    if typed:
        page.get_by_label(typed, exact=True).fill("legal")
        press(page, "Send")
    expect(page.get_by_text("Your answer was recorded")).to_be_visible()
    until(lambda: not server.state(thread)["next"])
    [said] = [
        each["content"] for each in server.state(thread)["values"]["messages"] if each["type"] == "tool"
    ]
    assert result in said and ("sent 2" in said) == (choice != "Reject")


def test_the_most_urgent_comes_first_in_the_browsers_language(visit, ask, thread):
    ask(f"Later {thread}", f"{thread}-1", hours=50)
    ask(f"Sooner {thread}", f"{thread}-2", hours=3)
    page = visit("/inbox", "finance", locale="es-PE")
    ours = page.locator(".item", has_text=thread)
    expect(ours).to_contain_text(["Later", "Sooner"])
    page.get_by_label("Orden").select_option("Más urgentes primero")
    expect(ours).to_contain_text(["Vence dentro de 3 horas", "Later"])
    expect(page.locator("html")).to_have_attribute("lang", "es")
    press(page, "English")
    expect(ours.first).to_contain_text("Due in 3 hours")


def test_a_right_to_left_mark_in_one_text_does_not_turn_round_the_next(visit, ask, thread):
    ask({"title": thread, "note": "\u202eflip", "amount": "first", "currency": "second"})
    summary = visit("/inbox", "finance").locator(".item", has_text=thread).locator(".summary")
    first, second = (summary.get_by_text(text, exact=True).bounding_box() for text in ("first", "second"))
    assert first["x"] < second["x"]


def test_a_viewer_signs_in_and_reads_but_cannot_answer(server, visit, ask):
    page = visit(ask({"question": "Use this?", "token": "hunter2"}), who=None)
    page.get_by_label("Access key").fill("wrong")
    press(page, "Sign in")
    expect(page.get_by_role("alert")).to_have_text("That key was not accepted.")
    page.get_by_label("Access key").fill(server.keys["guest"])
    press(page, "Sign in")
    expect(page.locator(".request")).to_contain_text("Your key can read this request, but not answer it")
    assert "hunter2" not in page.content()


def test_a_question_of_a_graph_that_is_not_served_says_what_to_serve(server, visit, thread):
    with SqliteSaver(server.db) as saver:
        graph = asking.copy({"checkpointer": saver, "name": "refunds"})
        [pause] = graph.invoke({"question": "Pay?"}, {"configurable": {"thread_id": thread}})["__interrupt__"]
    for path in (f"/inbox/{thread}/{pause.id}", f"/studio/threads/{thread}"):
        expect(visit(path).locator("main")).to_contain_text("rotonda serve refunds=")


def test_a_limit_below_what_was_spent_is_not_sent(visit, ask, thread):
    page = visit(ask(None, graph="frugal", topic="."))
    page.get_by_label("Your answer").fill("10")
    press(page, "Send")
    expect(page.locator("input:invalid")).to_have_count(1)
    page.get_by_label("Your answer").fill("9000")
    press(page, "Send")
    expect(page.get_by_text("Your answer was recorded")).to_be_visible()


def test_a_run_that_spent_its_budget_can_be_stopped(server, visit, ask, thread):
    page = visit(ask(None, graph="frugal", topic="."), "finance")
    press(page, "Stop")
    expect(page.get_by_text("Your answer was recorded")).to_be_visible()
    assert server.http.get("/approvals", params={"thread_id": thread}).json() == []
    assert server.http.get(f"/threads/{thread}").json()["status"] == "error"
    server.join(server.post(f"/threads/{thread}/continue").json())
    assert len(server.http.get("/approvals", params={"thread_id": thread}).json()) == 1
