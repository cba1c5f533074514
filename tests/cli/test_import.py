"""The sample projects' answers, through `create --from`."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.cli import REPOSITORY

PROJECTS = REPOSITORY / "tests" / "data" / "projects"
EXPECTED = json.loads((PROJECTS / "expected.json").read_text())
WARNINGS = {"open-ended": "tensorflow-1-assumed", "release-candidate": "prerelease-replaced"}


@pytest.mark.parametrize("name", EXPECTED)
def test_sample_project(name, tmp_path):
    options = ["--from", PROJECTS / name, "--platform", "linux-64", "--dry-run", "--json"]
    result = subprocess.run(
        [sys.executable, "-m", "provisioner", "create", *options],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(REPOSITORY)},
        capture_output=True,
        text=True,
    )
    assert result.stdout, result.stderr
    answer, expected = json.loads(result.stdout), EXPECTED[name]
    if "refused" in expected:
        assert result.returncode == 1
        assert "0.12" in answer["error"]["message"]
        assert "1.0" in answer["error"]["message"] + answer["error"]["fix"]
        return
    assert result.returncode == 0, answer
    assert answer["tensorflow"].startswith(expected["tensorflow"] + ".")
    if "python" in expected:
        assert answer["python"] == expected["python"]
    if "warns" in expected:
        assert WARNINGS[name] in [warning["code"] for warning in answer["warnings"]]
