"""What the project's models say of an error while one is loaded."""

from types import SimpleNamespace

import pytest

from provisioner.commands.fix import _models_that_hold_back
from provisioner.failure.causes import missing_input
from provisioner.failure.models import ModelFailure, Setup
from provisioner.failure.tracebacks import failure_in
from provisioner.fix.change import Change
from provisioner.fix.oracle import Step
from provisioner.fix.run import Run
from provisioner.problems import Command, Edit
from tests.support import models
from tests.support.models import lambda_of, layer

MARSHAL = "ValueError: bad marshal data (unknown type code)"


def failing(folder, error, minor="2.10", python="3.10", code="load_model('a.keras')", **installed):
    text = (
        f'Traceback (most recent call last):\n  File "main.py", line 2, in <module>\n    {code}\n'
    )
    held = {name.replace("_", "-"): SimpleNamespace(version=v) for name, v in installed.items()}
    return ModelFailure(failure_in(text + error), folder, minor and Setup(minor, python, "", held))


def changes(case):
    edits = case.edits(lambda minor, _: iter([Edit({"tensorflow": minor})]))
    return list(filter(None, (str(Change(edit)) for edit, is_guess in edits if not is_guess)))


@pytest.mark.parametrize(
    ("version", "layers", "error", "minor", "expected"),
    [
        (
            "2.9.0",
            [lambda_of("3.7")],
            MARSHAL,
            "2.10",
            ["Python 3.7", "TensorFlow 2.9, Python 3.7"],
        ),
        ("2.15.0", [], "TypeError: other", "2.10", ["TensorFlow 2.15"]),
        ("2.10.0", [], "ValueError: other", "2.18", ["compat keras2", "TensorFlow 2.10"]),
        ("3.4.1", [], "TypeError: other", "2.10", ["TensorFlow 2.17, keras==3.4.1"]),
        (
            "2.10.0",
            [layer("KerasLayer")],
            "ValueError: Unknown layer: KerasLayer.",
            "2.10",
            ["tensorflow-hub"],
        ),
        ("2.10.0", [], "ValueError: other", "2.10", []),
        ("2.15.0", [], "OSError: No file or directory found at b/a.keras", "2.10", []),
    ],
)
def test_the_model_names_the_change(tmp_path, version, layers, error, minor, expected):
    models.archive(tmp_path / "a.keras", version, *layers)
    models.archive(tmp_path / "0-another.keras", "3.1.0")

    assert changes(failing(tmp_path, error, minor)) == expected


KERAS_3_CANT_READ = (
    "ValueError: File not found: filepath={}. Please ensure the file is an accessible `.keras` zip "
    "file."
)


@pytest.mark.parametrize(
    ("error", "is_missing"),
    [
        (KERAS_3_CANT_READ.format("a.keras"), False),
        (KERAS_3_CANT_READ.format("./a.keras"), False),
        (KERAS_3_CANT_READ.format("b/a.keras"), True),
        ("ValueError: The file b.json, which a.keras lists, does not exist", True),
        ("FileNotFoundError: [Errno 2] No such file or directory: 'a.keras'", True),
        ("OSError: The file does not exist", True),
    ],
)
def test_a_file_that_is_there_is_not_called_missing(tmp_path, monkeypatch, error, is_missing):
    monkeypatch.chdir(tmp_path)
    models.archive(tmp_path / "a.keras", "2.10.0")
    case = failing(tmp_path, error, "2.19")

    assert bool(missing_input(case.failure)) == is_missing
    assert changes(case) == ([] if is_missing else ["compat keras2", "TensorFlow 2.10"])


def test_another_error_is_left_alone(tmp_path):
    models.archive(tmp_path / "a.keras", "2.15.0")
    case = failing(tmp_path, "KeyError: 1", code="sizes[1]")

    assert (changes(case), case.finding(bool)) == ([], None)


def test_an_op_leads_to_its_add_on_and_then_to_the_import(tmp_path):
    models.saved_model(tmp_path / "export", "2.10.0", "CaseFoldUTF8")
    error, code = "RuntimeError: Op type not registered 'CaseFoldUTF8' in binary", "load(path)"
    assert changes(failing(tmp_path, error, code=code)) == ["tensorflow-text==2.10.*"]

    problem = failing(tmp_path, error, code=code, tensorflow_text="2.10.0").incurable_problem
    assert "import tensorflow as tf, tensorflow_text;" in problem.fixes[0].summary


def test_no_environment_cures_a_custom_layer_or_a_pointer(tmp_path):
    models.h5(tmp_path / "a.keras", "2.10.0", layer("Capsule"))
    custom = failing(tmp_path, "ValueError: Unknown layer: Capsule.").incurable_problem
    (tmp_path / "a.keras").write_bytes(models.LFS_POINTER)
    pointer = failing(tmp_path, "OSError: file signature not found").incurable_problem

    assert (custom.code, pointer.code) == ("own-error", "model-damaged")
    assert "Capsule" in custom.message and "Git LFS" in pointer.message


def test_a_log_gets_an_edit_or_else_a_new_environment(tmp_path):
    models.archive(tmp_path / "a.keras", "2.15.0", lambda_of("3.11"))
    known, unknown = failing(tmp_path, MARSHAL), failing(tmp_path, MARSHAL, minor=None)
    create = Command("create", ("--from", ".", "--tf", "2.15", "--python", "3.11"))

    assert known.finding(bool).fixes[0].action == Edit({"tensorflow": "2.15", "python": "3.11"})
    assert known.finding(lambda _: False).fixes[0].action == create
    assert unknown.finding(bool).fixes[0].action == create
    assert "Keras 2.15.0, and holds bytecode for Python 3.11" in unknown.finding(bool).message


def test_a_model_of_keras_2_leads_to_convert(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    models.archive(tmp_path / "a.keras", "2.15.0")
    case = failing(tmp_path, "TypeError: Could not locate class 'Sequential'", "2.18")
    converting = Command("convert", ("a.keras", "--to", "keras"))

    assert case.finding(bool).fixes[-1].action == converting
    assert [each.fixes[0].action for each in case.holding_back()] == [converting]


def test_a_log_with_no_environment_and_a_model_with_no_bytecode(tmp_path):
    models.archive(tmp_path / "a.keras", "2.15.0")
    case = failing(tmp_path, "TypeError: Could not locate class 'Sequential'", minor=None)

    assert case.finding(bool).fixes[0].action == Command("create", ("--from", ".", "--tf", "2.15"))


def test_fix_offers_to_convert_the_model_that_the_environment_could_not_load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    models.archive(tmp_path / "a.keras", "3.6.0")
    models.archive(tmp_path / "b.keras", "2.15.0")
    error = "TypeError: Could not locate class 'Sequential'"
    case = failing(tmp_path, error, "2.18", code="load_model(path)")
    step = Step(Change(Edit({"tensorflow": "2.15"})), case.failure, Run(), case)
    fixer = SimpleNamespace(stage=SimpleNamespace(steps=[step]), dead_ends=[])
    origin = SimpleNamespace(release=SimpleNamespace(minor="2.18"))

    (hint,) = _models_that_hold_back(fixer, origin)
    assert hint.message == "b.keras holds this project back."
