import os
import re

import pytest


@pytest.fixture
def snapshot(request):
    """Compares a message with its section of `messages.txt`. UPDATE_SNAPSHOTS=1 writes the section instead."""
    file = request.path.with_name("messages.txt")

    def compare(message):
        text = re.sub(r"\S+\.py:\d+", "FILE:LINE", str(message))
        _, *parts = re.split(r"^## (.*)\n", file.read_text("utf-8"), flags=re.MULTILINE)
        sections = dict(zip(parts[::2], map(str.strip, parts[1::2]), strict=True))
        if os.environ.get("UPDATE_SNAPSHOTS"):
            sections[request.node.name] = text
            file.write_text("\n".join(f"## {name}\n{sections[name]}\n" for name in sorted(sections)), "utf-8")
        assert text == sections.get(request.node.name)

    return compare
