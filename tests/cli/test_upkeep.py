"""`rotonda new`, `prune`, `erase`, `export` and `import`."""

import subprocess
import sys
from pathlib import Path


def test_a_new_project_passes_its_tests_and_its_check(rotonda, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")  # they take seconds to load
    rotonda("new My-Flow")
    for words in (
        ["pytest", "-q", "-W", "error::UserWarning"],
        ["rotonda", "check", "my_flow:graph", "--strict"],
    ):
        done = subprocess.run([sys.executable, "-m", *words], cwd="My-Flow", capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


def test_new_overwrites_nothing_and_refuses_a_name_that_cannot_be_imported(rotonda):
    Path("mine").mkdir()
    Path("mine/README.md").write_text("mine")
    assert "nothing is overwritten" in rotonda("new mine", 2)
    assert [path.name for path in Path("mine").iterdir()] == ["README.md"]
    for name in ("json", "2fast", "class"):
        assert "cannot be a package's name" in rotonda(f"new {name}", 2)


def test_prune_needs_consent_and_a_dry_run_changes_nothing(rotonda, paused):
    before = rotonda("export t")
    assert "--yes" in rotonda("prune --keep 1", 2)
    assert "Would remove 3 checkpoints" in rotonda("prune --keep 1 --dry-run")
    assert rotonda("export t") == before
    assert "Removed 3 checkpoints" in rotonda("prune --keep 1 --yes")
    assert "score: 2" in rotonda("resume flows:essay t ok")


def test_deleting_by_age_spares_a_thread_that_waits(rotonda, paused):
    rotonda("run flows:essay --thread u --answer ok")
    assert rotonda("prune --delete --older-than 1h -y --json")["deleted"] == []
    report = rotonda("prune --delete --older-than 0s -y --json", 1)
    assert (report["deleted"], [*report["skipped"]]) == (["u"], ["t"])


def test_erase_takes_all_the_threads_or_none_and_leaves_no_byte(rotonda, paused):
    rotonda("erase t typo -y", 2)
    assert b"owls" in b"".join(path.read_bytes() for path in Path().glob("rotonda.db*"))
    rotonda("erase t -y")
    assert b"owls" not in b"".join(path.read_bytes() for path in Path().glob("rotonda.db*"))


def test_an_exported_thread_goes_on_elsewhere(rotonda, paused):
    rotonda("export t -o t.jsonl")
    assert Path("t.jsonl").stat().st_mode & 0o777 == 0o600
    assert "cannot be written" in rotonda("export t -o t.jsonl", 2)
    rotonda("import t.jsonl --db other.db")
    assert "'t'" in rotonda("import t.jsonl --db other.db", 2)
    rotonda("import - --db other.db --as u", input=rotonda("export t"))
    assert 'topic: "owls"' in rotonda("resume flows:essay u ok --db other.db")


def test_a_cut_export_makes_no_database(rotonda, paused):
    Path("t.jsonl").write_text(rotonda("export t")[:-200])
    assert "cut short" in rotonda("import t.jsonl --db other.db", 2)
    assert not Path("other.db").exists()
