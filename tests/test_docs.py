"""Each page's ```python blocks run in order, as one program, in an empty folder."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
WARNINGS_FAIL = (
    "import warnings, rotonda.errors; warnings.simplefilter('error', rotonda.errors.RotondaWarning)"
)


def program_of(page):
    """The blocks on the lines that they have in the page, so that a traceback points into it."""
    text, lines = page.read_text(encoding="utf-8"), [WARNINGS_FAIL]
    for block in BLOCK.finditer(text):
        lines += [""] * (text.count("\n", 0, block.start(1)) - len(lines))
        lines += block[1].splitlines()
    return "\n".join(lines)


def name(page):
    return page.relative_to(ROOT).as_posix()


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=name)
def test_the_examples_run(page, tmp_path):
    for package in re.findall(
        r"^(?:import|from) (langgraph|langchain|deepagents)\b", program_of(page), re.MULTILINE
    ):
        if sys.version_info < (3, 11) and "compat.install" not in program_of(page):
            pytest.skip(f"{package} needs Python 3.11")
    script = tmp_path / "page.py"
    script.write_text(program_of(page), encoding="utf-8")
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [name(page) for page in PAGES if page.parent != ROOT and f"({name(page)})" not in readme] == []


def test_the_reference_has_every_public_name():
    reference = (ROOT / "docs" / "reference.md").read_text("utf-8")
    lines = (ROOT / "tests" / "public_names.txt").read_text().splitlines()
    promised = [name for line in lines for name in line.split()[1:]]
    assert [name for name in promised if not re.search(rf"^- `{name}\b", reference, re.MULTILINE)] == []
