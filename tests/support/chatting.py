"""One conversation in the studio's chat, with OpenAI's client and a model on loopback."""

import re

from playwright.sync_api import expect
from support.model_server import model_server
from support.pages import button, node


def _answer(request):
    last = request["messages"][-1]
    if last["role"] == "tool":
        return f"That is now {last['content']} for you."
    if amount := re.search(r"\d+", last["content"]):
        return {"name": "refund", "args": {"amount": int(amount[0])}}
    return "Hello there, how can I help?"


def say(page, text):
    page.locator(".composer textarea").press_sequentially(text)
    expect(button(page, "Send").last).to_be_enabled()
    page.keyboard.press("Enter")


def converse(page, folder):
    """From the page for a new chat with `assistant`, whose runs have `folder` as their own."""
    messages = page.locator(".message:not(.draft, .cut)")
    with model_server(_answer) as model:
        (folder / "model-address").write_text(model.address)
        model.flowing.clear()
        try:
            say(page, "Hi")
            expect(page.locator(".draft .text")).to_have_text("Hello there,", timeout=60_000)
            expect(node(page, "agent")).to_contain_class("running")
            button(page, "Stop").click()
            expect(page.locator(".message.cut")).to_contain_text("not saved")
        finally:
            model.flowing.set()
        button(page, "Continue").click()
        expect(messages).to_contain_text(["Hi", "Hello there, how can I help?"])

        say(page, "Refund 120")
        expect(page.locator(".call")).to_have_text(["refund()amount120"])
        button(page.locator(".waiting"), "Yes").click()
        expect(messages.last).to_contain_text("That is now refunded 120")

        button(page, "Edit this message").last.click()
        page.locator("form.message textarea").fill("Refund 12")
        page.keyboard.press("Enter")
        expect(page.locator(".call")).to_have_text(["refund()amount12"])
        button(page.locator(".waiting"), "No").click()
        expect(messages.last).to_contain_text("That is now refused")
        expect(messages).to_have_count(6)

        button(page, "Previous branch").click()
        expect(messages.last).to_contain_text("refunded 120")
        say(page, "Thanks")
        expect(messages).to_have_count(8)
        assert model.requests[-1]["messages"][2]["content"] == "Refund 120"
    assert (folder / f"{page.url.split('/')[-1].split('?')[0]}.log").read_text() == "refund 120\n"
