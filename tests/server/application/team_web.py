import os
from contextlib import asynccontextmanager

from fastapi import FastAPI, Request


@asynccontextmanager
async def lifespan(app):
    os.environ["TEAM_APP_STARTED"] = "yes"
    yield {"greeting": "hi"}


app = FastAPI(lifespan=lifespan)


@app.middleware("http")
async def stamp(request, call_next):
    reply = await call_next(request)
    reply.headers["x-stamp"] = "team"
    return reply


@app.get("/hello")
def hello(request: Request):
    return request.state.greeting
