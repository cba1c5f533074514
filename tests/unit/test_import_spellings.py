"""What a project or its user says is either followed or reported, however it is spelled."""

import json

import pytest

from provisioner.importers.reader import import_project
from tests.support import models
from tests.support.repositories import write_files
from tests.unit.test_import_formats import TF, read


def test_a_patch_of_python_counts_as_its_minor_version(tmp_path):
    files = {
        "requirements.txt": "tensorflow>=2.2\ntensorflow-probability\n",
        "train.py": "import tensorflow as tf\ntf.Session()\n",
    }
    write_files(tmp_path, files, "2021-03-01")
    minor, patch = (
        import_project(tmp_path, tmp_path, platforms=("linux-64",), tensorflow="2", python=python)
        for python in ("3.8", "3.8.10")
    )

    assert patch.request.python == "3.8.10"
    assert patch.request.as_of == minor.request.as_of != ""
    assert patch.request.requirements == minor.request.requirements
    assert "names-missing" in [warning.code for warning in patch.warnings]


def test_a_patch_of_python_picks_among_marked_tensorflows(tmp_path):
    lines = "tensorflow==2.4.1; python_version < '3.9'\ntensorflow==2.8.0; python_version >= '3.9'"

    assert read(tmp_path, lines, python="3.8.10").request.tensorflow == "2.4.1"


@pytest.mark.parametrize(
    "files",
    [
        {"requirements.txt": f"--extra-index-url https://pypi.example.org/simple\n{TF}"},
        {
            "requirements.txt": TF,
            "Pipfile": "[[source]]\nurl = 'https://pypi.example.org/simple'\n[packages]",
        },
    ],
)
def test_a_private_index_with_a_name_like_the_public_one_is_warned_of(tmp_path, files):
    assert "index-ignored" in [warning.code for warning in read(tmp_path, files).warnings]


@pytest.mark.parametrize(
    ("listed", "imports", "expected"),
    [
        ("sklearn", "sklearn.cross_validation", "scikit-learn<0.20"),
        ("sklearn==0.0", "sklearn.cross_validation", "scikit-learn<0.20"),
        ("sklearn", "sklearn.cross_validation, sklearn.externals.joblib", "scikit-learn<0.20"),
        ("sklearn==0.0\nscikit-learn==0.23.2", "sklearn.cross_validation", "scikit-learn==0.23.2"),
        ("skimage", "skimage.measure.compare_ssim", "scikit-image<0.18"),
    ],
)
def test_a_misnamed_package_keeps_the_range_that_the_code_needs(
    tmp_path, listed, imports, expected
):
    files = {"requirements.txt": TF + listed, "train.py": f"import tensorflow, {imports}\n"}

    assert expected in read(tmp_path, files).request.requirements


NEW_PYTHON = 'python_version >= "3.7"'
OLD_PYTHON = 'python_version < "3.7"'
ON_LINUX = 'sys_platform == "linux"'


def constrained(folder, lines, constraints, **typed):
    files = {"requirements.txt": f"-c pins.txt\n{lines}", "pins.txt": constraints}
    return read(folder, files, **typed)


@pytest.mark.parametrize(
    ("line", "constraint", "expected"),
    [
        ("tqdm>=4", "tqdm<5", ["tqdm<5,>=4"]),
        (f"tqdm; {NEW_PYTHON}", "tqdm==4.50", [f"tqdm==4.50; {NEW_PYTHON}"]),
        ("tqdm", f"tqdm==4.50; {NEW_PYTHON}", ["tqdm", f"tqdm==4.50; {NEW_PYTHON}"]),
        ("tqdm==4.50", f"tqdm<5; {NEW_PYTHON}", ["tqdm==4.50"]),
        (f"tqdm; {OLD_PYTHON}", f"tqdm<5; {NEW_PYTHON}", [f"tqdm; {OLD_PYTHON}"]),
        (
            f"tqdm; {ON_LINUX}",
            f"tqdm<5; {NEW_PYTHON}",
            [f"tqdm; {ON_LINUX}", f"tqdm<5; {ON_LINUX} and {NEW_PYTHON}"],
        ),
    ],
)
def test_a_constraint_holds_wherever_both_markers_do(tmp_path, line, constraint, expected):
    assert list(constrained(tmp_path, TF + line, constraint).request.requirements) == expected


def test_a_constraint_that_contradicts_only_some_cases_is_reported(tmp_path):
    lines = f"{TF}tqdm==4.40; {OLD_PYTHON}\ntqdm; {NEW_PYTHON}"
    imported = constrained(tmp_path, lines, "tqdm==4.50")

    assert imported.request.requirements == (
        f"tqdm==4.40; {OLD_PYTHON}",
        f"tqdm==4.50; {NEW_PYTHON}",
    )
    assert "tqdm==4.50 (pins.txt)" in [change.subject for change in imported.changes]


def test_a_constraint_on_tensorflow_for_another_python_does_not_count(tmp_path):
    constraints = f"tensorflow==2.4.1; {OLD_PYTHON}\ntensorflow==2.8.0; {NEW_PYTHON}"
    imported = constrained(tmp_path, "tensorflow", constraints, python="3.8")

    assert imported.request.tensorflow == "2.8.0"


ADDRESS = "git+https://git.example.test/x.git"


@pytest.mark.parametrize(
    ("suffix", "expected", "action"),
    [
        (' ; sys_platform == "win32"', (), "dropped"),
        (' ; sys_platform == "linux"', (ADDRESS,), "used everywhere"),
    ],
)
def test_what_an_address_without_a_name_loses_is_reported(tmp_path, suffix, expected, action):
    imported = read(tmp_path, TF + ADDRESS + suffix)

    assert imported.request.requirements == expected
    assert [each.action for each in imported.changes if ADDRESS in each.subject] == [action]


def test_a_notebook_is_read_with_the_models_that_its_code_names(tmp_path):
    cell = {
        "cell_type": "code",
        "source": "import tensorflow as tf\ntf.keras.models.model_from_json(open('a.json').read())",
        "outputs": [{"output_type": "stream", "text": "a.json b.json"}],
    }
    model = json.dumps(models.described() | {"keras_version": "2.4.0"})
    write_files(
        tmp_path, {"use.ipynb": json.dumps({"cells": [cell]}), "a.json": model, "b.json": model}
    )
    imported = import_project(tmp_path / "use.ipynb", tmp_path, platforms=("linux-64",))

    assert len(imported.models) == 1
    assert imported.request.tensorflow == "2.4"


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        ("cuda9", "cuda10"),
        ("cuda92", "cuda10.1"),
        ("cuda102", "cuda11"),
        ("cuda11", "cuda11.2"),
        ("gpu-tf2.9", "gpu-tf2.10"),
    ],
)
def test_of_several_lists_for_the_gpu_the_newest_is_read(tmp_path, older, newer):
    files = {f"requirements-{older}.txt": "tensorflow==2.3.1", f"requirements-{newer}.txt": TF}

    assert read(tmp_path, files).request.tensorflow == "2.4.1"
