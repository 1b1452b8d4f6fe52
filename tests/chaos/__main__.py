"""The long run: PYTHONPATH=tests python -m chaos --seed 1 --rounds 14 --crashes 11 --accepted 10000"""

import argparse
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

from chaos.storm import storm

parser = argparse.ArgumentParser(prog="python -m chaos")
parser.add_argument(
    "--seed", type=int, default=1, help="decides the faults and the threads, but not their timing"
)
parser.add_argument(
    "--rounds", type=int, default=14, help="each has a failover, 3 kills, a SIGTERM, a silence"
)
parser.add_argument("--crashes", type=int, default=11, help="of PostgreSQL, in each round")
parser.add_argument("--accepted", type=int, default=10_000, help="runs and answers, at least")
arguments = parser.parse_args()

folder, began = Path(tempfile.mkdtemp(prefix="rotonda-chaos-")), time.monotonic()
print(f"The ledger and the logs are in {folder}, and stay there if anything goes wrong.", flush=True)
report = storm(folder, **vars(arguments))
for name, count in report.accepted.items():
    print(f"{count:7,} runs and answers accepted by the {name}")
for name, (seconds, key) in report.longest_waits.items():
    print(f"{seconds:7,.0f} s was the longest wait for a result from the {name}, for {key}")
for name, count in sorted(report.faults.items()):
    print(f"{count:7,} {name}")
print(f"{report.repeated:7,} nodes in flight began again")
print(f"{time.monotonic() - began:7,.0f} s, and {sum(os.times()[:4]):,.0f} s of CPU")
print(f"{len(report.violations):7,} violations", *report.violations, sep="\n")
if report.violations:
    sys.exit(1)
shutil.rmtree(folder)
