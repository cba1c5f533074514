"""What follows from a saved model: alone, and in a project's folder."""

import ast
import json
import re

import pytest

from provisioner.catalog.releases import releases
from provisioner.errors import ProvisionError
from provisioner.importers.reader import import_project
from provisioner.planning.alternatives import alternatives
from provisioner.project.request import Request
from provisioner.system.host import Gpu, Host
from tests.support import models
from tests.support.models import LFS_POINTER, h5, lambda_of, layer
from tests.support.repositories import write_files

LOADS = "import tensorflow as tf\ntf.keras.models.load_model('model.h5')\n"
NEWEST = list(releases())[-1]
TYPED_ZEROS = layer("Dense", bias_initializer=layer("Zeros", dtype="float32"))


@pytest.fixture(autouse=True)
def in_the_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(path, **typed):
    return import_project(path, path.parent, platforms=("linux-64",), **typed)


def chosen(imported):
    request = imported.request
    return " ".join(filter(None, [request.tensorflow, request.python, *request.requirements]))


def warned(imported):
    return {warning.code: warning for warning in imported.warnings}


def as_json(folder, version, *layers):
    """It says what an .h5 does, and takes no child to read."""
    (folder / "model.json").write_text(
        json.dumps(models.described(*layers) | {"keras_version": version})
    )
    return folder / "model.json"


@pytest.mark.parametrize(
    ("version", "layers", "expected"),
    [
        ("1.1.0", [layer("Convolution2D")], "1.15 keras==1.2.2"),
        ("2.0.2", [], "1.15 keras==2.0.9"),
        ("2.2.5", [lambda_of("3.6")], "1.15 3.7 keras==2.2.5"),
        ("2.3.1", [lambda_of("3.8")], "2.2 3.8"),
        ("2.1.6-tf", [], "1.13"),
        ("2.2.4-tf", [TYPED_ZEROS], "1.15"),
        ("2.2.4-tf", [layer("Dense", bias_initializer=layer("Zeros"))], "2.1"),
        ("2.4.0", [], "2.4"),
        ("2.4.0", [layer("Addons>InstanceNormalization")], "2.4 tensorflow-addons<0.15"),
        ("2.9.0", [lambda_of("3.7"), layer("KerasLayer")], "2.9 3.7 tensorflow-hub<0.13"),
        ("3.4.1", [], "2.17 keras==3.4.1"),
    ],
)
def test_a_keras_model_names_its_environment(tmp_path, version, layers, expected):
    imported = read(as_json(tmp_path, version, *layers))

    assert chosen(imported) == expected
    assert f"{version}" in imported.evidence["TensorFlow"][0]
    assert set(warned(imported)) <= {"model-custom-objects"} and not imported.request.as_of


@pytest.mark.parametrize(
    ("graph", "expected"),
    [
        (models.graph("MatMul"), "1.15"),
        (models.graph("MatMul", producer=561), "2.4"),
        (models.graph("MatMul", producer=600), "2.5"),
        (models.graph("MatMul", producer=99_999), NEWEST),
        (models.graph("DenseBincount"), "2.3"),
        (models.meta_graph("2.8.0-rc1", "CaseFoldUTF8"), "2.8 tensorflow-text==2.8.*"),
        (models.meta_graph("0.12.1"), "1.13"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_graph_names_its_environment(tmp_path, graph, expected):
    (tmp_path / "model").write_bytes(graph)

    assert chosen(read(tmp_path / "model")) == expected


def test_a_checkpoint_without_a_graph_is_dated_by_its_names(tmp_path):
    objects = ["_CHECKPOINTABLE_OBJECT_GRAPH", "layer_with_weights-0/kernel", "optimizer/iter/."]

    assert chosen(read(models.checkpoint(tmp_path / "a" / "net", "dense/kernel"))) == "1.15"
    assert chosen(read(models.checkpoint(tmp_path / "b" / "net", *objects).parent)) == "2.10"


def test_keras_2_on_a_later_release_gets_compat(tmp_path):
    export = models.saved_model(tmp_path / "export", "2.18.0", layers=[])
    moved = read(as_json(tmp_path, "2.10.0"), tensorflow="2.18")

    assert (chosen(read(export)), read(export).request.compat) == ("2.18", "keras2")
    assert (moved.request.compat, moved.warnings) == ("keras2", [])


def test_custom_objects_are_named_and_the_usual_globals_given(tmp_path):
    layers = [layer("Attention"), layer("Dense", activation="swoosh"), lambda_of("3.6")]
    imported = read(h5(tmp_path / "model.h5", "2.2.4", *layers, loss=["dice_loss", "mae"]))

    (model,) = imported.models
    assert model["custom_objects"] == ["Attention", "scale", "swoosh"]
    assert model["custom_objects_for_training"] == ["dice_loss"]
    assert "Attention, scale, swoosh" in warned(imported)["model-custom-objects"].message
    assert model["load"] == (
        "import tensorflow as tf, keras; model = keras.models.load_model('model.h5', compile=False,"
        " custom_objects={'Attention': Attention, 'scale': scale, 'swoosh': swoosh, 'tf': tf})"
    )


def test_a_models_own_words_stay_text(tmp_path):
    name = "x': exit(), '\x1b[2J\n"
    imported = read(as_json(tmp_path, "2.9.0", layer(name)).rename(tmp_path / "it's {a}.json"))

    line = imported.models[0]["load"]
    calls = [node for node in ast.walk(ast.parse(line)) if isinstance(node, ast.Call)]
    assert len(calls) == 3  # model_from_json, open and read
    assert line.isprintable() and warned(imported)["model-custom-objects"].message.isprintable()


def test_what_keras_cant_rebuild_is_loaded_without_it(tmp_path):
    layers = [layer("Lambda", function="fft", function_type="function")]
    export = read(models.saved_model(tmp_path / "export", "2.2.0", layers=layers))
    old = read(h5(tmp_path / "model.h5", "2.2.4", lambda_of("3.5")))

    assert "saved_model.load('export')" in export.models[0]["load"] and not export.warnings
    assert old.models[0]["load"] == "model.load_weights('model.h5')"
    assert "Python 3.5" in warned(old)["model-not-loadable"].message


def test_an_unknown_op_is_named(tmp_path):
    imported = read(models.saved_model(tmp_path / "export", "1.14.0", "FarthestPointSample"))

    assert "FarthestPointSample" in warned(imported)["model-custom-ops"].message


@pytest.mark.parametrize(
    "typed", [{"tensorflow": "2.4"}, {"python": "3.9"}, {"tensorflow": "2.18", "python": "3.12"}]
)
def test_a_typed_choice_that_cant_load_it_has_a_fix_that_does(tmp_path, typed):
    model = as_json(tmp_path, "2.10.0", lambda_of("3.10"))
    fix = warned(read(model, **typed))["model-not-loadable"].fixes[0]

    assert "model-not-loadable" not in warned(read(model, **typed | fix.action.set))


@pytest.mark.parametrize(
    ("layers", "ops", "gpu", "options"),
    [
        ([], [], 89, ["--tf 2.10 --compat v1", "--tf 1.15 --build nvidia"]),
        ([lambda_of("3.7")], [], 89, ["--tf 2.10 --compat v1"]),
        ([], ["ImageProjectiveTransform"], 89, ["--tf 1.15 --build nvidia"]),
        ([], [], 120, ["--tf 2.21 --compat v1"]),
        ([lambda_of("3.7")], [], 120, []),
    ],
)
def test_the_options_for_a_gpu_still_load_it(tmp_path, layers, ops, gpu, options):
    as_json(tmp_path, "2.2.4", *layers)
    (tmp_path / "frozen.pb").write_bytes(models.graph(*ops))
    imported = read(tmp_path)

    host = Host("linux-64", (Gpu("a card", gpu),))
    found = alternatives(imported.release, "linux-64", host, Request("1.15"), imported.api_names)
    assert [" ".join(each.options) for each in found.on_gpu] == options
    assert ("which the model needs" in "".join(found.ruled_out)) == ("v1" not in "".join(options))


def test_a_model_beside_its_script_decides(tmp_path):
    write_files(tmp_path, {"predict.py": LOADS, "other.py": "import tensorflow\n"})
    h5(tmp_path / "model.h5", "2.4.0", lambda_of("3.7"))

    assert chosen(read(tmp_path)) == chosen(read(tmp_path / "predict.py")) == "2.4 3.7"
    assert read(tmp_path / "other.py").models == []


def test_the_keras_package_is_pinned_only_for_code_that_imports_it(tmp_path):
    as_json(tmp_path, "2.1.5")
    write_files(tmp_path, {"predict.py": LOADS})
    assert "keras" not in read(tmp_path).request.package_names

    write_files(tmp_path, {"predict.py": "import keras\nkeras.models.model_from_json('')\n"})
    assert chosen(read(tmp_path)) == "1.15 keras==2.1.6"


def test_a_list_outweighs_a_model_and_says_so(tmp_path):
    write_files(tmp_path, {"requirements.txt": "tensorflow==2.4.1\n"})
    as_json(tmp_path, "2.9.0")
    imported = read(tmp_path)

    assert chosen(imported) == "2.4.1"
    assert warned(imported)["model-not-loadable"].fixes[0].action.set == {"tensorflow": "2.9"}


def test_borrowed_weights_and_examples_dont_outweigh_a_date(tmp_path):
    write_files(tmp_path, {"train.py": LOADS}, "2021-02-01")
    before = read(tmp_path).release.minor
    h5(tmp_path / "vgg16.h5", "2.0.5", whole=False)
    models.saved_model(tmp_path / "examples" / "export", "2.15.0")

    assert (read(tmp_path).release.minor, len(read(tmp_path).models)) == (before, 1)


def test_a_pointer_is_a_warning_beside_code_and_an_error_alone(tmp_path):
    (tmp_path / "model.h5").write_bytes(LFS_POINTER)
    (tmp_path / "spiece.model").write_bytes(b"\n\x0e\n\x05<unk>\x15\0\0\0\0\x18\x02")
    with pytest.raises(ProvisionError, match="Git LFS pointer"):
        read(tmp_path)

    write_files(tmp_path, {"predict.py": LOADS})
    assert [w.code for w in read(tmp_path).warnings].count("model-damaged") == 1


UPSAMPLING = "import tensorflow as tf\ntf.keras.layers.UpSampling2D"
RECURRENT = "from tensorflow.keras import layers\nlayers.LSTM(3)\n"


def questions_releases(imported):
    fixes = imported.question.fixes if imported.question else ()
    return [fix.action.set["tensorflow"] for fix in fixes]


@pytest.mark.parametrize(
    ("code", "date", "choices"),
    [
        (RECURRENT, None, ["1.15", "2.1"]),
        ("import tensorflow as tf\ntf.image.resize(x, size)\n", None, ["1.15", "2.1"]),
        (UPSAMPLING + "(2, None, 'bilinear')", None, ["1.14", "2.1"]),
        (UPSAMPLING + "(2)", None, []),
        (RECURRENT + "import tensorflow as tf\ntf.Session()\n", None, []),
        (RECURRENT, "2019-05-01", []),
        (RECURRENT, "2020-03-01", []),
    ],
)  # fmt: skip
def test_weights_that_two_releases_read_differently_raise_a_question(tmp_path, code, date, choices):
    h5(tmp_path / "weights.h5", "2.2.4-tf", whole=False)
    write_files(tmp_path, {"predict.py": code}, date)

    assert questions_releases(read(tmp_path)) == choices
    assert read(tmp_path, tensorflow="2.1").question is None


def test_a_checkpoint_with_gates_raises_it_without_any_code(tmp_path):
    names = ("_CHECKPOINTABLE_OBJECT_GRAPH", "layer_with_weights-0/cell/recurrent_kernel")
    models.checkpoint(tmp_path / "saved", *names)

    assert questions_releases(read(tmp_path)) == ["1.15", "2.15"]


def test_a_release_that_computes_otherwise_than_the_weights_own_is_named(tmp_path):
    h5(tmp_path / "weights.h5", "2.1.6-tf", whole=False)
    write_files(tmp_path, {"predict.py": RECURRENT})

    assert "model-results-differ" not in warned(read(tmp_path))
    assert (
        "hard_sigmoid" in warned(read(tmp_path, tensorflow="2.4"))["model-results-differ"].message
    )


def test_recurrent_weights_of_standalone_keras_get_that_keras(tmp_path):
    h5(tmp_path / "weights.h5", "2.2.4", whole=False)
    write_files(tmp_path, {"predict.py": "from keras.layers import LSTM\n"})

    assert re.search(r"keras\S*==2\.2\.", chosen(read(tmp_path)))


@pytest.mark.parametrize(
    ("version", "typed", "expected"),
    [("2.2.4", {}, "keras"), ("3.4.1", {}, None), ("2.4.0", {"tensorflow": "2.4"}, None)],
)
def test_a_model_that_holds_the_release_back_is_to_be_converted(tmp_path, version, typed, expected):
    assert read(as_json(tmp_path, version), **typed).models[0]["convert"] == expected
