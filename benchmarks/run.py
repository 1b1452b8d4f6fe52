"""Measures Rotonda beside its peers and the floors, or at ten times the size, and prints Markdown tables."""

import argparse
import importlib
import json
import os
import sys
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import report
from harness import TITLES, WORKLOADS, Workload, cpu_time
from turns import Entry, FailedError, take_turns

ON_REQUEST = ("fleet", "studio")  # they need Temporal or a browser
TOPICS = (
    "engine",
    "branches",
    "savers",
    "values",
    "chats",
    "agents",
    "replays",
    "threads",
    "stores",
    "server",
    *ON_REQUEST,
)


def compare(workload: Workload, options: argparse.Namespace) -> dict[str, Any]:
    size = workload.size.count * options.scale if workload.size else 1
    names = ["rotonda", *(name for name in workload.beside if name in (options.beside or workload.beside))]
    entries = [Entry(workload.name, name, options.scale, size, options.clock) for name in names]
    rounds, seconds = (1, 0) if workload.times_itself else (3, options.seconds)
    records = take_turns(entries, options.rounds or rounds, seconds)
    return {"size": size, "records": dict(zip(names, map(asdict, records), strict=True))}


def grow(workload: Workload, options: argparse.Namespace) -> dict[str, Any]:
    size = (workload.size.grow_from or workload.size.count) * options.scale
    entries = [
        Entry(workload.name, "rotonda", size=each, clock=options.clock, with_memory=True)
        for each in (size, size * report.GROWTH)
    ]
    records = take_turns(entries, options.rounds or 2, options.seconds / 3)
    return {"size": size, "records": [*map(asdict, records)]}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="workload", help=f"a topic such as engine, or: {', '.join(WORKLOADS)}")
    add("--growth", action="store_true", help="run Rotonda alone, at one and ten times the size")
    add("--beside", action="append", choices=list(TITLES), help="only this other contender")
    add("--seconds", type=float, default=12, help="take turns for this long in each workload (%(default)s)")
    add("--rounds", type=int, help="and for at least this many rounds")
    add("--scale", type=int, default=1, help="multiply the size of each job")
    add(
        "--cpu",
        dest="clock",
        action="store_const",
        const=cpu_time,
        default=time.perf_counter,
        help="count CPU time, which leaves out waits and database servers, for a busy machine",
    )
    add("--results", type=Path, help="a JSON file that gathers the latest result of each workload")
    add("--report", action="store_true", help="measure nothing, and report all that is in --results")
    add("--chart", type=Path, help="draw the comparison to this SVG or PNG file")
    options = parser.parse_args()
    if unknown := set(options.names) - {*WORKLOADS, *(each.topic for each in WORKLOADS.values())}:
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")
    if options.report and not (options.results and options.results.exists()):
        parser.error("--report needs the --results file of an earlier run")
    if options.growth and (fixed := [n for n in options.names if n in WORKLOADS and not WORKLOADS[n].size]):
        parser.error(f"no size to grow: {', '.join(fixed)}")
    return options


def chosen(options: argparse.Namespace) -> list[Workload]:
    return [
        each
        for each in WORKLOADS.values()
        if ({each.name, each.topic} & {*options.names} if options.names else each.topic not in ON_REQUEST)
        and (each.size or not options.growth)
    ]


def load(file: Path | None) -> report.Results:
    return json.loads(file.read_text()) if file and file.exists() else {"comparison": {}, "growth": {}}


def main() -> None:
    for topic in TOPICS:
        importlib.import_module(f"workloads.{topic}")
    for name in [name for name in os.environ if name.startswith(("LANGSMITH_", "LANGCHAIN_", "DBOS_"))]:
        del os.environ[name]  # nothing is traced or sent anywhere
    options, failures = parse_options(), []
    kind, measure = ("growth", grow) if options.growth else ("comparison", compare)
    results = load(options.results if options.report else None)
    for workload in [] if options.report else chosen(options):
        began = time.monotonic()
        try:
            result = {**measure(workload, options), "machine": report.machine(options.clock)}
        except FailedError as error:
            failures.append(str(error))
            continue
        print(f"{workload.name} took {time.monotonic() - began:.0f} s", file=sys.stderr)
        results[kind][workload.name] = result
        if options.results:
            gathered = load(options.results)
            gathered[kind][workload.name] = result
            options.results.write_text(json.dumps(gathered))
    print(report.markdown(results))
    if options.chart:
        from chart import draw

        draw(results, options.chart)
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
