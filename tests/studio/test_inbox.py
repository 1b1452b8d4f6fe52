import re
import sys

import pytest
from playwright.sync_api import expect
from support.form_graphs import polling
from support.serving import until
from support.studio_graphs import asking

from rotonda.checkpoint.sqlite import SqliteSaver
from rotonda.types import Command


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
        expect(page.get_by_role("button", name="Approve")).to_be_disabled()
        press(page, "Send")
    expect(page.get_by_text("Your answer was recorded")).to_be_visible()
    until(lambda: not server.state(thread)["next"])
    [said] = [
        each["content"] for each in server.state(thread)["values"]["messages"] if each["type"] == "tool"
    ]
    assert result in said and ("sent 2" in said) == (choice != "Reject")


def test_the_most_urgent_comes_first_in_the_browsers_language(visit, poll, thread):
    poll({"question": "Later", "seconds": 36 * 3600}, name=f"{thread}-1")
    poll({"question": "Whenever"}, {"question": "Sooner", "seconds": 3 * 3600}, name=f"{thread}-2")
    page = visit("/inbox", "finance", locale="es-PE")
    ours = page.locator(".item", has_text=thread)
    expect(ours).to_contain_text(["Later", "Whenever", "Sooner"])
    page.get_by_label("Orden").select_option("Más urgentes primero")
    expect(ours).to_contain_text(["Vence dentro de 3 horas", "Vence dentro de 36 horas", "Whenever"])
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


def test_a_budget_asks_in_the_pages_language_and_refuses_too_low_a_limit(visit, ask, thread):
    page = visit(ask(None, graph="frugal", topic=".") + "?lang=es")
    expect(page.locator(".request h2")).to_have_text(
        "Esta ejecución ha agotado su presupuesto: 2 000 de 1 000 tokens"
    )
    page.get_by_label("Tu respuesta").press_sequentially("10\n")
    expect(page.locator(".wrong")).to_have_text("Debe ser mayor que 2 000.")
    expect(page.get_by_role("button", name="Detener")).to_be_disabled()
    page.keyboard.type("000\n")
    expect(page.get_by_text("Tu respuesta se ha registrado")).to_be_visible()
    page.get_by_role("link", name="Bandeja").click()
    expect(page.locator("h1")).to_have_text("Bandeja")


def test_a_threads_other_questions_outlast_a_branch_that_runs_and_one_that_fails(server, visit, poll, thread):
    first, second, third = poll(*({"question": f"{name} {thread}"} for name in ("One", "Two", "Three")))
    page = visit(first, "finance")
    page.get_by_label("Your answer").press_sequentially(f"wait {thread}")
    press(page, "Send")
    expect(page.locator(".detail")).to_contain_text("The workflow is still working on it")
    expect(page.locator(".item", has_text=thread)).to_contain_text(["Two", "Three"])

    page.get_by_role("link", name=f"Two {thread}").click()
    expect(page.locator(".detail")).to_be_focused()
    page.get_by_label("Your answer").press_sequentially("fail")
    press(page, "Send")
    expect(page.locator(".detail")).to_contain_text("Your answer was received")
    (server.folder / thread).touch()
    expect(page.locator(".detail h2").first).to_have_text("The workflow failed after your answer")
    page.reload()
    expect(page.locator(".detail")).to_contain_text("the bank is down")
    expect(page.locator(".item", has_text=thread)).to_contain_text(["Three"])
    seen = server.http.get(
        second.replace("inbox", "approvals"), headers={"X-Api-Key": server.keys["audit"]}
    ).json()
    assert (seen["answered_by"], seen["outcome"], seen["error"]) == ("finance", "failed", None)
    assert server.post(third.replace("inbox", "approvals"), answer="yes").is_success


def test_a_closed_link_says_what_became_of_its_question(server, visit, poll, thread):
    [expired] = poll({"question": "Too slow?", "seconds": 0.01}, name=f"{thread}-1")
    [withdrawn] = poll({"question": "Dropped?"}, name=f"{thread}-2")
    poll({"question": "Instead?"}, name=f"{thread}-2")
    [by_program] = poll({"question": "By code?"}, name=f"{thread}-3")
    with SqliteSaver(server.db) as saver:
        polling.compile(saver, name="polling").invoke(
            Command(resume="yes"), {"configurable": {"thread_id": f"{thread}-3"}}
        )
    page = visit(expired, "finance")
    for path, heading, title in (
        (expired, "The deadline passed", "Too slow?"),
        (withdrawn, "This request was withdrawn", "Dropped?"),
        (by_program, "Already answered by a program", "By code?"),
    ):
        page.goto(path)
        expect(page.locator(".detail h2")).to_have_text(heading)
        expect(page.locator(".outcome")).to_contain_text(title)


def test_a_correction_that_is_refused_is_not_shown_as_recorded(server, visit, ask, thread):
    report = {"id": thread, "employee": thread, "date": "2025-03-17", "amount": "6000"}
    first = ask(None, graph="expense_approval", report=report).replace("inbox", "approvals")
    server.post(f"{first}?wait=true", answer={"action": "return"})
    [pause] = server.http.get("/approvals", params={"thread_id": thread}).json()
    page = visit(f"/inbox/{thread}/{pause['id']}", "finance")
    press(page, "Send")
    expect(page.locator(".wrong")).to_have_text("Fill in what should change.")
    page.get_by_label("Amount").press_sequentially("plenty\n")
    expect(page.locator(".detail h2").first).to_have_text("The workflow asks again")
    expect(page.locator(".outcome")).to_contain_text(re.compile("You sent.*plenty.*It now asks.*Problem"))


def test_an_emptied_page_gives_way_to_the_one_before(visit, poll, thread):
    poll({"question": thread})
    page = visit("/inbox?offset=100", "finance")
    expect(page.locator(".item", has_text=thread)).to_be_visible()


def test_a_run_that_spent_its_budget_can_be_stopped(server, visit, ask, thread):
    page = visit(ask(None, graph="frugal", topic="."), "finance")
    press(page, "Stop")
    expect(page.get_by_text("Your answer was recorded")).to_be_visible()
    assert server.http.get("/approvals", params={"thread_id": thread}).json() == []
    assert server.http.get(f"/threads/{thread}").json()["status"] == "error"
    server.join(server.post(f"/threads/{thread}/continue").json())
    assert len(server.http.get("/approvals", params={"thread_id": thread}).json()) == 1
