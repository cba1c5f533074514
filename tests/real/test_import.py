"""Other people's projects, resolved and created from the real registries."""

import json
import shutil
from functools import partial

import pytest

from tests.support import verify
from tests.support.cli import REPOSITORY, Folder

pytestmark = pytest.mark.slow

DATA = REPOSITORY / "tests" / "data"
EXPECTED = json.loads((DATA / "projects" / "expected.json").read_text())
CREATED = {
    "projects/conda-by-hand": "numpy, imageio",
    "projects/conda-export-windows": "tqdm",
    "projects/open-ended": "tensorflow",
    "projects/pipfile": "flask",
    "projects/setup-script": "joblib",
    "old-projects/add-ons": "tensorflow_addons, tensorflow_hub, tensorflow_probability",
}
# freeze-utf16 pins a package whose own dependency has left PyPI.
LOCKED = {f"projects/{name}" for name in EXPECTED.keys() - {"too-old", "freeze-utf16"}}
LOCKED |= {f"old-projects/{path.name}" for path in (DATA / "old-projects").iterdir()}


@pytest.fixture
def copy_of(tmp_path, real_variables, driver):
    def copy(name):
        shutil.copytree(DATA / name, tmp_path / "project")
        variables = real_variables | verify.RTX_20 | {"LD_LIBRARY_PATH": driver}
        return Folder(tmp_path / "project", variables)

    yield copy
    shutil.rmtree(tmp_path)


@pytest.mark.parametrize("name", CREATED)
def test_it_is_created_and_its_requirements_import(copy_of, name):
    folder = copy_of(name)
    environment = folder.json("create", "--from", ".")["name"]

    folder.evaluate(f"import {CREATED[name]}", name=environment)
    verify.lists_gpu(partial(folder.python, name=environment), environment.removeprefix("tf-"))


@pytest.mark.parametrize("name", sorted(LOCKED - CREATED.keys()))
def test_it_locks_and_needs_no_compiler(copy_of, name):
    result = copy_of(name).json("create", "--from", ".", "--no-install")

    assert result["lock_written"]
    assert "compiler-needed" not in [warning["code"] for warning in result["warnings"]]


def test_a_dependency_that_has_left_the_index_is_named_with_the_way_out(copy_of):
    folder, options = copy_of("projects/freeze-utf16"), ["--from", ".", "--no-install"]
    error = folder.error("create", *options)

    assert "silence-tensorflow==1.2.1 needs support-developer" in error["message"]
    assert "--with silence-tensorflow" in error["fix"]
    assert folder.json("create", *options, "--with", "silence-tensorflow")["lock_written"]
