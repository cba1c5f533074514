"""One project through its life, shared between Linux and Windows."""

import shutil
from contextlib import contextmanager

import pytest

from tests.support.cli import Folder
from tests.windows.folder import WindowsFolder

pytestmark = pytest.mark.wine

PLATFORMS = ("--platform", "linux-64", "--platform", "win-64")
SHARED = ("provision.toml", "tf-2.4.conda-lock.yml")
WORKS = "import leaf, tensorflow; print(leaf.__version__, set(tensorflow.markers.values()))"


@pytest.fixture(scope="module")
def linux(tmp_path_factory, isolated, both_registry):
    folder = Folder(tmp_path_factory.mktemp("both"), {**isolated, **both_registry.variables()})
    folder.provision("create", "--tf", "2.4", "--with", "leaf==1.0", *PLATFORMS)
    return folder


@pytest.fixture(scope="module")
def windows(wine, windows_variables, linux):
    """The project that Linux locked, installed on Windows. The last test deletes it."""
    folder = WindowsFolder(wine, wine.folder(), windows_variables)
    for name in SHARED:
        shutil.copy(linux / name, folder / name)
    folder.provision("sync", "--locked")
    yield folder
    shutil.rmtree(folder.path.parent)


@contextmanager
def running(folder, python, code, *arguments):
    with folder.start([python, "-u", "-c", f"{code}; print(); input()", *arguments]) as program:
        assert program.stdout.readline()
        yield
        program.communicate(b"\n")


def test_one_lock_installs_on_both(linux, windows):
    assert linux.evaluate(WORKS) == windows.evaluate(WORKS) == "1.0 {1}"


def test_both_systems_write_the_same_lock(
    wine, empty, tmp_path, real_variables, real_windows_variables
):
    """From the real registries: the addresses of a local one differ between the systems."""
    on_linux = Folder(tmp_path, real_variables)
    folders = on_linux, WindowsFolder(wine, empty.path, real_windows_variables)
    for folder in folders:
        folder.provision("create", "--tf", "2.4", "--source", "pip", *PLATFORMS, "--no-install")
    for name in SHARED:
        assert (folders[0] / name).read_bytes() == (folders[1] / name).read_bytes()


def test_a_running_python_is_named_and_nothing_changes(windows):
    before = [(windows / name).read_bytes() for name in SHARED]
    with running(windows, windows.prefix() / "python.exe", "import tensorflow"):
        for command in (["add", "branch"], ["delete"]):
            error = windows.error(*command)
            assert error["code"] == "environment-in-use"
            assert "python.exe (process" in error["message"] and "Close Jupyter" in error["fix"]
    assert [(windows / name).read_bytes() for name in SHARED] == before
    assert windows.evaluate(WORKS) == "1.0 {1}"


def test_another_programs_open_file_leaves_a_usable_environment(wine, windows):
    module = windows.prefix() / "Lib/site-packages/leaf/__init__.py"
    with running(windows, wine.python, "import sys; file = open(sys.argv[1])", module):
        assert windows.error("add", "leaf==2.0")["code"] == "environment-in-use"
    assert windows.evaluate(WORKS) == "1.0 {1}"


def test_a_terminal_inside_the_environment_stops_delete(wine, windows):
    with running(windows, wine.python, "import os, sys; os.chdir(sys.argv[1])", windows.prefix()):
        assert windows.error("delete")["code"] == "environment-in-use"
    assert windows.evaluate(WORKS) == "1.0 {1}"


def test_a_moved_project_is_relinked_and_can_be_deleted(wine, windows):
    windows.path = windows.path.rename(windows.path.with_name("moved 100%OS% & é田"))
    assert "has been moved" in windows.provision("run", "--no-sync", "leaf", status=1).stderr
    windows.provision("sync", "--offline")
    assert windows.evaluate(WORKS) == "1.0 {1}"
    assert windows.provision("run", "leaf").stdout == "1.0\n"
    assert windows.provision("run", "pip", "--version", env={"PYTHONUTF8": "1"}).stdout.count("é田")
    typed = "& $env:TOOL -m provisioner activate | Invoke-Expression; leaf | Write-Output"
    assert windows.powershell("-Command", typed, env={"TOOL": wine.python}).stdout == "1.0\n"
    windows.provision("delete")
    assert {path.name for path in (windows / ".provision").iterdir()} <= {".gitignore", ".lock"}
