"""Both React hooks in a real browser, and AG-UI's adapter."""

import subprocess
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect
from support.browsers import chromium
from support.front_ends import example, javascript_folder
from support.serving import until

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")  # Playwright keeps an event loop running, which other tests must not meet
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def script(server, tmp_path_factory):
    folder, chat = javascript_folder("@langchain/react"), tmp_path_factory.mktemp("chat") / "chat.jsx"
    chat.write_text(example("jsx", server))
    bundle = [
        "node_modules/.bin/esbuild",
        "hooks.jsx",
        "--bundle",
        "--jsx=automatic",
        "--minify",
        "--format=esm",
    ]
    bundle += [f"--alias:documented-chat={chat}", "--log-level=error"]
    env = {**server.env, "NODE_PATH": str(folder / "node_modules")}
    return subprocess.run(bundle, cwd=folder, env=env, stdout=subprocess.PIPE, check=True).stdout


@pytest.fixture
def visit(browser, server, script):
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    html = '<div id="root"></div><script type="module" src="/page.js"></script>'
    page.route(f"{server.url}/page.html*", lambda route: route.fulfill(body=html, content_type="text/html"))
    page.route(
        f"{server.url}/page.js", lambda route: route.fulfill(body=script, content_type="text/javascript")
    )

    def visit(**query):
        page.goto(f"{server.url}/page.html?{urlencode(query)}")
        page.locator("#root > *").first.wait_for(state="attached")
        return page

    yield visit
    page.close()
    assert faults == []


def say(page, text):
    page.evaluate("content => void chat.submit({messages: [{type: 'human', content}]})", text)


def shows(page, *messages, loading=False):
    expect(page.locator(f"main[data-loading={str(loading).lower()}]")).to_have_text("|".join(messages))


def test_the_documented_chat(visit):
    page = visit()
    page.get_by_label("Message").fill("Refund order 7")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Refund it?").click()
    expect(page.locator("p")).to_have_text(["Refund order 7", "I can refund that order.", "Refunded."])
    expect(page.get_by_role("button")).to_have_count(0)


@pytest.mark.parametrize(
    ("hook", "approve"),
    [
        ("current", "void chat.respond('yes')"),
        ("older", "void chat.submit(null, {command: {resume: 'yes'}})"),
    ],
)
def test_a_chat_with_an_approval_a_reload_and_a_stop(visit, server, thread, hook, approve):
    page = visit(hook=hook, assistantId="keeping")
    say(page, "call refund")
    page.wait_for_function("chat.interrupt?.value === 'Refund order 7?' && !chat.isLoading")

    thread_id = page.evaluate("threadId")
    visit(
        hook=hook,
        assistantId="keeping",
        threadId=thread_id,
        **({"reconnectOnMount": 1} if hook == "older" else {}),
    )
    page.wait_for_function("chat.interrupt?.value === 'Refund order 7?'")
    page.evaluate(approve)
    said = ["call refund", "", "refunded", "About refunded"]
    shows(page, *said)
    assert page.evaluate("[chat.interrupt ?? null, chat.toolCalls.length]") == [None, 1]

    say(page, f"wait {thread}")
    shows(page, *said, f"wait {thread}", "About ", loading=True)
    page.evaluate("void chat.stop()")
    until(lambda: len(server.state(thread_id)["values"]["messages"]) == 6)
    say(page, "more")
    shows(page, *said, f"wait {thread}", "About ", "more", "About more")


def test_a_reloaded_page_catches_up_with_the_reply_and_sends_the_next(visit, server, thread):
    page = visit(hook="current", assistantId="agent")
    say(page, f"wait {thread}")
    shows(page, f"wait {thread}", "About ", loading=True)
    again = {"hook": "current", "assistantId": "agent", "threadId": page.evaluate("threadId")}
    shows(visit(**again), f"wait {thread}", "About ", loading=True)
    (server.gates / thread).touch()
    said = [f"wait {thread}", "About wait"]
    shows(page, *said)

    shows(visit(**again), *said)
    say(page, f"wait {thread}-2")  # the end of the run before is replayed, and must not end this one
    shows(page, *said, f"wait {thread}-2", "About ", loading=True)
    (server.gates / f"{thread}-2").touch()
    shows(page, *said, f"wait {thread}-2", "About wait")


BREAKABLE = """
    const real = fetch;
    window.streams = [];
    window.fetch = async (url, options) => {
        const reply = await real(url, options);
        if (!String(url).endsWith("/stream/events")) return reply;
        const breakable = new TransformStream({start: (each) => void streams.push(each)});
        return new Response(reply.body.pipeThrough(breakable), reply);
    };"""


def test_a_lost_connection_is_picked_up_again(visit, server, thread):
    visit().add_init_script(BREAKABLE)
    page = visit(hook="current", assistantId="agent")
    say(page, f"wait {thread}")
    shows(page, f"wait {thread}", "About ", loading=True)
    assert page.evaluate("streams.map((each) => each.error(new TypeError('network error'))).length")
    (server.gates / thread).touch()
    shows(page, f"wait {thread}", "About wait")


def test_subagents_subgraphs_and_ui_messages(visit, server, thread):
    page = visit(hook="current", assistantId="agent")
    say(page, f"call task wait {thread}")
    expect(page.locator("aside")).to_have_text(f"wait {thread}|About ")
    (server.gates / thread).touch()
    shows(page, f"call task wait {thread}", "", "About wait", "About About")

    say(visit(hook="current", assistantId="desk"), "hello")
    shows(page, "hello", "About hello")
    seen = page.evaluate("[chat.values.ui[0].props, [...chat.subgraphs.values()].map(each => each.nodeName)]")
    assert seen == [{"title": "Hello"}, ["clerk"]]


def test_the_ag_ui_example_runs(server):
    node = ["node", "--input-type=module"]
    folder = javascript_folder("@ag-ui/langgraph")
    done = subprocess.run(node, input=example("js", server), cwd=folder, capture_output=True, text=True)
    assert done.stdout == "Refunded.\n", done.stderr


def test_a_new_message_beside_an_answer_is_refused_and_not_lost(server, thread):
    said = server.run(thread, "chat", "/wait", input={"messages": [("human", "Refund it")]}).json()[
        "messages"
    ]
    more = {"messages": [*said, {"type": "human", "content": "No, wait", "id": "new"}]}
    assert server.run(thread, "chat", input=more, command={"resume": "yes"}).status_code == 422
    assert server.state(thread)["interrupts"]
