"""Writes the table of names that are not offered into differences.md: python docs/make_differences.py"""

import re
from pathlib import Path

from rotonda.compat._missing import ALL, NOT_OFFERED

PAGE = Path(__file__).with_name("differences.md")
START = "<!-- Written by docs/make_differences.py. -->"


def shown(module: str, names: tuple[str, ...]) -> str:
    return f"all of `{module}`" if names == ALL else ", ".join(f"`{module}.{name}`" for name in names)


def rewritten(page: str) -> str:
    rows = [
        f"| {', '.join(shown(*entry) for entry in listed.items())} | {reason} |"
        for reason, listed in NOT_OFFERED.items()
    ]
    table = "\n".join([START, "", "| in `langgraph` | why not |", "|---|---|", *rows, ""])
    before, after = page.split(START)
    return before + table + re.sub(r"\A\n+(\|.*\n)*", "", after)


if __name__ == "__main__":
    PAGE.write_text(rewritten(PAGE.read_text("utf-8")), encoding="utf-8")
