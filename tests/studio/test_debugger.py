import re

import pytest
from playwright.sync_api import expect
from support.pages import button, node, serious_findings, status, step
from support.studio_graphs import MARKUP

TWICE = "\N{MULTIPLICATION SIGN}2"


def report(name, **fields):
    usual = {"employee": name, "date": "2025-03-17", "category": "travel", "receipt": "AIR-1"}
    return {"report": {"id": name, **usual, **fields}}


def test_an_expense_is_submitted_returned_corrected_and_approved(visit):
    studio = visit("/studio/start?graph=expense_approval")
    typed = {"ID": "R-1", "Employee": "E-1", "Date": "2025-03-18", "Amount": "6000", "Category": "travel"}
    for name, text in typed.items():
        studio.locator("form").get_by_label(name).fill(text)
    button(studio, "Start run").click()
    expect(node(studio, "decide")).to_contain_class("paused")

    inbox = visit("/inbox", "finance", viewport={"width": 390, "height": 780})
    inbox.get_by_role("link", name="Pay 6,000.00 to E-1?").click()
    expect(inbox.locator(".request")).to_contain_text("6000")
    assert not {"{", '"'} & set(inbox.locator("main").inner_text())
    inbox.get_by_label("Note").fill("Please add the receipt")
    button(inbox, "Return").click()
    inbox.get_by_role("link", name="another question").click()
    expect(inbox.locator(".request")).to_contain_text("Please add the receipt")
    inbox.get_by_label("Receipt").fill("AIR-7")
    button(inbox, "Send").click()
    inbox.get_by_role("link", name="another question").click()
    expect(inbox.locator(".request")).to_contain_text("AIR-7")
    button(inbox, "Approve").click()
    expect(inbox.get_by_text("Your answer was recorded")).to_be_visible()

    expect(node(studio, "notify")).to_contain_class("current")
    expect(node(studio, "decide").locator(".visits")).to_have_text("2")
    expect(studio.locator('[data-key="verdict"]')).to_contain_text("approved")
    button(studio, "report").click()
    expect(studio.locator('[data-key="report"] .note')).to_contain_text("Set by correct in step 5")
    button(studio, "step 5").click()
    expect(studio.locator('[data-key="report"] .side.added')).to_contain_text("AIR-7")
    expect(studio.locator(".state")).to_contain_text("Answered by finance")


def test_a_fork_with_an_edit_takes_another_route_and_is_compared(server, visit, thread):
    server.run(thread, "expense_approval", "/wait", input=report(thread, amount="6240"))
    page = visit(f"/studio/threads/{thread}")
    expect(node(page, "decide")).to_contain_class("current")
    page.keyboard.press("ArrowUp")
    expect(node(page, "review")).to_contain_class("current")
    expect(page.locator('[data-key="review"] .badge')).to_have_text("added")
    step(page, "screen").click()
    button(page, "Edit and fork").click()
    page.get_by_label("Amount").fill("624")
    button(page, "Fork and run").click()
    expect(node(page, "notify")).to_contain_class("current")
    expect(node(page, "screen").locator(".visits")).to_have_text("1")

    button(page, "Compare branches").click()
    page.wait_for_url("**compare=**")
    page.reload()
    expect(page.locator(".branch")).to_contain_text(["decide", "auto_approve"])
    expect(page.locator(".change", has_text="report.amount").locator(".side")).to_contain_text(
        ["6240", "624"]
    )


def test_tokens_show_while_their_node_runs(server, visit, thread):
    page = visit("/studio/start?graph=chat")
    page.get_by_label("Message").fill(thread)
    button(page, "Start run").click()
    expect(page.locator(".draft .text")).to_have_text("It is sunny")
    expect(node(page, "reply")).to_contain_class("running")
    expect(page.locator(".call")).to_contain_text(["weather()cityLima"])
    (server.folder / thread).touch()
    expect(page.locator(".message.new")).to_contain_text(["It is sunny in Lima."])
    expect(page.locator(".draft")).to_have_count(0)


def test_a_run_stops_at_a_breakpoint_goes_on_and_is_cancelled(server, visit, thread):
    page = visit("/studio/start?graph=chat")
    button(page, "Pause before reply").click()
    page.get_by_label("Message").fill(thread)
    button(page, "Start run").click()
    expect(step(page, "reply")).to_contain_text("Not run")
    button(page, "Continue").hover()
    for count in (1, 2):  # a double click, whose second half comes once the run is under way
        page.mouse.down(click_count=count)
        page.mouse.up(click_count=count)
        expect(page.locator(".draft")).to_be_visible()
    with page.expect_response("**/runs/cancel"):
        button(page, "Cancel run").click()
    (server.folder / thread).touch()
    expect(step(page, "reply")).to_contain_text("Cancelled")
    expect(button(page, "Continue")).to_be_visible()
    assert server.http.get(f"/threads/{page.url.split('/')[-1]}/runs").json()[0]["status"] == "interrupted"


def test_a_failure_sits_on_its_node_and_is_retried(server, visit, thread):
    server.run(thread, "research", "/wait", input={"topic": thread, "token": "hunter2"})
    page = visit(f"/studio/threads/{thread}")
    expect(node(page, "publish")).to_contain_class("failed")
    expect(page.locator(".state")).to_contain_text("the site is down")
    expect(page.locator(".note.failed .raised-at")).to_have_text(
        re.compile(r"studio_graphs.py:\d+ in publish")
    )
    expect(step(page, "publish")).to_contain_text("1 retry")
    expect(page.locator('[data-key="token"]')).to_have_text("tokensecret")
    button(page, "Open subgraph write").click()
    expect(node(page, "write:draft").locator(".visits")).to_have_text("2")
    expect(page.locator(".edge-label.taken")).to_contain_text(["good"])
    step(page, "draft").last.click()
    expect(page.locator('[data-key="drafts"] .side')).to_contain_text(["1", "2"])
    (server.folder / thread).touch()
    button(page, "Retry").click()
    expect(status(page)).to_have_text("Idle")


def test_usage_counts_once_and_an_unknown_price_is_not_shown_as_free(server, visit, thread):
    server.run(thread, "research", "/wait", input={"topic": "none"})
    page = visit(f"/studio/threads/{thread}")
    expect(step(page, "papers, web")).to_contain_text("2,000 tokens · $0.0040")
    expect(step(page, "write")).to_contain_text("100 tokens · $?")
    expect(page.locator(".about")).to_contain_text("2,100 tokens · $0.0040+?")
    page.goto("/studio/overview?graph=research")
    expect(page.get_by_role("row", name="write:critique")).to_contain_text("$?")


def test_an_address_that_is_not_escaped_still_gets_a_page(visit):
    expect(visit("/studio/threads/100%").get_by_text("There is no thread 100%")).to_be_visible()


def test_a_link_reaches_a_step_far_back_and_its_node_is_in_sight(server, visit, thread):
    server.run(thread, "large", "/wait", input={"until": 150}, config={"recursion_limit": 500})
    early = server.http.get(f"/threads/{thread}/trail?limit=1000").json()["steps"][32]["checkpoint_id"]
    page = visit(f"/studio/threads/{thread}?step={early}", "guest")
    expect(page.locator('[data-key="n"] .side.added')).to_contain_text("31")
    expect(node(page, "stage_30")).to_be_in_viewport()
    assert node(page, "stage_30").bounding_box()["height"] > 28
    expect(button(page, "Edit and fork")).to_have_count(0)


def test_markup_stays_text_everywhere(server, visit):
    server.run(MARKUP, "markup", "/wait", input={"messages": [MARKUP]}, metadata={MARKUP: MARKUP})
    server.run("asks markup", "asking", "/wait", input={"question": {MARKUP: [MARKUP, MARKUP]}})
    page = visit("/studio?graph=markup")
    page.get_by_role("link", name=MARKUP).click()
    for part in (
        "h1",
        ".timeline",
        ".edge-label",
        ".box.visited.node >> nth=0",
        ".note.failed",
        ".message",
        ".entry",
    ):
        expect(page.locator(part)).to_contain_text(MARKUP)
    expect(page.locator("#injected")).to_have_count(0)
    for path in ("/studio/overview?graph=markup", "/inbox"):
        page.goto(path)
        expect(page.locator("main")).to_contain_text(MARKUP)
        expect(page.locator("#injected")).to_have_count(0)


@pytest.mark.parametrize(("scheme", "width"), [("light", 1360), ("dark", 390)])
def test_no_view_has_a_serious_axe_finding_or_overflows(server, visit, thread, scheme, width):
    server.run(thread, "expense_approval", "/wait", input=report(thread, amount="9000"))
    server.run(f"{thread}-failed", "research", "/wait", input={"topic": "none"})
    [pause] = server.http.get("/approvals", params={"thread_id": thread}).json()
    views = {
        "/studio": "tbody",
        "/studio/overview?graph=research": ".box",
        "/studio/start?graph=expense_approval": ".box",
        f"/studio/threads/{thread}?pane=state": ".waiting",
        f"/studio/threads/{thread}-failed?open=write&pane=graph": ".box",
        f"/studio/threads/{thread}-failed?pane=waterfall": ".span .track",
        "/studio/chat?graph=chat": ".composer",
        "/studio/replay?graph=research": ".picks .tick",
        f"/inbox/{thread}/{pause['id']}?lang=es": ".request",
    }
    page = visit("/studio", color_scheme=scheme, viewport={"width": width, "height": 800})
    for path, content in views.items():
        page.goto(path)
        expect(page.locator(content).first).to_be_visible()
        assert serious_findings(page) == [], path
        assert page.evaluate("document.documentElement.scrollWidth") <= width, path


def test_the_page_recovers_when_the_server_restarts(server, visit, thread):
    server.run(thread, "asking", "/wait", input={"question": "Ship it?"})
    page = visit(f"/studio/threads/{thread}")
    page.get_by_label("Your answer").fill("tomorrow")
    server.stop()
    try:
        expect(page.get_by_role("alert")).to_contain_text("Reconnecting")
    finally:
        server.start()
    expect(page.get_by_role("alert")).to_have_count(0)
    button(page, "Send").click()
    expect(page.locator('[data-key="answer"]')).to_contain_text("tomorrow")


def test_a_failed_branch_comes_first_with_its_input_and_leads_to_its_conversation(server, visit, thread):
    server.run(thread, "fanned", "/wait", input={"token": "hunter2"})
    page = visit(f"/studio/threads/{thread}")
    failed, other = page.locator(".task").first, page.locator(".task").last
    expect(failed).to_contain_text("on bats")
    expect(other).to_contain_text("on owls")
    expect(page.locator(".note.failed")).to_have_count(1)
    assert "hunter2" not in server.http.get(f"/threads/{thread}/diff").text
    button(failed, "Look inside").click()
    expect(page.locator(".conversation")).to_contain_text("on bats")
    expect(page.locator(".conversation")).to_contain_text("weather()")
    expect(page.locator(".note.failed")).to_contain_text("worker:_consult failed")


def test_routes_workers_and_writers_are_shown_as_they_were_and_a_worker_is_forked(server, visit):
    page = visit("/studio/start?graph=claims&open=check")
    button(page, "Pause before check:judge").click()
    page.get_by_label("Risk").press_sequentially("medium")
    button(page, "Start run").click()
    expect(step(page, "check")).to_contain_text("Paused")
    button(page, "Continue").click()
    expect(step(page, "pay")).to_contain_text("Not run")
    expect(page.locator(".edge-label.taken")).to_have_text([TWICE, "medium", TWICE])
    expect(page.locator(".edge-label:not(.taken)")).to_have_text(["low", "high"])
    step(page, "triage").click()
    expect(page.locator(".route-taken")).to_have_text("triage routed to review: its router returned medium")
    step(page, "check").click()
    button(page, "findings").click()
    expect(page.locator('[data-key="findings"] .note')).to_contain_text(f"Set by check {TWICE}")

    button(page, "Open subgraph check").click()
    button(page, "Pause before check:judge").click()
    step(page, "fetch").first.click()
    button(page, "Edit and fork").click()
    page.get_by_label("score").fill("7")
    button(page, "Fork and run").click()
    expect(page.locator('[data-key="findings"]')).to_contain_text("bank: 7")
    expect(step(page, "pay")).to_have_count(2)
    log = (server.folder / f"{page.url.split('/')[-1].split('?')[0]}.log").read_text()
    assert [log.count(line) for line in ("fetch", "judge police", "judge bank", "pay")] == [2, 1, 2, 0]


def test_attempts_causes_and_a_long_subgraph_are_counted_where_they_belong(server, visit, thread):
    server.run(thread, "brittle", "/wait", input={})
    page = visit(f"/studio/threads/{thread}?open=spin")
    expect(node(page, "spin:turn").locator(".visits")).to_have_text("120")
    page.locator(".step", has_text="download").click()
    expect(page.locator(".state .note b")).to_have_text([f"download failed in attempt {n}" for n in (2, 1)])
    expect(page.locator(".cause").first).to_contain_text("no reply from the mirror")
    expect(page.locator('[data-key="reference"] .side')).to_have_text('+"5"')
    expect(page.locator('[data-key="amount"] .side')).to_have_text("+5")

    [visit] = server.http.get(f"/threads/{thread}/trail").json()["steps"][2]["visits"]
    assert [each["status"] for each in visit["tries"]] == ["failed", "failed", "done"]
    assert visit["ended_at"] - visit["started_at"] - visit["seconds"] >= 0.5  # the wait before the retry
    nodes = dict(server.http.get("/overview", params={"graph_id": "brittle"}).json()["nodes"])
    failed, handler = nodes["download"], nodes[visit["node"]]
    assert [failed[name] for name in ("visits", "failures", "retries", "tokens")] == [1, 2, 1, 200]
    assert (failed["seconds"] >= 0.04, handler["failures"], handler["tokens"]) == (True, 0, 0)
    assert nodes["spin:turn"]["visits"] == 120


def test_the_waterfall_has_an_eager_run_in_its_real_order_with_the_path_that_it_waited_for(
    server, visit, thread
):
    server.run(thread, "racing", "/wait", input={})
    page = visit(f"/studio/threads/{thread}")
    button(page, "Waterfall").click()
    expect(page.locator("button.span.on-path b")).to_have_text(["plan", "slow", "join"])
    slow, quick = (
        page.locator(".span", has_text=name).locator(".track i").bounding_box()
        for name in ("slow", "quick_3")
    )
    assert slow["x"] < quick["x"] < slow["x"] + slow["width"]


def test_a_replay_reports_the_threads_that_now_go_another_way(server, visit, thread):
    for risk in ("medium", "low"):
        server.run(f"{thread}-{risk}", "claims", "/wait", input={"risk": risk})
    page = visit(f"/studio/threads/{thread}-medium")
    page.locator(".heading").get_by_role("link", name="Replay").click()
    page.get_by_label(f"{thread}-low").check()
    page.get_by_label("triage").check()
    button(page, "Replay").click()
    expect(page.get_by_text("No thread goes another way")).to_be_visible()
    (lenient := server.folder / "lenient").touch()
    try:
        button(page, "Replay").click()
        page.get_by_text("takes another route").click()
    finally:
        lenient.unlink()
    expect(page.locator(".tile b").first).to_have_text("1")
    expect(page.locator(".branch b")).to_have_text(["review", "the end"])
    page.goto(page.get_by_role("link", name="Open step 1").get_attribute("href"))
    expect(page.locator(".route-taken")).to_contain_text("medium")


@pytest.mark.parametrize("width", [1360, 390])
def test_a_replay_hides_none_of_the_nodes_to_pick(visit, width):
    page = visit("/studio/replay?graph=large", viewport={"width": width, "height": 800})
    picks = page.locator(".picks", has=page.get_by_label("stage_59"))
    assert picks.evaluate("all => all.scrollHeight <= all.clientHeight && all.scrollWidth <= all.clientWidth")
