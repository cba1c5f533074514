"""docs/first-project.md, followed with real TensorFlow, NVIDIA's DLLs and the stand-in driver."""

import os
import shutil

import pytest

from tests.support import walkthrough
from tests.support.cli import REPOSITORY
from tests.windows.folder import WindowsFolder

PAGE = REPOSITORY / "docs/first-project.md"
SHOWN_HOME = r"C:\Users\you"
LAPTOP = {"STANDIN_NAME": "NVIDIA GeForce RTX 3060 Laptop GPU", "STANDIN_CAPABILITY": "8.6"}
AS_ON_A_TERMINAL = {"PYTHONUNBUFFERED": "1"}  # which keeps the two streams in order
HIDDEN_GPU = {"CUDA_VISIBLE_DEVICES": "-1"}


@pytest.fixture
def student(wine, real_windows_variables):
    path = wine.folder("first-project")
    yield WindowsFolder(wine, path, real_windows_variables | LAPTOP | AS_ON_A_TERMINAL)
    shutil.rmtree(path.parent)


def printed_by(folder, command, env):
    """Return both of the command's streams as one, with the page's name for the user's folder."""
    reading, writing = os.pipe()
    with folder.start(command, env=env, output=writing) as process, open(reading, "rb") as stream:
        os.close(writing)
        process.stdin.close()
        output = stream.read().decode("cp1252", "replace").replace("\r\n", "\n")
    assert process.returncode == 0, output
    return output.replace(folder.wine.windows_path(folder.path.parent), SHOWN_HOME)


@pytest.mark.wine
def test_the_page_shows_what_is_printed(student):
    def run(words):
        # The stand-in computes nothing, so the training has to do without it, as the page says.
        env = HIDDEN_GPU if "train.py" in words else {}
        return printed_by(student, [student.wine.python, "-m", "provisioner", *words], env)

    differences = walkthrough.follow(PAGE, student.path, run)
    assert not differences, "\n".join(differences)

    # Without the hook, TensorFlow finds no CUDA, as when pip alone installed it.
    readmes_error, _ = walkthrough.readme_sample()
    importing = [student.prefix("tf-2.10") / "python.exe", "-c", "import tensorflow"]
    assert readmes_error in printed_by(student, importing, {"PROVISION_HOOK": "0"})
