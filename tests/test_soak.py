"""The soak at its shortest: each fault strikes once."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import require
from tests.postgres import find_binaries
from tests.soak.patches import GUARDS, SHORT_WAITS, copy_code

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


def soak(*options):
    """Its exit code and its report."""
    require(shutil.which("prlimit"), "prlimit")
    command = [sys.executable, "-m", "tests.soak", "--seconds", "6", "--settle", "90", "--short-waits", "--json"]
    with subprocess.Popen([*command, *options], cwd=Path(__file__).parent.parent, stdout=subprocess.PIPE) as process:
        try:
            report = json.loads(process.communicate()[0])
        finally:
            # Unlike SIGKILL, this lets it end its processes and unmount its disk.
            process.terminate()
    return process.returncode, report


def failures(report):
    return {check: findings for check, findings in report["audit"].items() if findings}


def test_the_promise_holds_through_every_fault(engine):
    if engine == "postgresql":
        require(find_binaries(), "PostgreSQL's server (initdb)")
    exit_code, report = soak("--engine", engine)
    assert (failures(report), exit_code) == ({}, 0)
    assert report["tasks done"] and report["webhooks"]["accepted"] and report["messages"]["sent"]


def test_the_audit_fails_without_the_run_id_check():
    exit_code, report = soak("--engine", "sqlite", "--without", "run-id", "--only", "CLI writer")
    assert (list(failures(report)), exit_code) == (["finished_once"], 1)
    assert "but it is lapsed" in failures(report)["finished_once"][0]
    shutil.rmtree(report["evidence"])


def test_every_edit_still_fits_the_code(tmp_path):
    copy = copy_code(tmp_path, [*SHORT_WAITS, *(edit for edits in GUARDS.values() for edit in edits)])
    for name, _, new in SHORT_WAITS:
        assert new in (copy / "taskctl" / name).read_text()
    assert not subprocess.run([sys.executable, "-m", "compileall", "-q", copy]).returncode
