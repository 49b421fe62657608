"""What the sandbox stops, tried on files and a loopback listener that the test sets up."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import cnnlab
from cnnlab.grading.run import Options, grade_class
from cnnlab.kit.errors import UserError
from cnnlab.sandbox.policy import missing_confinement
from helpers import submit

SCRIPT = Path(__file__).with_name("try_the_walls.py")
IS_ROOT = hasattr(os, "geteuid") and os.geteuid() == 0
ALLOWED = {"write in scratch", "read readable", "import a library", "start a thread"}

pytestmark = pytest.mark.skipif(bool(missing_confinement()), reason="this system has no sandbox")


def as_ordinary_user():
    """A command prefix. The user may read any file, so that it can start this Python at all."""
    user = ["--reuid=54321", "--regid=54321", "--clear-groups"]
    reading = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    return [shutil.which("setpriv"), *user, *reading]


def attempts(prefix):
    finished = subprocess.run(
        [*prefix, sys.executable, SCRIPT, str(Path(cnnlab.__file__).parent / "judge" / "job.py")],
        capture_output=True,
        text=True,
        cwd="/",
    )
    assert finished.returncode == 0, finished.stderr
    return json.loads(finished.stdout)


@pytest.mark.parametrize("user", ["this user", "an ordinary user"])
def test_only_the_harmless_attempts_succeed(user):
    if user == "an ordinary user" and not (IS_ROOT and shutil.which("setpriv")):
        pytest.skip("the other case has run as an ordinary user")
    found = attempts(as_ordinary_user() if user == "an ordinary user" else [])
    assert set(found["tried"]) == set(found["unconfined"])  # each can succeed, so each is a test
    assert set(found["confined"]) == ALLOWED


def test_grade_refuses_where_there_is_no_sandbox(course, monkeypatch):
    submit(course, "sample", "conv_arithmetic")
    monkeypatch.setattr("landlockpy.abi_version", lambda: 0)
    with pytest.raises(UserError, match=r"Linux, in WSL 2 or in a container\. --no-sandbox"):
        grade_class(course, "conv_arithmetic", Options(), lambda *_: None)
    assert not (course.root / "autograded" / "sample").exists()
