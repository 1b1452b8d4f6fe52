"""Makes images/tutorial.png by following the tutorial. Needs Playwright, Chromium and the font Inter."""

import sys
import tempfile
from pathlib import Path

DOCS = Path(__file__).resolve().parent
sys.path.insert(0, str(DOCS.parent / "tests"))

from support.browsers import Command, chromium  # noqa: E402
from support.tutorial import follow_tutorial  # noqa: E402

with tempfile.TemporaryDirectory() as folder:
    follow_tutorial(Path(folder))
    with Command(Path(folder), "studio", "rotonda.db", "--no-browser") as studio, chromium() as browser:
        page = browser.new_page(viewport={"width": 1180, "height": 600}, device_scale_factor=1.5)
        page.goto(f"{studio.url}/studio/threads/R-1")
        page.locator(".step", has_text="halve").last.click()
        page.get_by_role("button", name="amount", exact=True).click()
        page.get_by_text("Set by halve").wait_for()
        page.screenshot(path=DOCS / "images" / "tutorial.png", animations="disabled")
