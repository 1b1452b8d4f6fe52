import uuid

import pytest
from playwright.sync_api import expect
from support.browsers import chromium, studio_server

expect.set_options(timeout=20_000)


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    server = studio_server(tmp_path_factory.mktemp("studio"))
    server.command[-2:-2] = [f"{name}=studio.graphs:{name}" for name in ("branching", "quoting")]
    with server:
        yield server


@pytest.fixture(scope="module")  # Playwright keeps an event loop running, which other tests must not meet
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser, server):
    """Opens a page as someone. A script error, a breach of the policy or a request elsewhere fails the test."""
    contexts, faults = [], []

    def visit(path, who="dev", **options):
        contexts.append(browser.new_context(base_url=server.url, reduced_motion="reduce", **options))
        page = contexts[-1].new_page()
        if who:
            page.add_init_script(f"sessionStorage.setItem('rotonda.key', '{server.keys[who]}')")
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
        page.on("request", lambda request: request.url.startswith(server.url) or faults.append(request.url))
        page.goto(path)
        return page

    yield visit
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture
def poll(server, thread):
    """Pauses a thread on some questions at once, and gives their addresses in the inbox."""

    def poll(*questions, name=thread):
        pauses = server.run(name, "polling", "/wait", input={"questions": questions}).json()["__interrupt__"]
        return [f"/inbox/{name}/{pause['id']}" for pause in pauses]

    return poll


@pytest.fixture
def thread():
    return str(uuid.uuid4())
