"""tools/projects: getting a repository at its commit, and judging what `fix` said."""

import subprocess

import pytest

from tests.support.cli import run
from tests.support.repositories import commit
from tools.projects import fixing, strangers
from tools.projects.repositories import CloneError, Repository, checked_out


@pytest.fixture
def repository(tmp_path, monkeypatch):
    """One whose recorded commit isn't its last. git takes a local folder for GitHub."""
    origin = tmp_path / "hub/someone/model"
    commit(origin, {"main.py": "recorded"}, "2020-01-01")
    recorded = run(["git", "rev-parse", "--short", "HEAD"], cwd=origin).stdout.strip()
    commit(origin, {"main.py": "later"}, "2021-01-01")

    monkeypatch.setenv("GIT_CONFIG_COUNT", "1")
    monkeypatch.setenv("GIT_CONFIG_KEY_0", f"url.{tmp_path}/hub/.insteadOf")
    monkeypatch.setenv("GIT_CONFIG_VALUE_0", "https://github.com/")
    return Repository("someone/model", commit=recorded)


def test_a_repository_is_cloned_once_at_its_recorded_commit(repository, tmp_path):
    clone = checked_out(repository, tmp_path / "clones")
    assert clone.name == "someone+model" and (clone / "main.py").read_text() == "recorded"

    (tmp_path / "hub").rename(tmp_path / "gone")
    assert checked_out(repository, tmp_path / "clones") == clone


def test_a_failed_clone_leaves_nothing(repository, tmp_path):
    with pytest.raises(CloneError, match="git clone"):
        checked_out(repository._replace(name="someone/absent"), tmp_path / "clones")
    assert list((tmp_path / "clones").iterdir()) == []


def test_a_clone_that_is_not_the_recorded_code_is_refused(repository, tmp_path):
    with pytest.raises(CloneError, match="git checkout"):
        checked_out(repository._replace(commit="1234567"), tmp_path)

    (tmp_path / "someone+model/main.py").write_text("edited")
    with pytest.raises(CloneError, match="has changes"):
        checked_out(repository, tmp_path)

    (tmp_path / "some+folder").mkdir()
    with pytest.raises(CloneError, match="isn't a git clone"):
        checked_out(repository._replace(name="some/folder"), tmp_path)


def said(outcome, changes=(), exception="", **more):
    moved = [{"package": each} for each in changes]
    return {"outcome": outcome, "changes": changes, "moved": moved, "exception": exception, **more}


@pytest.mark.parametrize(
    ("keys", "fixed", "printed", "verdict"),
    [
        ({}, said("runs", ["numpy"]), "FINISHED", "cured"),
        ({}, said("runs"), "FINISHED", "unchanged"),
        ({}, said("runs", ["numpy"]), "", "false-runs"),
        ({"keeps": ["numpy"]}, said("runs", ["numpy"]), "FINISHED", "wrong-change"),
        ({"own-error": True}, said("runs", ["numpy"]), "FINISHED", "false-runs"),
        ({"own-error": True}, said("own-error"), "", "own-error"),
        ({}, said("own-error"), "", "false-own-error"),
        ({}, said("needs-you"), "", "needs-you"),
        ({}, {"error": {"code": "internal"}}, "", "error"),
    ],
)
def test_a_programs_verdict(monkeypatch, keys, fixed, printed, verdict):
    ran = subprocess.CompletedProcess([], 0, printed)
    monkeypatch.setattr(fixing, "provision", lambda *_: {})
    monkeypatch.setattr(fixing, "run_fix", lambda *_: fixed)
    monkeypatch.setattr(fixing, "run_provision", lambda *_: ran)
    program = {"start": "--tf 2.10", "files": {"main.py": "print('FINISHED')"}, **keys}

    assert fixing.try_program(program)["verdict"] == verdict


@pytest.mark.parametrize(
    ("fixed", "of_a_clone", "of_a_gist"),
    [
        (said("runs"), "unchanged", "unchanged"),
        (said("runs", ["numpy"]), "cured", "cured"),
        (said("runs") | {"fails-again": ""}, "false-runs", "false-runs"),
        (said("own-error", exception="FileNotFoundError: x"), "unchanged", "other-error"),
        (said("stuck", ["keras"], exception="KeyError: x"), "stuck", "other-error"),
        (said("own-error", exception="NameError: x"), "false-own-error", "unchecked-own-error"),
        (said("stuck"), "stuck", "stuck"),
    ],
)
def test_a_strangers_verdict(fixed, of_a_clone, of_a_gist):
    repository = Repository("someone/model", data="FileNotFoundError")
    assert strangers._judge_clone(repository, fixed) == of_a_clone
    assert strangers._judge_gist(fixed) == of_a_gist
