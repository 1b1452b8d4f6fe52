"""Edits at a gate, and what becomes of text that was typed and not sent."""

import pytest
from playwright.sync_api import expect
from support.pages import button, node, status, step


def payments(server, thread):
    return [line for line in (server.folder / f"{thread}.log").read_text().splitlines() if "pay" in line]


def declined(page, press):
    """The press has to ask first, and is told no."""
    asked = []
    page.once("dialog", lambda dialog: (asked.append(dialog.message), dialog.dismiss()))
    press()
    assert asked == ["What you typed has not been sent. Go on without it?"]


@pytest.mark.parametrize("graph", ["claims", "quoting"])
def test_an_edit_at_a_gate_is_paid_only_after_continue(server, visit, thread, graph):
    server.run(thread, graph, "/wait", input={"risk": "high", "amount": 5})
    page = visit(f"/studio/threads/{thread}")
    expect(page.locator(".state")).to_contain_text("The run has stopped before pay")
    button(page, "Edit and fork").click()
    page.get_by_label("amount").fill("9")
    expect(page.get_by_text("wrote to price")).to_have_count(int(graph == "quoting"))
    button(page, "Fork and run").click()
    expect(page.locator('[data-key="amount"]')).to_contain_text("9")
    expect(button(page, "Continue")).to_be_enabled()
    assert payments(server, thread) == []
    button(page, "Continue").click()
    expect(node(page, "pay")).to_contain_class("done")
    assert payments(server, thread) == ["pay 9"]


def test_nothing_runs_past_an_open_edit_or_closes_it_unasked(server, visit, thread):
    server.run(thread, "claims", "/wait", input={"risk": "high", "amount": 5})
    page = visit(f"/studio/threads/{thread}")
    step(page, "check").click()
    button(page, "Edit and fork").click()
    page.get_by_label("amount").fill("9")
    expect(button(page, "Continue")).to_be_disabled()
    expect(page.get_by_text("Continue would run without your edit")).to_be_visible()
    for way_out in (page.get_by_role("link", name="New input"), step(page, "triage"), node(page, "review")):
        declined(page, way_out.click)
    button(page, "Waterfall").click()
    declined(page, page.locator("button.span", has_text="triage").click)
    expect(page.get_by_label("amount")).to_have_value("9")
    button(page, "Cancel").click()
    button(page, "Continue").click()
    expect(status(page)).to_have_text("Idle")
    assert payments(server, thread) == ["pay 5"]


def test_a_typed_answer_is_left_behind_only_if_the_person_says_so(server, visit, thread):
    server.run(thread, "quoting", "/wait", input={"amount": 5})
    page = visit(f"/studio/threads/{thread}")
    page.get_by_label("Your answer").fill("tomorrow")
    for name in ("Continue", "Edit and fork", "Previous step (↑)"):
        declined(page, button(page, name).click)
    expect(page.get_by_label("Your answer")).to_have_value("tomorrow")
    assert payments(server, thread) == []
    page.once("dialog", lambda dialog: dialog.accept())
    button(page, "Continue").click()
    expect(node(page, "pay")).to_contain_class("done")


def test_the_inbox_and_the_start_form_ask_before_they_drop_text(visit, poll, thread):
    first, _ = poll({"question": f"One {thread}"}, {"question": f"Two {thread}"})
    page = visit(first)
    page.get_by_label("Your answer").fill("tomorrow")
    declined(page, page.get_by_role("link", name="Inbox").click)
    page.goto("/studio/start?graph=claims")
    page.get_by_label("Risk").fill("high")
    choice = page.locator(".heading select")
    declined(page, lambda: choice.select_option("handing"))
    expect(choice).to_have_value("claims")
    expect(page.get_by_label("Risk")).to_have_value("high")


def test_a_chat_asks_before_it_goes_on_without_a_changed_message(server, visit, thread):
    server.run(thread, "chat", "/wait", input={"messages": [thread]}, interrupt_before=["reply"])
    page = visit(f"/studio/chat/{thread}")
    page.locator(".message.user").get_by_role("button").click()
    page.locator(".transcript textarea").fill("Something else")
    declined(page, button(page, "Continue").click)
    assert len(server.http.get(f"/threads/{thread}/runs").json()) == 1
