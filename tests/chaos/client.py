"""A careful user: repeats a request under one idempotency key until it is accepted, and never after that."""

import json
import time
from contextlib import suppress
from itertools import takewhile

import httpx
from simulator.ledger import Ledger, unit_of

PATIENCE_SECONDS = 180


class Broken(Exception):
    """The server refused, lost or failed something that it should have done."""


class Client:
    def __init__(self, server, ledger_file):
        self._http = server.http
        self._ledger_file = ledger_file
        self.accepted = []  # the ids of runs
        self.waits = []  # from sending each to having its result: the seconds, and its key

    def see_through(self, thread, order, chance):
        """Start a thread and answer its questions one by one. Returns its end, without what differs by run."""
        ledger, runs = Ledger.in_file(self._ledger_file, thread), f"/threads/{thread}/runs"
        state = self._run(runs, thread, assistant_id="order", input=order, if_not_exists="create")
        while True:
            questions = {pause["id"]: pause["value"] for pause in state.get("__interrupt__", ())}
            ledger.shown(state.get("log", []), questions=questions)
            if not questions:
                return {key: [*map(unit_of, state.get(key, ()))] for key in ("log", "answers")}
            pause = chance.choice([*questions])
            key, answer = f"{thread} {pause}", ledger.answered(questions[pause])
            if chance.random() < 0.5:
                state = self._run(f"/approvals/{thread}/{pause}", key, answer=answer)
            else:
                state = self._run(runs, key, assistant_id="order", command={"resume": {pause: answer}})

    def _run(self, path, key, **body):
        began = time.monotonic()
        run = self._insist("POST", path, json=body, headers={"Idempotency-Key": key})
        if run["run_id"] in self.accepted[-1000:]:
            raise Broken(f"{path} is asked for again, after run {run['run_id']} has ended")
        self.accepted.append(run["run_id"])
        state = self._insist("GET", f"/threads/{run['thread_id']}/runs/{run['run_id']}/join")
        self.waits.append((time.monotonic() - began, key))
        if "__error__" in state:
            raise Broken(f"run {run['run_id']} failed with {state['__error__']}")
        return state

    def _insist(self, method, path, **options):
        give_up = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < give_up:
            with suppress(httpx.TransportError), self._http.stream(method, path, **options) as reply:
                # A run that is stuck keeps its reply alive with blank lines.
                body = b"".join(takewhile(lambda _: time.monotonic() < give_up, reply.iter_bytes()))
                if reply.status_code not in (200, 503):
                    raise Broken(f"{method} {path} got {reply.status_code}: {body}")
                if reply.is_success and body.strip():
                    return json.loads(body)
            time.sleep(0.3)
        raise Broken(f"{method} {path} had no result within {PATIENCE_SECONDS} s")
