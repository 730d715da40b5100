"""Take docs/editor.png. Needs playwright, and chromium on the PATH."""

import shutil
import tempfile
import threading
from pathlib import Path

from playwright.sync_api import sync_playwright

import sojourn
from sojourn.editor.server import Editor

LAYOUT = "\nlayout:\n  positions: {A: [0, 0], B: [400, 0], SYS: [200, 190]}\n"

with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
    Path(folder, "spare.yaml").write_text(sojourn.example_text("spare") + LAYOUT)
    editor = Editor(Path(folder), "spare.yaml", port=0)
    threading.Thread(target=editor.serve, daemon=True).start()
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1280, "height": 760}, device_scale_factor=1.5)
    page.goto(editor.address())
    page.get_by_label("Node B", exact=True).click()
    page.get_by_text("Up to date").wait_for()
    page.screenshot(path=Path(__file__).with_name("editor.png"))
