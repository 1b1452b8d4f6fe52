"""A pytest plugin: which tests `--quick` leaves out, and how tests are dealt to parallel workers."""

import os
import sys
from collections import Counter
from pathlib import Path

import pytest

LEFT_OUT = "they start a server, a browser or another Python, and CI=true runs them"
_is_quick = False


def leave_out_if_quick():
    if _is_quick and "PYTEST_CURRENT_TEST" in os.environ:  # pytest may start its workers
        pytest.skip(LEFT_OUT)


def fewer_if_quick(cases):
    """How many generated cases a search tries."""
    return cases // 4 if _is_quick else cases


def _notice_another_python(event, arguments):
    if event == "subprocess.Popen":
        program = Path(os.fsdecode(arguments[0]))
        if program.parent == Path(sys.executable).parent or program.name == "sh":
            leave_out_if_quick()


def pytest_addoption(parser):
    parser.addoption(
        "--quick",
        action="store_true",
        help="skip what starts a server, a browser or another Python, and generate fewer cases",
    )


def pytest_configure(config):
    global _is_quick
    config.addinivalue_line("markers", "xdist_group: known even where pytest-xdist is not installed")
    if _is_quick := config.getoption("quick"):
        sys.addaudithook(_notice_another_python)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers(config):
    """A worker that waits for a server leaves its core to another."""
    return None if config.getoption("quick") else min((os.cpu_count() or 1) + 1, 8)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """For `--dist loadgroup`. A file stays on one worker, and so does a package, whose tests share servers."""
    for item in items:
        group = (item.getparent(pytest.Package) or item).nodeid.partition("::")[0]
        item.add_marker(pytest.mark.xdist_group(group))
    items.sort(key=lambda item: item.getparent(pytest.Package) is None)  # packages take longest


def pytest_terminal_summary(terminalreporter):
    folders = {}
    for report in terminalreporter.stats.get("skipped", ()):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        folders.setdefault(reason, Counter())[Path(report.fspath).parts[:2][-1]] += 1
    for reason, counts in folders.items():
        where = ", ".join(f"{folder} {count}" for folder, count in sorted(counts.items()))
        terminalreporter.write_line(f"Left out {counts.total()}: {reason} ({where})", yellow=True)
