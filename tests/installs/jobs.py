"""What each extra is for, as a small program. `python jobs.py NAME [URL]` runs one in the install under test."""

import json
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypedDict
from urllib.error import HTTPError, URLError
from urllib.request import Request, urlopen

from rotonda.checkpoint import open_saver
from rotonda.graph import MessagesState, StateGraph
from rotonda.types import Command, interrupt

THREAD = {"configurable": {"thread_id": f"report-{time.time_ns()}"}}


class Report(TypedDict, total=False):
    amount: int
    decision: str


builder = StateGraph(Report).add_node("decide", lambda report: {"decision": interrupt("Pay?")})
graph = builder.set_entry_point("decide").compile()


def approve(where, **options):
    with open_saver(where, **options) as saver:
        assert builder.compile(saver).invoke({"amount": 8000}, THREAD)["__interrupt__"][0].value == "Pay?"
    with open_saver(where, **options) as saver:
        result = builder.compile(saver).invoke(Command(resume="pay it"), THREAD)
    assert result == {"amount": 8000, "decision": "pay it"}


def core():
    approve("runs.db")
    subprocess.run([Path(sys.executable).with_name("rotonda"), "demo", "--script"], check=True)


def postgres(url):
    approve(url)


def redis(url):
    approve(url)


def crypto():
    from rotonda.checkpoint.serde.encrypted import EncryptedSerializer

    approve("runs.db", serde=EncryptedSerializer.from_keys("k" * 43))
    assert not any(b"pay it" in file.read_bytes() for file in Path().glob("runs.db*"))


def langchain():
    chat = StateGraph(MessagesState).add_node("reply", lambda state: {"messages": [("ai", "hello")]})
    with open_saver("runs.db") as saver:
        chat.set_entry_point("reply").compile(saver).invoke({"messages": ["hi"]}, THREAD)
        stored = chat.compile(saver).get_state(THREAD).values["messages"]
    assert [message.type for message in stored] == ["human", "ai"]

    from rotonda.prebuilt import ToolNode

    def double(number: int) -> int:
        """Double a number."""
        return 2 * number

    call = {"type": "tool_call", "name": "double", "args": {"number": 21}, "id": "1"}
    assert ToolNode([double]).invoke([call])["messages"][0].content == "42"


def draw():
    assert graph.get_graph().draw_png().startswith(b"\x89PNG")


def otel():
    from rotonda.observe.otel import instrument

    # isort: split
    from opentelemetry import trace

    started = []

    class Tracer(trace.NoOpTracer):
        def start_span(self, name, *args, **options):
            started.append(name)
            return super().start_span(name, *args, **options)

    class Provider(trace.NoOpTracerProvider):
        def get_tracer(self, *args, **options):
            return Tracer()

    instrument(Provider())
    approve("runs.db")
    assert any("decide" in name for name in started), started


def pandas():
    import pandas

    from rotonda.checkpoint.serde.jsonplus import JsonPlusSerializer

    frame = pandas.DataFrame({"city": ["Faro"], "at": [pandas.Timestamp("2026-01-01", tz="Europe/Lisbon")]})
    serde = JsonPlusSerializer()
    pandas.testing.assert_frame_equal(serde.loads_typed(serde.dumps_typed(frame)), frame)


def prices():
    from rotonda.usage import Budget, report_usage, track_usage

    def ask(report):
        report_usage(model="gpt-4o", input_tokens=1000, output_tokens=100)

    asking = StateGraph(Report).add_sequence([ask, ("again", ask)]).set_entry_point("ask")
    with track_usage() as usage:
        asking.compile(budget=Budget(cost=1)).invoke({})
    assert 0 < usage.total.cost < 1


def search():
    from rotonda.store.sqlite import SqliteStore

    store = SqliteStore(":memory:", index={"embed": lambda texts: [[len(text), 1] for text in texts]})
    store.put(("notes",), "1", {"text": "by train"})
    assert store.search(("notes",), query="trains")[0].key == "1" and "numpy" in sys.modules


@contextmanager
def serving(command):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    arguments = [sys.executable, "-m", "rotonda", command, "report=jobs.py:graph", "--port", str(port)]
    with subprocess.Popen(arguments) as process:
        try:
            while process.poll() is None:
                with suppress(URLError, ConnectionError), urlopen(f"{url}/ok"):
                    break
                time.sleep(0.2)
            assert process.poll() is None, f"rotonda {command} ended"
            yield url
        finally:
            process.terminate()


def approve_over_http(url):
    def post(path, **body):
        with urlopen(
            Request(url + path, json.dumps(body).encode(), {"Content-Type": "application/json"})
        ) as reply:
            return json.load(reply)

    runs = f"/threads/{post('/threads')['thread_id']}/runs/wait"
    assert "__interrupt__" in post(runs, assistant_id="report", input={"amount": 8000})
    assert post(runs, assistant_id="report", command={"resume": "pay"})["decision"] == "pay"


def server():
    with serving("serve") as url:
        approve_over_http(url)
        with urlopen(f"{url}/studio/") as page:
            assert b"<script" in page.read()


def mcp():
    call = {"name": "report", "arguments": {"amount": 8000}}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}).encode()
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    with serving("serve") as url:
        try:
            with urlopen(Request(f"{url}/mcp", body, headers)) as reply:
                assert b"Pay?" in reply.read()
        except HTTPError as error:
            sys.exit(error.read().decode())


def fleet():
    with serving("fleet") as url:
        approve_over_http(url)


def remote(url):
    from rotonda.pregel.remote import RemoteGraph

    assert "__interrupt__" in RemoteGraph("report", url=url).invoke({"amount": 8000})


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
