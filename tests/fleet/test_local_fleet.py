import re
import signal
import socket
import subprocess
import sys

import httpx
from support.fleets import ENVIRONMENT, PROJECT
from support.servers import find_program, free_port


def test_one_command_starts_a_fleet_and_stops_all_of_it(tmp_path):
    find_program("temporal")
    port = free_port()
    command = [sys.executable, "-m", "rotonda", "fleet", "--port", str(port), "--workers", "1"]
    env = {**ENVIRONMENT, "FLEET_FOLDER": str(tmp_path)}
    with subprocess.Popen(command, cwd=PROJECT, env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            ports = re.findall(r"127\.0\.0\.1:(\d+)", "".join(process.stdout.readline() for _ in range(3)))
            run = {
                "assistant_id": "steps",
                "input": {},
                "config": {"configurable": {"api_key": "reaches a worker"}},
            }
            done = httpx.post(f"http://127.0.0.1:{port}/runs/wait", json=run, timeout=60)
        finally:
            process.send_signal(signal.SIGTERM)
    assert done.json() == {"log": ["check", "gated", "pay"]}
    assert (process.returncode, len(ports)) == (0, 4)
    for each in ports:
        with socket.socket() as probe:
            assert probe.connect_ex(("127.0.0.1", int(each))) != 0
