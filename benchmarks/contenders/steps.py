"""The floor of an eager task: the same graph on Rotonda, in steps."""

from dataclasses import replace

from harness import Library, Setup
from workloads import branches


def pipeline_task(lib: Library) -> Setup:
    return branches.pipeline_task(replace(lib, name="rotonda"), "steps")


def branch_task(lib: Library) -> Setup:
    return branches.branch_task(replace(lib, name="rotonda"), "steps")
