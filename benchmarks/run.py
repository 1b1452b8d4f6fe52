"""Runs the same programs on Rotonda and LangGraph, each in a fresh process, and prints the ratios."""

import argparse
import importlib
import json
import os
import platform
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from harness import WORKLOADS, Library

HERE = Path(__file__).parent
LIBRARIES = ("langgraph", "rotonda")
UNITS = {"µs": 1e6, "ms": 1e3, "s": 1, "MB": 1e-6, "kB": 1e-3, "commits": 1}


def measure_here(name: str, library: str, scale: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(WORKLOADS[name].measure(Library(library, Path(folder), scale))))


def measure_apart(name: str, library: str, scale: int) -> list[float]:
    untraced = {
        key: value for key, value in os.environ.items() if not key.startswith(("LANGSMITH_", "LANGCHAIN_"))
    }
    command = [sys.executable, __file__, name, "--only", library, "--scale", str(scale)]
    done = subprocess.run(command, env=untraced, stdout=subprocess.PIPE, text=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def figure(value: float, unit: str) -> str:
    scaled = value * UNITS[unit]
    return f"{scaled:,.0f} {unit}" if scaled >= 100 else f"{scaled:.3g} {unit}"


def main() -> None:
    for module in sorted((HERE / "workloads").glob("*.py")):
        importlib.import_module(f"workloads.{module.stem}")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="workload", help=f"any of: {', '.join(WORKLOADS)}")
    parser.add_argument("--scale", type=int, default=1, help="multiply the size of each job")
    parser.add_argument("--only", choices=LIBRARIES, help="measure in this process, and print JSON")
    parser.add_argument(
        "--rounds", type=int, default=1, help="take turns this often, and keep the best of each"
    )
    options = parser.parse_args()
    if unknown := set(options.names) - set(WORKLOADS):
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")
    if options.only:
        for name in options.names:
            measure_here(name, options.only, options.scale)
        return

    print(f"Python {platform.python_version()}, LangGraph {version('langgraph')}, {os.cpu_count()} cores\n")
    print("| work | LangGraph | Rotonda | ratio | target |\n|---|--:|--:|--:|--:|")
    for name in options.names or WORKLOADS:
        rounds = [
            [measure_apart(name, each, options.scale) for each in LIBRARIES] for _ in range(options.rounds)
        ]
        peers, ours = (
            [min(row) for row in zip(*figures, strict=True)] for figures in zip(*rounds, strict=True)
        )
        for row, peer, own in zip(WORKLOADS[name].rows, peers, ours, strict=True):
            ratio = f"{peer / own:.1f}x" if peer and own else ""
            target = (
                f"{row.target:g}x" + (" (missed)" if peer / own < row.target else "") if row.target else ""
            )
            cells = row.label, figure(peer, row.unit) if peer else "", figure(own, row.unit), ratio, target
            print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
