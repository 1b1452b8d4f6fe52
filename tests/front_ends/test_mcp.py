"""Through the official client."""

import asyncio
import subprocess
import sys

import pytest
from support.front_ends import example

pytestmark = pytest.mark.skipif(sys.version_info < (3, 11), reason="mcp needs Python 3.11")


def ask(server, method, *arguments, **options):
    from mcp import Client

    async def main():
        async with Client(f"{server.url}/mcp", **options) as client:
            return await getattr(client, method)(*arguments)

    return asyncio.run(main())


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_each_graph_is_a_tool(server, mode):
    tools = {tool.name: tool for tool in ask(server, "list_tools", mode=mode).tools}
    assert tools["payment"].description == "Pays an amount."
    assert tools["payment"].input_schema["properties"]["amount"]["type"] == "integer"
    assert len(str(tools["chat"].input_schema)) < 500
    paid = ask(server, "call_tool", "payment", {"amount": 5}, mode=mode)
    assert (paid.is_error, paid.structured_content["decision"]) == (False, "paid")


def test_a_pause_is_answered_in_the_inbox_and_only_once(server):
    called = ask(server, "call_tool", "payment", {"amount": 900, "card": "4111-1111"})
    paused, thread = called.structured_content, {"thread_id": called.structured_content["thread_id"]}
    [question] = paused["questions"]
    assert (paused["status"], question["question"]["amount"]) == ("paused", 900) and "4111-1111" not in str(
        called
    )
    assert ask(server, "call_tool", "rotonda_result", thread).structured_content == paused
    assert server.http.get(question["inbox"]).is_success
    server.post(question["inbox"].replace("/inbox/", "/approvals/"), answer="approved")
    assert ask(server, "call_tool", "rotonda_result", thread).structured_content["decision"] == "approved"
    late = ask(
        server, "call_tool", "rotonda_answer", {**thread, "question_id": question["question_id"], "answer": 0}
    )
    assert late.is_error and "already answered" in late.content[0].text


@pytest.mark.parametrize(
    ("tool", "arguments", "said"),
    [
        ("payment", {"amount": 1, "service": "ledger"}, "ConnectionError: ledger is down"),
        ("rotonda_result", {"thread_id": "nowhere"}, "no thread 'nowhere'"),
        ("rotonda_answer", {"thread_id": "nowhere"}, "question_id: Field required"),
    ],
)
def test_a_failure_is_a_result_that_the_model_can_read(server, tool, arguments, said):
    result = ask(server, "call_tool", tool, arguments)
    assert result.is_error and said in result.content[0].text


def test_an_unknown_tool_is_an_error_of_the_protocol(server):
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "paymnet"}}
    reply = server.post("/mcp/", {"accept": "application/json, text/event-stream"}, **request).json()
    assert reply["error"]["code"] == -32602 and "'payment'" in reply["error"]["message"]


def test_the_example_runs(server):
    done = subprocess.run(
        [sys.executable, "-c", example("python no-run", server)], capture_output=True, text=True
    )
    assert done.stdout.startswith(f"Refund it? {server.url}/inbox/") and done.stdout.endswith(
        "Refunded.\n"
    ), done.stderr
