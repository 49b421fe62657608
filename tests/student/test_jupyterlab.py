"""A student in real JupyterLab, driven through Chromium on loopback."""

import json
import os
import shutil
import subprocess
import sys
import time

import pytest
from pypdf import PdfReader

from helpers import solution_of

pytestmark = pytest.mark.system

QUIET_CHROMIUM = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
PATIENCE_SECONDS = 60
SETTINGS = {
    "notebook-extension/tracker": {"windowingMode": "none"},  # draw cells that are out of view
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
}


@pytest.fixture
def server(student, tmp_path):
    """The address and the token of a JupyterLab that serves the unzipped handout."""
    home = tmp_path / "jupyter"
    for name, settings in SETTINGS.items():
        path = home / "config/lab/user-settings/@jupyterlab" / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps(settings))
    places = {
        f"JUPYTER_{part.upper()}_DIR": str(home / part) for part in ("config", "data", "runtime")
    }
    command = [
        *(sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root"),
        *("--ip=127.0.0.1", "--port=0", "--LabApp.extension_manager=readonly"),
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    with subprocess.Popen(command, cwd=student.unzip().folder, env=os.environ | places) as process:
        try:
            deadline = time.monotonic() + PATIENCE_SECONDS
            while not list(home.glob("runtime/jpserver-*-open.html")):  # written after the JSON
                assert process.poll() is None and time.monotonic() < deadline
                time.sleep(0.2)
            info = json.loads(next(home.glob("runtime/jpserver-*.json")).read_text())
            yield info["url"], info["token"]
        finally:
            process.terminate()


@pytest.fixture
def page(tmp_path):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        chromium = shutil.which("chromium")  # or else Playwright's own
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET_CHROMIUM)
        page = browser.new_page(viewport={"width": 1280, "height": 900})
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        yield page
        page.screenshot(path=tmp_path / "end.png")


def test_answer_check_export_and_submit(student, server, page, tmp_path):
    def cell(text):
        editor = page.locator(".cm-content", has_text=text)
        return page.locator(".jp-CodeCell").filter(has=editor).first

    def run(text, until=None, typing=None):
        position = cell(text).evaluate(
            "cell => [...document.querySelectorAll('.jp-Cell')].indexOf(cell)"
        )
        found = page.locator(".jp-Cell").nth(position)
        found.scroll_into_view_if_needed()
        found.locator(".cm-content").click()
        if typing:
            page.keyboard.press("Control+A")
            page.keyboard.insert_text(typing)
        page.keyboard.press("Control+Enter")
        if until:
            found.locator(".jp-OutputArea-output", has_text=until).wait_for()

    url, token = server
    page.goto(f"{url}lab/tree/{student.path.name}?token={token}")
    page.get_by_text("| Idle").wait_for()
    named = student.source("setup").replace('student=""', 'student="Sample, Ána 01"')
    run("# Run this cell first", typing=named, until="Student: Sample, Ána 01")
    run("def conv_output_size")
    run('lab.check("output_size")', until="Not answered")
    answer = solution_of(student.assignment, "output_size_answer") + "  # typed in the browser"
    run("def conv_output_size", typing=answer)
    run('lab.check("output_size")', until="✓ output_size: the self-check passes.")
    page.screenshot(path=tmp_path / "passed.png")

    run("lab.submit()", until="Mend what is marked")
    assert "is not saved: it lacks code" in cell("lab.submit()").inner_text()

    page.get_by_role("menuitem", name="File", exact=True).click()
    page.get_by_text("Save and Export Notebook As").click()
    (export := page.locator(".lm-Menu-item", has_text="Cnnlab_pdf")).hover()
    page.screenshot(path=tmp_path / "menu.png")
    with page.expect_download() as download:
        export.click()
    text = " ".join(
        " ".join(p.extract_text() for p in PdfReader(download.value.path()).pages).split()
    )
    assert "Sample, Ána 01" in text and "output_size: the self-check passes" in text

    run("lab.submit()")  # exporting has saved the notebook
    cell("lab.submit()").get_by_text("is not saved").wait_for(state="detached")
    cell("lab.submit()").get_by_text("Mend what is marked").wait_for()
    assert "is not saved" not in cell("lab.submit()").inner_text()
    assert b"typed in the browser" in student.packed()[student.path.name]
