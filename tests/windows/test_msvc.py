"""PyQt5's old Visual C++ runtime beside real TensorFlow: "DLL initialization routine failed"."""

import shutil

import pytest

from tests.support.diagnosis import TheirsOnWindows, conda_forge_python
from tests.support.wine import MICROSOFTS_RUNTIME
from tests.windows.folder import WindowsFolder

pytestmark = pytest.mark.wine
# As Qt's own DLLs do, which lie beside that copy.
QT_FIRST = """
import ctypes, PyQt5
ctypes.WinDLL(PyQt5.__path__[0] + "/Qt5/bin/msvcp140.dll")
import tensorflow
print(tensorflow.add(1, 2).numpy())
"""


@pytest.fixture
def folder(wine, real_windows_cache):
    path = wine.folder()
    yield WindowsFolder(wine, path, real_windows_cache | {"WINEDLLOVERRIDES": MICROSOFTS_RUNTIME})
    shutil.rmtree(path.parent)


def about_the_runtime(report):
    return [finding for finding in report["findings"] if finding["cause"] == "msvc-runtime"]


def test_doctor_names_the_copy_and_repair_cures_a_venv(folder):
    base = shutil.copytree(conda_forge_python("3.11", "win-64").parent, folder / "base")
    venv = TheirsOnWindows(folder, base / "python.exe", "3.11")
    venv.install("tensorflow==2.19.0", "PyQt5", "--link-mode=copy")
    assert "DLL load failed" in venv.run("-c", QT_FIRST).stderr
    (lurking,) = about_the_runtime(venv.doctor())
    assert "pyqt5-qt5 brings the Visual C++ runtime 14.26" in lurking["message"]

    shutil.copy(venv.site / "PyQt5/Qt5/bin/msvcp140.dll", base)  # as in an older Anaconda
    report = venv.doctor()
    (loaded,) = about_the_runtime(report)
    assert report["msvc_runtime"] == {
        "path": folder.wine.windows_path(base / "msvcp140.dll"),
        "version": "14.26",
    }
    assert loaded["certain"] and not report["imports"]

    before = venv.contents()
    folder.follow(loaded, "--yes", status=None)
    assert venv.evaluate(QT_FIRST) == "3" and not about_the_runtime(venv.doctor())
    venv.repair("--undo")
    assert venv.contents() == before


def test_our_environments_survive_it(folder):
    folder.provision(
        "create", "--tf", "2.19", "--python", "3.11", "--source", "none", "--with", "PyQt5"
    )
    on_path = {"path": [folder.prefix("tf-2.19") / "Lib/site-packages/PyQt5/Qt5/bin"]}
    unhooked = folder.python("-c", QT_FIRST, name="tf-2.19", env={"PROVISION_HOOK": "0"})

    assert "DLL load failed" in unhooked.stderr
    assert folder.evaluate(QT_FIRST, name="tf-2.19", **on_path) == "3"
