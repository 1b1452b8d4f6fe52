"""`rotonda new`."""

import json
import keyword
import re
import shlex
import sys
from importlib.metadata import distribution
from importlib.resources import files
from pathlib import Path

import click

from rotonda.cli._output import Refusal, say

_FILES = {
    "README.md": "readme",
    "pyproject.toml": "pyproject",
    "langgraph.json": "server",
    ".gitignore": "gitignore",
    "PACKAGE/__init__.py": "init",
    "PACKAGE/graph.py": "graph",
    "tests/test_graph.py": "test",
}


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
def new(folder: Path) -> None:
    """Start a small project, with a test."""
    package = re.sub(r"[^a-z0-9]+", "_", folder.resolve().name.lower()).strip("_")
    is_taken = package in (*sys.stdlib_module_names, "rotonda", "langgraph", "tests", "pytest")
    if not package.isidentifier() or keyword.iskeyword(package) or is_taken:
        raise Refusal(
            f"{folder.resolve().name!r} cannot be a package's name. Try another, such as my-workflow."
        )
    paths = {folder / name.replace("PACKAGE", package): template for name, template in _FILES.items()}
    if present := [path for path in paths if path.exists()]:
        raise Refusal(f"{present[0]} exists, and nothing is overwritten. Name a new folder.")
    try:
        for path, template in paths.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            text = (files("rotonda.cli") / "_template" / f"{template}.txt").read_text("utf-8")
            path.write_text(text.replace("PACKAGE", package).replace("REQUIREMENT", _requirement()), "utf-8")
    except OSError as error:
        raise Refusal(f"{error.filename} cannot be written: {error.strerror}.") from None
    say(f"Made {folder}. The graph is in {package}/graph.py. Next:")
    say(f"  cd {shlex.quote(str(folder))}")
    say("  pip install pytest && pytest")
    say(f"""  rotonda run {package}:graph '{{"topic": "roundabouts"}}'""")


def _requirement() -> str:
    """Rotonda from where it was installed. By its bare name, an installer could find someone else's package."""
    origin = json.loads(distribution("rotonda").read_text("direct_url.json") or "{}")
    if "vcs_info" in origin:
        return json.dumps(f"rotonda @ git+{origin['url']}@{origin['vcs_info']['commit_id']}")
    return json.dumps(f"rotonda @ {origin['url']}" if origin else "rotonda")
