"""The examples of docs/front-ends.md, the JavaScript packages, and a plain client of the thread protocol."""

import json
import os
import re
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[2] / "docs" / "front-ends.md"
CHANNELS = ["values", "updates", "messages", "tools", "lifecycle", "input", "checkpoints", "tasks", "custom"]


def example(language, server=None):
    [code] = re.findall(rf"^```{language}\n(.*?)^```$", PAGE.read_text("utf-8"), re.MULTILINE | re.DOTALL)
    if server:
        assert "http://127.0.0.1:2024" in code
        return code.replace("http://127.0.0.1:2024", server.url)
    return code


def javascript_folder(package):
    folder = Path(__file__).parents[1] / "server" / "javascript"
    if not (shutil.which("node") and (folder / "node_modules" / package).exists()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"Run `npm install` in {folder}")
    return folder


def command(server, thread, method, **params):
    return server.post(f"/threads/{thread}/commands", id=7, method=method, params=params)


def say(server, thread, text, graph="agent", **params):
    message = {"messages": [{"type": "human", "content": text}]}
    return command(server, thread, "run.start", assistant_id=graph, input=message, **params).json()


@contextmanager
def listening(server, thread, channels=CHANNELS, **filter):
    body = {"channels": channels, **filter}
    with server.http.stream("POST", f"/threads/{thread}/stream/events", json=body) as reply:
        assert reply.status_code == 200, reply.read()
        events = (json.loads(line[5:]) for line in reply.iter_lines() if line.startswith("data:"))
        yield ({**event, **event["params"]} for event in events)


def up_to(events, is_last):
    taken = []
    for event in events:
        taken.append(event)
        if is_last(event):
            return taken
    raise AssertionError(f"The stream ended after {taken}")


def is_end(event):
    return event["method"] == "lifecycle" and not event["namespace"] and event["data"]["event"] != "running"


def is_token(event):
    return event["method"] == "messages" and "delta" in event["data"]


def whole_run(server, thread, **filter):
    with listening(server, thread, **filter) as events:
        return up_to(events, is_end)


def data_of(events, method):
    return [event["data"] for event in events if event["method"] == method]
