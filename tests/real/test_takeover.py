"""`create --from ENV` on environments that really fail."""

import shutil

import pytest

from tests.support import verify
from tests.support.cli import Folder, run
from tests.support.diagnosis import Theirs, conda_forge_python, with_micromamba

pytestmark = pytest.mark.slow


def made_with_pip(prefix):
    run([conda_forge_python("3.10"), "-m", "venv", prefix], check=True)
    return ["tqdm"]


def made_with_micromamba(prefix):
    with_micromamba(prefix, "linux-64", "python=3.10", "pip", "tqdm", "numpy=2")
    return []


@pytest.mark.parametrize("make", [made_with_pip, made_with_micromamba])
def test_it_works_with_its_packages_and_the_original_stays(tmp_path, real_variables, driver, make):
    folder = Folder(tmp_path / "project", {**real_variables, "LD_LIBRARY_PATH": driver})
    theirs = Theirs(folder, tmp_path / "theirs")
    others = make(theirs.prefix)
    installed = theirs.run("-m", "pip", "install", "--no-compile", "tensorflow==2.10.1", *others)
    assert installed.returncode == 0, installed.stderr
    assert "NumPy" in theirs.run("-c", "import tensorflow").stderr
    before, version = theirs.contents(), "import tqdm; print(tqdm.__version__)"

    folder.provision("create", "--from", theirs.prefix)
    ours = Theirs(folder, folder.prefix("tf-2.10"))
    verify.lists_gpu(ours.run, "2.10")
    verify.trains(ours.run)
    assert ours.evaluate(version) == theirs.evaluate(version)
    assert theirs.contents() == before
    shutil.rmtree(tmp_path)
