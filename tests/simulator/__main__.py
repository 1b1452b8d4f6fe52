"""PYTHONPATH=tests python -m simulator --histories 100000 --seed 0"""

import argparse
import sys
import time
from collections import Counter

from simulator.search import FEATURES, explain, search


def main():
    parser = argparse.ArgumentParser(prog="python -m simulator", description=__doc__)
    parser.add_argument("--histories", type=int, default=1000)
    parser.add_argument(
        "--seed", type=int, default=0, help="of the first history; the others count on from it"
    )
    parser.add_argument(
        "--without",
        nargs="+",
        default=[],
        choices=sorted(FEATURES),
        metavar="FEATURE",
        help="leave out any of: %(choices)s",
    )
    parser.add_argument("--always", nargs="+", default=[], metavar="FEATURE", help="give every program these")
    parser.add_argument("--explain", type=int, default=1, metavar="N", help="shrink N failures of each kind")
    options = parser.parse_args()

    failed, counts, events, samples = 0, Counter(), Counter(), {}
    started = time.process_time()
    seeds = range(options.seed, options.seed + options.histories)
    for trial in search(seeds, frozenset(options.without), frozenset(options.always)):
        events.update(trial.verdict.events)
        failed += bool(trial.verdict.violations)
        for kind in dict.fromkeys(violation.kind for violation in trial.verdict.violations):
            counts[kind] += 1
            if len(samples.setdefault(kind, [])) < max(options.explain, 5):
                samples[kind].append(trial)
    cost = (time.process_time() - started) / max(options.histories, 1)

    print(f"{failed} of {options.histories} histories failed; {cost * 1000:.1f} ms of CPU each")
    print("they had", ", ".join(f"{count} {kind}" for kind, count in sorted(events.items())))
    for kind, count in counts.most_common():
        seeds = " ".join(str(trial.seed) for trial in samples[kind])
        print(f"{count:7} {count / options.histories:6.1%}  {kind} (seeds {seeds})", flush=True)
    chosen = {trial.seed: (trial, kind) for kind in samples for trial in samples[kind][: options.explain]}
    for trial, kind in chosen.values():
        print(f"\n{explain(trial, kind)}", flush=True)
    return bool(failed)


sys.exit(main())
