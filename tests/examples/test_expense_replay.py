"""The walk-through of docs/replay.md, on fewer reports."""

import json
import shutil
from pathlib import Path


def test_a_more_lenient_reviewer_would_pay_what_finance_rejected(start):
    def run(*words, code=0):
        process = start("-m", *words, "--db", "march.db")
        printed = process.communicate()[0]
        assert process.returncode == code, printed
        return printed

    shutil.copytree(Path(__file__).parents[2] / "examples" / "expense_approval", "expense_approval")
    assert "Filed 120 reports" in run("expense_approval", "fill", "120")
    assert "exists" in run("expense_approval", "fill", code=1)
    reviewers = Path("expense_approval/reviewers.py")
    reviewers.write_text(
        reviewers.read_text("utf-8").replace("amount > maximum", "amount > maximum * 2"), "utf-8"
    )

    printed = run(
        "rotonda", "replay", "expense_approval.replayed", "--run", "review", "--route-only", "--json", code=1
    )
    [found] = json.loads(printed[printed.index("{") :])["differences"]
    assert found["route"] == [["decide"], ["auto_approve"]]
    assert found["examples"][0]["thread_id"] == "M-0005"
    assert sum(found["answers"]["action"].values()) == found["count"]
    assert '"reject"' in found["answers"]["action"]
