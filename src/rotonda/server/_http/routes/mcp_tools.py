"""Graphs as MCP tools, and two more tools for going on from a pause. Imported on first use."""

import json
from dataclasses import replace
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import Response
from fastapi.exceptions import RequestValidationError
from mcp import MCPError, types
from mcp.server import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from pydantic import BaseModel, Field, ValidationError
from starlette.types import Receive, Scope, Send

from rotonda import __version__
from rotonda._base.diagnostics import did_you_mean, listed
from rotonda.constants import INTERRUPT
from rotonda.errors import StorageError
from rotonda.server._data import jsonify
from rotonda.server._data.schema import Run, runs
from rotonda.server._http.callers import is_shut_out
from rotonda.server._http.routes import approvals
from rotonda.server._http.routes.common import Call
from rotonda.server._http.routes.declaring import as_id
from rotonda.server._http.routes.runs import start
from rotonda.server._problems import Refusal, not_found, refusal_for, unauthenticated
from rotonda.server._runs import states
from rotonda.server._runs.assistant_lookup import default_assistant_id
from rotonda.server._runs.bodies import Json
from rotonda.server._runs.results import result_of
from rotonda.server._runs.services import log

_ANSWER, _RESULT = "rotonda_answer", "rotonda_result"
# In place of LangChain's schema of messages, which would fill a model's context.
_CONVERSATION = {
    "type": "array",
    "items": {
        "type": "object",
        "properties": {"role": {"enum": ["user", "assistant", "system"]}, "content": {"type": "string"}},
        "required": ["role", "content"],
    },
}


class _Thread(BaseModel):
    """Get the result of a tool call that paused, after someone has answered in the inbox."""

    thread_id: str


class _Answer(_Thread):
    """Give your user's answer to the question of a tool call that paused, and get the call's result."""

    question_id: Annotated[str, Field(pattern="^[0-9a-f]{32}$")]
    answer: Any


class Exchange(Response):
    """One request, handled by the `mcp` package for its caller."""

    def __init__(self, call: Call) -> None:
        super().__init__()
        self._call = call

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        server = Server("Rotonda", version=__version__, on_list_tools=self._list, on_call_tool=self._use)
        limit = self._call.services.settings.max_body_bytes
        manager = StreamableHTTPSessionManager(
            server, json_response=True, stateless=True, max_request_body_size=limit
        )
        async with manager.run():
            await manager.handle_request(scope, receive, send)

    async def _list(self, context: object, params: object) -> types.ListToolsResult:
        ids = self._call.services.graphs.ids
        tools = [await self._tool(graph_id) for graph_id in ids if await self._may_see(graph_id)]
        for name, arguments in ((_ANSWER, _Answer), (_RESULT, _Thread)):
            if name not in ids:
                hints = types.ToolAnnotations(read_only_hint=name == _RESULT)
                schema = arguments.model_json_schema()
                tools.append(
                    types.Tool(
                        name=name, description=arguments.__doc__, input_schema=schema, annotations=hints
                    )
                )
        return types.ListToolsResult(tools=tools)

    async def _may_see(self, graph_id: str) -> bool:
        """Unless a handler refuses it. As on the other routes, no filter hides a graph's own assistant."""
        try:
            await self._call.to("assistants", "read", {"assistant_id": as_id(default_assistant_id(graph_id))})
        except Refusal:
            return False
        return True

    async def _tool(self, graph_id: str) -> types.Tool:
        services = self._call.services
        try:
            async with services.graphs.open(graph_id, access="assistants.read") as graph:
                schema = _for_a_model(await services.call(graph.get_input_jsonschema))
        except Exception as error:  # one graph must not hide the others
            log.warning("The tool %r is listed without its input's schema: %r", graph_id, error)
            schema = {"type": "object"}
        description = schema.get("description") or f"Run the graph {graph_id}."
        return types.Tool(name=graph_id, description=description, input_schema=schema)

    async def _use(self, context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        call, name, arguments = replace(self._call), params.name, params.arguments or {}
        ids = call.services.graphs.ids
        try:
            if name in ids:
                body = {"assistant_id": name, "input": arguments, "on_completion": "keep"}
                return await self._outcome(call, await start(call, None, body))
            if name == _ANSWER:
                given = _Answer.model_validate(arguments)
                thread = await (await call.to_thread("read", given.thread_id)).thread(given.thread_id)
                await approvals.check_answers(call, thread, resume := {given.question_id: given.answer})
                answer = {"command": {"resume": resume}}
                return await self._outcome(call, await start(call, given.thread_id, answer, continues=True))
            if name == _RESULT:
                return await self._latest(_Thread.model_validate(arguments).thread_id)
        except ValidationError as error:
            return _result({"error": str(refusal_for(RequestValidationError(error.errors())))}, is_error=True)
        except (Refusal, StorageError) as error:
            return _result({"error": str(refusal_for(error))}, is_error=True)
        raise MCPError(
            types.INVALID_PARAMS, f"There is no tool {name!r}.{did_you_mean(name, ids)} It has {listed(ids)}."
        )

    async def _latest(self, thread_id: str) -> types.CallToolResult:
        call = await self._call.to_thread("read", thread_id)
        await call.thread(thread_id)
        for run in await call.services.read(
            runs.select, call.reach.runs(thread_id=thread_id), "created_at DESC", 1
        ):
            return await self._outcome(call, run)
        raise not_found("run on thread", thread_id)

    async def _outcome(self, call: Call, run: Run) -> types.CallToolResult:
        services, named = call.services, {"thread_id": run.thread_id}
        values = json.loads(await result_of(services, run))
        if await is_shut_out(call.request.scope):
            raise unauthenticated()
        if isinstance(values, dict) and (error := values.get("__error__")):
            return _result({"error": f"{error['error']}: {error['message']}", **named}, is_error=True)
        ended = await services.read(runs.get, run.run_id)
        if ended is None or ended.status == "interrupted":
            return _result({"error": "The run was cancelled.", **named}, is_error=True)
        thread = await services.read(services.threads.get, run.thread_id)
        if thread is None or thread.run_status != "interrupted":
            return _result(values)
        inbox = f"{_address_of(call)}/inbox/{quote(run.thread_id, safe='')}"
        asked = [each for each in (await states.state_of(services, thread)).interrupts if not each.is_timer]
        questions = [
            {
                "question_id": each.id,
                "question": each.value,
                "answer_schema": each.response_schema,
                "inbox": f"{inbox}/{each.id}",
            }
            for each in asked
        ]
        advice = f"Call {_RESULT} later."
        if asked and not any(approvals.may_answer(call, each) for each in asked):
            advice = (
                f"Your user may not answer. Pass the inbox link to an approver, and call {_RESULT} later."
            )
        elif asked:
            advice = f"Ask your user and call {_ANSWER}, or pass on the inbox link and call {_RESULT} later."
        state = (
            {key: value for key, value in values.items() if key != INTERRUPT}
            if isinstance(values, dict)
            else values
        )
        paused = {"status": "paused", **named, "questions": questions, "to_continue": advice, "state": state}
        return _result(jsonify.plain(paused, services.graphs.secret_keys))


def _address_of(call: Call) -> str:
    request = call.request
    own = f"{request.url.scheme}://{request.url.netloc}{request.scope.get('root_path', '')}"
    return (call.services.settings.public_url or own).rstrip("/")


def _for_a_model(schema: Json) -> Json:
    """A tool takes an object."""
    if schema.get("type") != "object":
        return {"type": "object"}
    if "HumanMessage" not in schema.get("$defs", ()) or "messages" not in schema.get("properties", ()):
        return schema
    short = {**schema, "properties": {**schema["properties"], "messages": _CONVERSATION}}
    if '"$ref"' not in json.dumps(short["properties"]):
        del short["$defs"]
    return short


def _result(value: Any, *, is_error: bool = False) -> types.CallToolResult:
    text = types.TextContent(type="text", text=json.dumps(value, ensure_ascii=False))
    return types.CallToolResult(
        content=[text], structured_content=value if isinstance(value, dict) else None, is_error=is_error
    )
