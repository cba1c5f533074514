"""`fix` on Windows Python, with real TensorFlow and real packages."""

import json
import os
import pty
import select
import shutil
import termios
import tomllib

import pytest

from tests.support.cli import REPOSITORY
from tests.windows.folder import WindowsFolder

pytestmark = pytest.mark.wine

CASES = tomllib.loads((REPOSITORY / "tests/data/unforeseen.toml").read_text("utf-8"))


@pytest.fixture(scope="module")
def created(wine, real_windows_variables):
    path = wine.folder("José's work")
    folder = WindowsFolder(wine, path, real_windows_variables)
    packages = ("--with", "pillow", "--with", "pandas", "--with", "pytest")
    folder.provision("create", "--tf", "2.10", "--source", "none", *packages)
    yield folder, {path: path.read_bytes() for path in folder.path.glob("*.*ml")}
    shutil.rmtree(folder.path.parent)


@pytest.fixture
def project(created):
    folder, files = created
    for path, content in files.items():
        path.write_bytes(content)
    return folder


def fixed(project, code):
    (project / "main.py").write_text(code)
    result = project.wine.provision(
        "fix", "--json", "python", "main.py", cwd=project.path, env=project.env
    )
    assert "outcome" in result.stdout, result.stderr
    return json.loads(result.stdout), result.stderr


@pytest.mark.parametrize(
    ("case", "change"), [("inside-a-layer", "pillow<10"), ("mean-of-text-column", "pandas<2")]
)
def test_a_program_goes_from_failing_to_running(project, case, change):
    answer, said = fixed(project, CASES[case]["files"]["main.py"])
    assert answer["outcome"] == "runs", said
    assert [each["change"] for each in answer["changes"]] == [change]
    assert "FINISHED" in project.provision("run", "python", "main.py").stdout


def test_pytest_in_a_console(project):
    (project / "main.py").write_text(CASES["under-pytest"]["files"]["main.py"])
    command = [project.wine.python, "-m", "provisioner", "fix", "pytest", "-q", "main.py"]
    terminal, console = pty.openpty()
    termios.tcsetwinsize(console, (50, 200))
    streams, shown = {"stdin": console, "output": console}, b""
    with project.wine.popen(command, cwd=project.path, env=project.env, **streams) as process:
        while process.poll() is None:
            if select.select([terminal], [], [], 1)[0]:
                shown += os.read(terminal, 1 << 16)
    os.close(console), os.close(terminal)

    assert process.returncode == 0, shown
    assert b"\x1b[" in shown  # Wine's console draws it
    assert '"pillow<10",  # fix: AttributeError' in (project / "provision.toml").read_text()


def test_an_exit_with_minus_one_is_no_crash(project):
    answer, said = fixed(project, "import sys\nsys.exit(-1)\n")
    assert answer["outcome"] == "own-error", said
