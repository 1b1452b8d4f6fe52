"""Review expense reports with a small model on this computer's CPU. It needs no key.

pip install "transformers[serving]" requests langchain-openai
python local_model.py [FILE]

It serves the model on a loopback port, submits the file to a temporary database, and shows what waits.
The default model proves the wiring, and is too small to review: on the sample file it echoed each report, so
all were tagged `unusable_review` and went to a person. EXPENSE_MODEL names another model on Hugging Face.
"""

import os
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

MODEL = os.environ.get("EXPENSE_MODEL") or "HuggingFaceTB/SmolLM2-360M-Instruct"
SAMPLE = Path(__file__).parent / "expense_approval" / "samples" / "reports.csv"
HOST = "127.0.0.1"


@contextmanager
def serving(model: str, log: Path) -> Iterator[str]:
    """Yields the address, once the model has been downloaded and loaded."""
    program = Path(sysconfig.get_path("scripts"), "transformers")
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    options = ["--host", HOST, "--port", str(port), "--device", "cpu", "--dtype", "float32"]
    with log.open("w") as output:
        try:
            server = subprocess.Popen([program, "serve", model, *options], stdout=output, stderr=output)
        except FileNotFoundError:
            sys.exit(__doc__)
    try:
        while not _listens(port):
            if server.poll() is not None:
                sys.exit(f"The model's server ended:\n{log.read_text()[-2000:]}")
            time.sleep(0.5)
        yield f"http://{HOST}:{port}/v1"
    finally:
        server.terminate()
        server.wait()


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def main(file: str | Path = SAMPLE) -> int:
    print(f"Starting {MODEL}. The first run downloads it.", flush=True)
    with tempfile.TemporaryDirectory() as folder, serving(MODEL, Path(folder, "server.log")) as address:
        settings = {
            "EXPENSE_MODEL": MODEL,
            "EXPENSE_MODEL_URL": address,
            "EXPENSE_DB": f"{folder}/expenses.db",
        }
        expenses, env = [sys.executable, "-m", "rotonda", "expenses"], os.environ | settings
        return max(
            subprocess.call([*expenses, *words], env=env) for words in (["submit", str(file)], ["waiting"])
        )


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:2]))
