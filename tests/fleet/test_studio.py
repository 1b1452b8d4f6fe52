import json
from pathlib import Path

from playwright.sync_api import expect
from support import debugger_graphs
from support.browsers import chromium
from support.chatting import converse


def test_the_studio_chats_and_searches_on_a_fleet(fleet, tmp_path):
    expect.set_options(timeout=20_000)
    config = tmp_path / "langgraph.json"
    config.write_text(json.dumps({"graphs": {"assistant": f"{Path(debugger_graphs.__file__)}:assistant"}}))
    with fleet.another(tmp_path, "studio") as own, chromium() as browser:
        own.flags[-1] = str(config)
        own.worker()
        server = own.server()
        page = browser.new_page(base_url=server.url)
        page.goto("/studio/chat")
        converse(page, tmp_path)
        server.post("/threads", thread_id="Ñandú-7", metadata={"order_id": "1127"})
        page.goto("/studio?q=ñANDÚ order_id=1127")
        expect(page.locator("tbody th")).to_have_text(["Ñandú-7"])
