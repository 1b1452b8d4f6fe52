"""The documentation is true: its code runs, its links hold, its site builds, and the two READMEs agree."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.tutorial import follow_tutorial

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
    """A page's blocks run in order, as one program, in an empty folder."""
    for package in re.findall(
        r"^(?:import|from) (langgraph|langchain|deepagents)\b", program_of(page), re.MULTILINE
    ):
        if sys.version_info < (3, 11) and "compat.install" not in program_of(page):
            pytest.skip(f"{package} needs Python 3.11")
    script = tmp_path / "page.py"
    script.write_text(program_of(page), encoding="utf-8")
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def without_times(output):
    return re.sub(r"<?[\d.]+ m?s\b(?: ago)?|just now|\d{4}-\d\d-\d\d [\d:]+", "TIME", output).split()


def test_the_tutorials_commands_print_what_it_shows(tmp_path):
    session = follow_tutorial(tmp_path)
    assert session
    for command, shown, printed in session:
        assert without_times(printed) == without_times(shown), f"$ {command}\n{printed}"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_the_links_lead_somewhere(page):
    """As they are followed in the repository. The site's build checks them as they are on the site."""
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_the_examples_and_tests_that_a_page_names_exist(page):
    paths = re.findall(r"`((?:examples|tests)/[\w/.]+)`", page.read_text("utf-8"))
    assert [path for path in paths if not (ROOT / path).exists()] == []


@pytest.mark.parametrize(("contents", "entry"), [("README.md", "(docs/{})"), ("zensical.toml", '"{}"')])
def test_every_page_is_listed(contents, entry):
    listed = (ROOT / contents).read_text("utf-8")
    pages = [page.name for page in PAGES if page.parent != ROOT and page.name != "index.md"]
    assert [page for page in pages if entry.format(page) not in listed] == []


def test_the_reference_has_every_public_name():
    sections = (ROOT / "docs" / "reference.md").read_text("utf-8").split("\n## rotonda.")
    by_module = dict(section.split("\n", 1) for section in sections[1:])
    for line in (ROOT / "tests" / "public_names.txt").read_text().splitlines():
        module, _, names = line.partition(":")
        assert [name for name in names.split() if f"`{name}`" not in by_module[module]] == [], module


def outline(readme, point):
    """All that a translation must keep. `point` is the language's decimal mark."""
    text = (ROOT / readme).read_text("utf-8")
    prose = re.sub(r"```.*?```", "", text, flags=re.DOTALL)
    numbers = re.findall(r"\d+(?:[.,]\d+)*", prose)
    return {
        "code": [re.sub(r" +# .*", "", block) for block in re.findall(r"```.*?```", text, re.DOTALL)],
        "inline code": re.findall(r"`[^`]+`", prose),
        "links": [link for link in re.findall(r"\]\((.+?)\)", prose) if not link.startswith("README")],
        "figures": [number.replace(point, ".") for number in numbers],
        "headings, items and rows": re.findall(r"^(#+|-|\|) ", prose, re.MULTILINE),
    }


def test_the_readmes_link_to_each_other_and_have_the_same_code_links_and_figures():
    assert "(README.es.md)" in (ROOT / "README.md").read_text("utf-8")
    assert "(README.md)" in (ROOT / "README.es.md").read_text("utf-8")
    assert outline("README.es.md", point=",") == outline("README.md", point=".")


@pytest.mark.skipif(sys.version_info < (3, 11), reason="Zensical needs Python 3.11")
class TestTheSite:
    @pytest.fixture
    def build(self, tmp_path):
        shutil.copytree(ROOT / "docs", tmp_path / "docs")
        shutil.copy(ROOT / "zensical.toml", tmp_path)
        command = [sys.executable, "-m", "zensical", "build", "--strict"]

        def build():
            done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
            return done.returncode, re.sub(r"\x1b\[[\d;]*m", "", done.stdout + done.stderr)

        return build

    def test_it_builds_and_needs_no_file_from_elsewhere(self, build, tmp_path):
        (status, output), site = build(), tmp_path / "site"
        assert status == 0, output
        for page in PAGES:
            if page.parent == ROOT:
                continue
            html = (site / page.with_suffix(".html").name).read_text("utf-8")
            loaded = re.findall(r'<(?:script|link|img)\b[^>]* (?:src|href)="([^"]+)"', html)
            linked = re.findall(r'<a\b[^>]* href="(?!https?:)([^"#]+)', html)
            assert [address for address in loaded + linked if not (site / address).exists()] == [], page.name
            assert "```" not in html, f"{page.name} has a block that is not shown as code"
            assert "```mermaid" not in page.read_text("utf-8"), "Mermaid's script is on another host"

    @pytest.mark.parametrize("link", ["no-such-page.md", "graphs.md#no-such-heading"])
    def test_a_broken_link_fails_the_build(self, build, tmp_path, link):
        with (tmp_path / "docs" / "index.md").open("a") as home:
            home.write(f"\n[broken]({link})\n")
        status, output = build()
        assert status != 0 and link in output
