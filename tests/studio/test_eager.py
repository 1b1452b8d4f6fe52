"""The pages while an eager run is live, with its branches in different states."""

import pytest
from playwright.sync_api import expect
from support.pages import button, node, status
from support.serving import until


@pytest.fixture
def start(server, thread):
    """Gives the question's address in the inbox. The run goes on until a file is named after its thread."""

    def start(stream_mode="values", **input):
        server.run(thread, "branching", input={"amount": 5, **input}, stream_mode=stream_mode)
        [pause] = until(lambda: server.http.get("/approvals", params={"thread_id": thread}).json())
        return f"/inbox/{thread}/{pause['id']}"

    yield start
    (server.folder / thread).touch()


@pytest.mark.parametrize("stream_mode", ["values", "tasks"])
def test_each_branch_shows_its_own_state(server, visit, start, thread, stream_mode):
    start(stream_mode, is_broken=True)
    page = visit(f"/studio/threads/{thread}")
    states = {"ask": "paused", "check": "failed", "pay": "scheduled", "plan": "done", "slow": "running"}
    for name, state in states.items():
        expect(page.locator(".bar", has_text=name)).to_contain_class(state)
        expect(node(page, name)).to_contain_class(state)
    button(page, "Waterfall").click()
    for name, badge in {"ask": "Paused", "check": "Failed", "pay": "Not run", "slow": "Running"}.items():
        expect(page.locator("button.span", has_text=name).locator(".badge")).to_have_text(badge)

    page.get_by_label("Your answer").fill("tomorrow")
    (server.folder / thread).touch()
    expect(page.locator("button.span", has_text="slow").locator(".badge")).to_have_count(0)
    expect(status(page)).not_to_have_text("Running")
    expect(page.get_by_label("Your answer")).to_have_value("tomorrow")


def test_only_a_reader_who_asks_gets_tasks_that_the_run_does_not_stream(server, thread):
    events = server.run(thread, "quoting", "/stream", input={}, stream_mode="values").text
    assert "event: values" in events and "tasks" not in events


def test_an_answer_is_acknowledged_without_waiting_for_a_poll_or_for_the_run(server, visit, start, thread):
    page = visit("/inbox", "finance")
    page.clock.install(time=0)
    page.clock.pause_at(60)
    page.goto(start())
    button(page, "Yes").click()
    expect(page.locator(".detail h2").first).to_have_text("Your answer was received")
    expect(page.locator(".item", has_text=thread)).to_have_count(0)
    page.clock.resume()
    (server.folder / thread).touch()
    expect(page.locator(".detail h2").first).to_have_text("Your answer was recorded")


@pytest.mark.parametrize(
    ("answer", "heading"),
    [("fail", "The workflow failed after your answer"), ("maybe", "The workflow asks again")],
)
def test_what_the_node_made_of_an_answer_is_told_while_others_run(visit, start, answer, heading):
    page = visit(start(), "finance")
    page.get_by_label("Your answer").fill(answer)
    button(page, "Send").click()
    expect(page.locator(".detail h2").first).to_have_text(heading)


def test_a_refused_answer_is_not_shown_as_taken_and_can_be_corrected(server, visit, start, thread):
    page = visit(start(is_strict=True), "finance")
    page.get_by_label("Amount").press_sequentially("13\n")
    expect(page.locator(".detail h2").first).to_have_text("The workflow did not take the answer")
    expect(page.locator(".outcome dd").last).to_have_text("13 is unlucky")
    (server.folder / thread).touch()
    expect(page.locator(".wrong")).to_have_text("13 is unlucky")
    page.get_by_label("Amount").fill("12")
    button(page, "Send").click()
    expect(page.get_by_text("Your answer was recorded")).to_be_visible()
    assert server.state(thread)["values"]["answer"] == "12"
