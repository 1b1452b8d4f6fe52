"""A scripted model that speaks OpenAI's chat protocol and Anthropic's messages protocol."""

import json
import re
import threading
import time
from contextlib import contextmanager

from support.loopback import serving

INPUT_TOKENS = 100  # and a token of output for each word
RETRY_AFTER = 0.2


class ModelServer:
    """`answer` is a text, or a function of the request. For OpenAI, a dict of `name` and `args` calls a tool.

    A stream waits after its third event while `flowing` is clear. Each of `faults` spoils one request.

    A fault is an HTTP status, "cut" for a connection that breaks in mid-stream, or "ended" for a
    well-formed response that lacks the stream's last events.
    """

    def __init__(self, answer):
        self.answer = answer
        self.faults = []
        self.flowing = threading.Event()
        self.flowing.set()
        self.requests, self.keys, self.times = [], [], []

    def __call__(self, http, body):
        request = json.loads(body)
        self.requests.append(request)
        self.keys.append(http.headers["Authorization"] or http.headers["x-api-key"])
        self.times.append(time.monotonic())
        fault = self.faults.pop(0) if self.faults else None
        if isinstance(fault, int):
            error = {"type": "error", "error": {"type": "api_error", "message": "Not now."}}
            return _send(http, fault, error, {"Retry-After": RETRY_AFTER} if fault == 429 else {})
        text = self.answer(request) if callable(self.answer) else self.answer
        protocol = {"/v1/chat/completions": _openai, "/v1/messages": _anthropic}[http.path]
        whole, events = protocol(request, text, re.findall(r"\s*\S+", text if isinstance(text, str) else ""))
        return (
            _stream(http, events, fault, self.flowing)
            if request.get("stream")
            else _send(http, 200, whole, {})
        )


@contextmanager
def model_server(answer):
    server = ModelServer(answer)
    with serving(server) as server.address:
        yield server


def _send(http, status, value, headers):
    body = json.dumps(value).encode()
    http.begin(status, {"Content-Type": "application/json", "Content-Length": len(body), **headers})
    http.wfile.write(body)


def _stream(http, events, fault, flowing):
    http.begin(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
    for at, event in enumerate(events[:3] if fault else events):
        if at == 3:
            flowing.wait()
        http.wfile.write(b"%x\r\n%s\n\n\r\n" % (len(event.encode()) + 2, event.encode()))
    if fault != "cut":
        http.wfile.write(b"0\r\n\r\n")


def _openai(request, text, words):
    head = {"id": f"chatcmpl-{time.monotonic_ns()}", "created": 0, "model": request["model"]}
    usage = {
        "prompt_tokens": INPUT_TOKENS,
        "completion_tokens": len(words),
        "total_tokens": INPUT_TOKENS + len(words),
    }
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    deltas = [{"role": "assistant"}, *({"content": word} for word in words), {}]
    if isinstance(text, dict):
        function = {"name": text["name"], "arguments": json.dumps(text["args"])}
        calls = {
            "tool_calls": [{"index": 0, "id": f"call-{head['id']}", "type": "function", "function": function}]
        }
        choice["message"].update(calls, content=None)
        deltas.insert(1, calls)
    chunks = [{"choices": [{"index": 0, "delta": d, "finish_reason": None if d else "stop"}]} for d in deltas]
    if request.get("stream_options", {}).get("include_usage"):
        chunks.append({"choices": [], "usage": usage})
    events = [json.dumps({**head, "object": "chat.completion.chunk", **chunk}) for chunk in chunks]
    whole = {**head, "object": "chat.completion", "choices": [choice], "usage": usage}
    return whole, [f"data: {event}" for event in [*events, "[DONE]"]]


def _anthropic(request, text, words):
    head = {
        "id": f"msg_{time.monotonic_ns()}",
        "type": "message",
        "role": "assistant",
        "model": request["model"],
    }
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": len(words)}
    events = [
        ("message_start", {"message": {**head, "content": [], "usage": {**usage, "output_tokens": 1}}}),
        ("content_block_start", {"index": 0, "content_block": {"type": "text", "text": ""}}),
        *(("content_block_delta", {"index": 0, "delta": {"type": "text_delta", "text": w}}) for w in words),
        ("content_block_stop", {"index": 0}),
        ("message_delta", {"delta": {"stop_reason": "end_turn"}, "usage": usage}),
        ("message_stop", {}),
    ]
    whole = {**head, "content": [{"type": "text", "text": text}], "stop_reason": "end_turn", "usage": usage}
    return whole, [f"event: {kind}\ndata: {json.dumps({'type': kind, **data})}" for kind, data in events]
