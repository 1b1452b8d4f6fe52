import httpx
from fastapi.testclient import TestClient
from playwright.sync_api import expect
from support.pages import button
from support.studio_graphs import asking

from rotonda.checkpoint.serde.encrypted import EncryptedSerializer
from rotonda.checkpoint.sqlite import SqliteSaver
from rotonda.server import create_app


def test_threads_are_found_by_what_their_rows_show(server, visit, thread):
    labels = {
        "order_id": "1127",
        "customer": "Acme Corp",
        "cost centre": 7,
        "rush": True,
        "note": "a b=c",
        "tags": ["x"],
    }
    server.run(f"{thread}-Ñandú", "asking", "/wait", input={"question": "?"}, metadata=labels)
    server.run(f"{thread}-b", "markup", "/wait", input={"messages": []}, metadata={"customer": "Acme"})
    page = visit(f"/studio?q={thread}")
    found, search = page.locator(".card:not(.stale) tbody th"), page.get_by_label("Search")
    expect(found).to_have_text([f"{thread}-b", f"{thread}-Ñandú"])
    shown = page.locator("tbody tr").last.locator(".labels > *").all_inner_texts()
    assert len(shown) == len(labels)
    for typed in (" " + " ".join(shown), "-ñANDÚ", " customer = acme corp rush=True"):
        search.fill(thread.upper())
        search.press_sequentially(typed)
        expect(found).to_have_text([f"{thread}-Ñandú"])
    page.get_by_label("Filter by status").select_option("Failed")
    expect(page.get_by_text("No thread matches")).to_be_visible()
    search.fill(f"{thread} customer=Acme")
    page.get_by_role("link", name=f"{thread}-b").click()
    expect(page.locator(".thread > .labels")).to_have_text("customer=Acme")


def test_an_approver_is_shown_the_inbox_and_signs_out_of_every_tab(server, visit):
    page = visit("/", None)
    page.get_by_label("Access key").fill(server.keys["finance"])
    page.get_by_label("Stay signed in").check()
    button(page, "Sign in").click()
    expect(page.get_by_role("link", name="Go to the inbox")).to_be_visible()
    other = page.context.new_page()
    other.goto("/studio/overview")
    other.get_by_role("button", name="finance").click()
    expect(page.locator("header")).not_to_contain_text("finance")
    expect(page.get_by_label("Access key")).to_be_visible()


def test_the_server_says_where_the_studio_is(server):
    assert f"Studio: {server.url}/studio" in server.log
    assert httpx.get(server.url).headers["location"] == "/studio"


def test_the_overview_counts_the_threads_that_it_has_no_key_to(tmp_path):
    with SqliteSaver(tmp_path / "runs.db", serde=EncryptedSerializer.from_keys("k" * 32)) as saver:
        asking.copy({"checkpointer": saver}).invoke({"question": "?"}, {"configurable": {"thread_id": "t"}})
    with TestClient(
        create_app(db=tmp_path / "runs.db"), "http://localhost", client=("127.0.0.1", 1)
    ) as client:
        overview = client.get("/overview").json()
    assert (overview["threads"], overview["encrypted"]) == ({}, 1)
