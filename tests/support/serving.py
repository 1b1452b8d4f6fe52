"""A real `rotonda serve` process on a free loopback port, and a receiver for its webhooks."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
from support.servers import free_port

PROJECT = Path(__file__).parents[1] / "server" / "project"


def until(check, seconds=30):
    deadline = time.monotonic() + seconds
    while not (found := check()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.03)
    return found


def rotonda(*arguments, cwd):
    command = [sys.executable, "-m", "rotonda", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=60)


class Served:
    def __init__(self, folder, *flags, db=None, env=None):
        self.folder, self.db, port = folder, db or str(folder / "runs.db"), free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.http = httpx.Client(base_url=self.url, timeout=60)
        self.env = {**os.environ, **(env or {})}
        self.command = [sys.executable, "-m", "rotonda", "serve", "--config", str(PROJECT / "langgraph.json")]
        self.command += ["--port", str(port), "--db", self.db, *flags]

    @property
    def log(self):
        return (self.folder / "server.log").read_text()

    def start(self):
        self.launch()
        self.wait_until_ready()

    def launch(self):
        with (self.folder / "server.log").open("ab") as log:
            self.process = subprocess.Popen(
                self.command, cwd=self.folder, env=self.env, stdout=log, stderr=log
            )

    def wait_until_ready(self):
        until(self._answers, 60)

    def _answers(self):
        assert self.process.poll() is None, self.log
        try:
            return self.http.get("/ready").is_success
        except httpx.TransportError:
            return False

    def stop(self, how=signal.SIGKILL):
        self.process.send_signal(how)
        self.process.wait(40)

    def post(self, path, headers=None, **body):
        return self.http.post(path, json=body, headers=headers)

    def run(self, thread, graph, suffix="", headers=None, **body):
        path = f"/threads/{thread}/runs{suffix}"
        return self.post(path, headers, assistant_id=graph, if_not_exists="create", **body)

    def join(self, run):
        return self.http.get(f"/threads/{run['thread_id']}/runs/{run['run_id']}/join").json()

    def state(self, thread):
        return self.http.get(f"/threads/{thread}/state").json()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        self.http.close()


@contextmanager
def receiver(*first_statuses):
    """Yields its `host:port`, and the list of (path, headers, body) that it gets."""
    got, statuses = [], list(first_statuses)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            got.append((self.path, self.headers, self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(statuses.pop(0) if statuses else 204)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}", got
        server.shutdown()
