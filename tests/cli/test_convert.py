"""What `convert` refuses before it makes any environment. tests/real has the conversions."""

import json

import pytest

from tests.support import models


def files_of(folder):
    return {each: each.read_bytes() for each in folder.path.rglob("*") if each.is_file()}


def cut_off(path):
    path.write_bytes(models.h5(path, "2.4.0").read_bytes()[:900])


@pytest.mark.parametrize(
    ("make", "code", "said"),
    [
        (lambda path: None, "not-a-model", "There is no model.h5"),
        (lambda p: models.h5(p, "2.4.0", whole=False), "model-without-layers", "only weights"),
        (cut_off, "model-damaged", "cut off"),
        (lambda path: path.write_bytes(models.LFS_POINTER), "model-damaged", "Git LFS pointer"),
        (lambda p: p.write_bytes(b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46"), "not-a-model", "PyTorch"),
        (lambda p: models.h5(p, "2.4.0", models.layer("Mine")), "convert-needs-code", "for: Mine"),
        (
            lambda p: models.h5(p, "2.4.0", models.layer("Lambda", function="abs")),
            "not-confirmed",
            "runs their",
        ),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(folder, make, code, said):
    make(folder / "model.h5")
    before = files_of(folder)
    error = folder.error("convert", "model.h5", "--to", "onnx")

    assert (error["code"], said in error["message"]) == (code, True), error
    assert files_of(folder) == before


def test_a_file_is_replaced_only_with_force_and_the_model_never(folder):
    models.h5(folder / "model.h5", "2.4.0")
    (folder / "model.onnx").write_text("mine")
    before, command = files_of(folder), ("convert", "model.h5", "--to", "onnx")

    assert "--force" in folder.error(*command)["fixes"][0]["command"]
    assert "only read" in folder.error(*command, "-o", "./model.h5", "--force")["message"]
    assert files_of(folder) == before


def test_a_description_among_several_weights_asks_which(folder):
    (folder / "net.json").write_text(json.dumps(models.described() | {"keras_version": "2.4.0"}))
    for name in ("1.h5", "2.h5", "3.h5", "a.h5", "b.h5"):
        models.h5(folder / name, "2.4.0", whole=name[0].isdigit())
    fixes = folder.error("convert", "net.json", "--to", "onnx")["fixes"]

    assert [fix["command"][fix["command"].index("--weights") + 1] for fix in fixes] == [
        "a.h5",
        "b.h5",
    ]
    assert "net.json" in folder.error("convert", "a.h5", "--to", "onnx")["fix"]


@pytest.mark.parametrize(
    "options",
    [
        ("--to", "keras", "-o", "new.h5"),
        ("--to", "keras", "--tf", "2.10"),
        ("--to", "onnx", "--tf", "2.20"),
        ("--to", "onnx", "--inputs", "absent.npz"),
    ],
)
def test_options_that_cant_work(folder, options):
    models.h5(folder / "model.h5", "2.4.0")

    assert folder.error("convert", "model.h5", *options, status=2)["code"] == "usage"
