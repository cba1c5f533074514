"""`create --from ENV` under Wine, on real TensorFlow that protobuf 4 has broken."""

import shutil
import sys

import pytest
from uv import find_uv_bin

from tests.support.cli import run
from tests.support.diagnosis import TheirsOnWindows, conda_forge_python, with_micromamba
from tests.windows.folder import WindowsFolder

pytestmark = pytest.mark.slow
PROGRAM = "import tensorflow as tf, tqdm; print(tf.Session().run(tf.add(1, 2)), tqdm.__version__)"


def made_with_pip(folder):
    venv = TheirsOnWindows(folder, conda_forge_python("3.7", "win-64"), "3.7")
    return venv.prefix, venv.python, ["tqdm==4.64.1"]


def made_with_micromamba(folder):
    with_micromamba(folder / "theirs", "win-64", "python=3.7", "tqdm=4.64.1")
    # Linux's micromamba puts pure-Python packages where Linux has them.
    linux, windows = folder / "theirs/lib", folder / "theirs/Lib/site-packages"
    shutil.copytree(linux / "python3.7/site-packages", windows, dirs_exist_ok=True)
    shutil.rmtree(linux)
    return folder / "theirs", folder / "theirs/python.exe", []


def pip_install(prefix, *requirements):
    """Linux's pip, which is many times faster. It can't resolve for Windows, so uv does."""
    command = [find_uv_bin(), "pip", "compile", "-", "--no-header", "--no-annotate"]
    command += ["--python-version=3.7", "--python-platform=windows"]
    pins = run(command, input="\n".join(requirements), check=True).stdout.split()
    command = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-compile", *pins]
    command += ["--platform=win_amd64", "--python-version=3.7", "--ignore-requires-python"]
    done = run([*command, "--target", prefix / "Lib/site-packages"])
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("make", [made_with_pip, made_with_micromamba])
def test_it_works_with_its_packages(wine, real_windows_variables, make):
    folder = WindowsFolder(wine, wine.folder(), real_windows_variables)
    prefix, python, others = make(folder)
    pip_install(prefix, "tensorflow==1.14.0", *others)
    assert "Descriptors cannot" in folder.run([python, "-B", "-c", PROGRAM]).stderr

    folder.provision("create", "--from", prefix, "--source", "none")
    assert folder.evaluate(PROGRAM, name="tf-1.14") == "3 4.64.1"
    shutil.rmtree(folder.path.parent)
