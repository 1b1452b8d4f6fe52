from playwright.sync_api import expect
from support.chatting import converse
from support.pages import button, serious_findings


def test_a_chat_streams_stops_asks_and_branches_and_its_calls_are_in_the_waterfall(server, visit):
    page = visit("/studio/chat?graph=assistant")
    converse(page, server.folder)
    assert serious_findings(page) == []
    page.get_by_role("link", name="Debug").click()
    button(page, "Waterfall").click()
    page.get_by_label("The input whose run is shown").select_option("Input 2")
    expect(page.locator("button.span.on-path b")).to_have_text(
        ["agent", "gpt-4o", "tools", "refund", "agent", "gpt-4o"]
    )
    call = page.locator(".span.model").last
    expect(call).to_contain_text("107 tokens")
    call.click()
    expect(page.locator(".span-details")).to_contain_text("That is now refunded 120")


def test_on_a_phone_in_spanish_a_message_drops_a_question_only_if_told_to(server, visit, thread):
    broken = {"name": "send_email", "args": '{"to": ', "id": "call-0", "error": "It is not JSON."}
    server.run(thread, "mailer", "/wait", input={"messages": ["Send the figures"]})
    page = visit(f"/studio/chat/{thread}", locale="es", viewport={"width": 390, "height": 780})
    expect(page.locator(".waiting")).to_contain_text("A la espera de una respuesta")
    page.locator(".composer textarea").press_sequentially("Mejor no\n")
    expect(button(page.locator(".composer"), "Enviar")).to_be_disabled()
    page.locator(".composer").get_by_role("checkbox").check()
    page.locator(".composer textarea").press("Enter")
    expect(page.locator(".message").last).to_contain_text("Done.")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390

    garbled = {"type": "ai", "content": "", "invalid_tool_calls": [broken]}
    assert server.post(f"/threads/{thread}/state", values={"messages": [garbled]}).is_success
    expect(page.locator(".call.failed")).to_contain_text("It is not JSON.")
