"""An editor on loopback and a browser, for the tests."""

import shutil
import threading
from contextlib import contextmanager

from sojourn.editor.server import Editor

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


@contextmanager
def serving(folder, file="", port=0):
    editor = Editor(folder, file, port)
    thread = threading.Thread(target=editor.serve)
    thread.start()
    try:
        yield editor
    finally:
        editor.server.should_exit = True
        thread.join()


@contextmanager
def browsing():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)
