"""Grading on a real Dask scheduler and workers, all on loopback."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import time

import pytest

from cnnlab.course.template import init_course
from grading.classes import ID, gradebook_scores, mixed_class, results
from helpers import notebook_of, run, submit

pytestmark = pytest.mark.system


@contextlib.contextmanager
def cluster(folder):
    """Workers in folders of their own, with an empty data cache, over TLS."""
    key, certificate = folder / "key.pem", folder / "cert.pem"
    request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=cnnlab"]
    subprocess.run(
        ["openssl", *request, "-keyout", key, "-out", certificate], check=True, capture_output=True
    )
    tls = {"DASK_DISTRIBUTED__COMM__TLS__CA_FILE": str(certificate)}
    for role in ("SCHEDULER", "WORKER", "CLIENT"):
        tls[f"DASK_DISTRIBUTED__COMM__TLS__{role}__CERT"] = str(certificate)
        tls[f"DASK_DISTRIBUTED__COMM__TLS__{role}__KEY"] = str(key)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address = f"tls://127.0.0.1:{port}"
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker = ["worker", address, "--nthreads", "1", "--no-nanny", "--local-directory", "."]
    with contextlib.ExitStack() as stack:
        processes = []
        for number, command in enumerate(
            [["scheduler", "--protocol", "tls", "--port", str(port)], worker, worker]
        ):
            (home := folder / str(number)).mkdir()
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", *command, *local],
                cwd=home,
                env=os.environ | tls | {"CNNLAB_DATA": str(home / "no data")},
                stderr=subprocess.DEVNULL,
            )
            stack.callback(process.wait)
            stack.callback(process.kill)
            processes.append(process)
        yield address, port, tls, processes[1:]


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_losing_a_worker_loses_no_grade(tmp_path):
    local, remote = (mixed_class(init_course(tmp_path / name), 40) for name in ("local", "remote"))
    with cluster(tmp_path) as (address, port, tls, workers):
        reach = f"def same_padding(k):\n    import socket\n    socket.create_connection(('127.0.0.1', {port}))"
        for course in (local, remote):
            submit(course, "reaching", ID, notebook_of(ID, {"same_padding_answer": reach}))
        command = [sys.executable, "-m", "cnnlab", "grade", ID, "--scheduler", address]
        grading = subprocess.Popen(
            command, cwd=remote.root, env=os.environ | tls, stdout=subprocess.DEVNULL
        )
        while grading.poll() is None and not results(remote):
            time.sleep(0.02)
        workers[0].kill()
        assert len(results(remote)) < 41
        assert grading.wait(300) == 0
        assert not list(tmp_path.glob("2/**/grader_tests"))  # nothing secret stays on the worker
    run(local, "grade", ID)
    assert gradebook_scores(remote) == gradebook_scores(local) and results(remote) == results(local)
    assert "PermissionError" in results(remote)["reaching"]["questions"][1]["message"]
