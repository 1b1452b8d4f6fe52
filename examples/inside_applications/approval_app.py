"""A graph behind two FastAPI endpoints: one streams a run, and one answers its pause.

uvicorn approval_app:app
gunicorn approval_app:app --preload --workers 4 --worker-class uvicorn.workers.UvicornWorker
"""

import json
from collections.abc import AsyncIterator
from typing import Any, TypedDict

from fastapi import FastAPI, HTTPException
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from rotonda.checkpoint.sqlite import SqliteSaver
from rotonda.errors import KeyReusedError, UnknownInterruptError
from rotonda.graph import StateGraph
from rotonda.types import Command, interrupt


class Report(TypedDict, total=False):
    amount: int
    is_large: bool
    approved: bool


async def review(report: Report) -> Report:
    return {"is_large": report["amount"] > 5000}


async def approve(report: Report) -> Report:
    return {"approved": not report["is_large"] or interrupt(f"Pay {report['amount']}?")}


# Opened at import, so before a pre-forking server forks. Each worker then connects by itself.
saver = SqliteSaver("approvals.db")
saver.setup()
graph = StateGraph(Report).add_sequence([review, approve]).set_entry_point("review").compile(saver)
app = FastAPI()


class Answer(BaseModel):
    pause_id: str
    approved: bool


@app.post("/reports/{report_id}")
async def submit(report_id: str, amount: int) -> StreamingResponse:
    """If the client goes away the run stops, and the same request again continues it."""

    async def events() -> AsyncIterator[str]:
        config = {"configurable": {"thread_id": report_id}}
        try:
            async for update in graph.astream({"amount": amount}, config, idempotency_key="submit"):
                yield f"data: {json.dumps(update, default=vars)}\n\n"
        except KeyReusedError:
            yield "event: error\ndata: This report was filed with another amount.\n\n"

    return StreamingResponse(events(), media_type="text/event-stream")


@app.post("/reports/{report_id}/answer")
async def answer(report_id: str, given: Answer) -> dict[str, Any]:
    config = {"configurable": {"thread_id": report_id}}
    if given.pause_id not in [pause.id for pause in (await graph.aget_state(config)).interrupts]:
        raise HTTPException(409, "This report is not waiting for that answer.")
    try:
        return dict(await graph.ainvoke(Command(resume={given.pause_id: given.approved}), config))
    except UnknownInterruptError as error:  # another request got there first
        raise HTTPException(409, str(error)) from error
