"""Makes docs/images/studio.png from `rotonda demo --studio`. Needs Playwright, Chromium and the font Inter."""

import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from support.browsers import Command, chromium  # noqa: E402

with tempfile.TemporaryDirectory() as folder:
    demo = Command(Path(folder), "demo", "--studio")
    demo.env["TMPDIR"] = folder
    with demo, chromium() as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 780}, device_scale_factor=1.5)
        page.goto(f"{demo.url}/studio/threads/R-103")
        page.locator(".step", has_text="correct").last.click()
        page.get_by_role("button", name="report", exact=True).click()
        page.get_by_text("Set by correct").wait_for()
        page.locator(".side.added").first.wait_for()
        page.screenshot(path=ROOT / "docs" / "images" / "studio.png", animations="disabled")
