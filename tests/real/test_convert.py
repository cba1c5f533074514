"""`convert` with real releases: other sources, the user's code, and that its check can fail."""

import json
import shutil

import h5py
import numpy
import pytest

from provisioner.catalog.data import load
from provisioner.cli.render.output import reporter
from provisioner.commands.convert import ConvertOptions, convert
from provisioner.convert import keras3
from provisioner.convert.formats import format_named
from provisioner.errors import ProvisionError
from tests.support.cli import Folder
from tests.support.conversions import USUAL, largest_differences, saved_by
from tests.support.models import LAMBDAS

pytestmark = pytest.mark.slow

GAIN = """
try:
    from keras.layers import Layer
except ImportError:
    from tensorflow.keras.layers import Layer

class Gain(Layer):
    def build(self, shape):
        self.gain = self.add_weight(name="gain", shape=shape[1:])

    def call(self, x):
        return x * self.gain
"""
# As Python 3.5 marshals `lambda x: x / 2 - 1`.
HALVING_IN_3_5 = (
    "4wEAAAAAAAAAAQAAAAIAAABDAAAAcwwAAAB8AABkAQAbZAIAGFMpA07pAgAAAOkBAAAAqQApAdoBeHIDAAAAcgMAAA"
    "DaCDxzdHJpbmc+2gg8bGFtYmRhPgIAAABzAAAAAA=="
)
# For each difference, a model that has it.
NEEDING = {
    "time-distributed": ("2.10", "masked"),
    "gru-reset": ("keras-2.0", "recurrent"),
    "gelu-op": ("2.10", "operations"),
    "hard-sigmoid-gates": ("keras-2.2.4", "recurrent"),
    "hard-sigmoid": ("2.10", "dense"),
    "time-major": ("2.10", "operations"),
    "bilinear-upsampling": ("keras-2.2.4", "convolutional"),
    "masked-bidirectional": ("keras-2.2.4", "masked"),
    "merged-masks": ("2.10", "two_masks"),
    "lost-masks": ("2.10", "masked"),
    "mask-beside-states": ("2.10", "translator"),
    "masked-first-steps": ("keras-2.2.4", "translator"),
    "causal-attention": ("2.4", "attention"),
}


@pytest.fixture
def user(tmp_path, real_variables):
    return Folder(tmp_path, real_variables)


def one(user, maker, name):
    if name in USUAL and maker != "2.10":
        return saved_by(user, maker, *USUAL)[USUAL.index(name)]
    return saved_by(user, maker, name)[0]


def agrees(user, model, to, *options):
    answer = user.json("convert", model, "--to", to, "-o", f"new.{to}", *options)
    assert largest_differences(user, {model: answer})[0] < 1e-4
    return answer


def test_the_line_that_it_prints_loads_the_result(user):
    model = one(user, "2.10", "dense")
    before = model.read_bytes()
    answer = agrees(user, model, "keras")

    assert [each.name for each in user.path.iterdir()] == ["new.keras"]
    assert model.read_bytes() == before
    said = " ".join(answer["changes"])
    assert all(each in said for each in ("multiplied by 1.2", "block_first", "optimizer"))


@pytest.mark.parametrize("to", ["keras", "onnx", "tflite"])
@pytest.mark.parametrize(
    ("maker", "name"),
    [
        ("keras-1.2", "of_keras_1"),
        ("2.10", "operations"),
        *((maker, "translator") for maker in ("keras-2.2.4", "keras-2.3", "2.10")),
    ],
)
def test_unusual_layers(user, maker, name, to):
    agrees(user, one(user, maker, name), to)


@pytest.mark.parametrize("to", ["onnx", "tflite"])
@pytest.mark.parametrize("suffix", ["", ".pb"])
def test_a_graph_of_tensorflow_1(user, suffix, to):
    agrees(user, one(user, "1.15", "as_graph").with_suffix(suffix), to)


def test_a_graph_has_no_layers_for_keras(user):
    model = one(user, "1.15", "as_graph")
    error = user.error("convert", model, "--to", "keras")

    assert error["code"] == "convert-unsupported"
    assert "onnx" in error["fixes"][0]["command"]


def test_a_lambda_needs_a_yes_and_for_keras_its_code(user):
    model, options = one(user, "2.10", "with_lambda"), ("--to", "keras", "-o", "new.keras", "--yes")
    assert user.error("convert", model, "--to", "onnx", "-o", "a")["code"] == "not-confirmed"
    assert "def scale(x)" in user.error("convert", model, *options)["message"]

    (user / "mine.py").write_text("def scale(x):\n    return x / 2 + 1\n")
    error = user.error("convert", model, *options, "--code", "mine.py")
    assert "The first layer that differs is scale" in error["message"]

    (user / "mine.py").write_text("def scale(x):\n    return x / 2 - 1\n")
    agrees(user, model, "keras", "--yes", "--code", "mine.py")
    agrees(user, model, "tflite", "--yes")


def with_bytecode(user, bytecode):
    saved = one(user, "keras-2.2.4", "with_lambda")
    shutil.copytree(saved.parent, user / "old")
    with h5py.File(model := user / "old" / saved.name, "r+") as file:
        config = json.loads(file.attrs["model_config"])
        config["config"]["layers"][0]["config"]["function"][0] = bytecode
        file.attrs["model_config"] = numpy.bytes_(json.dumps(config))
    return model


def test_plain_bytecode_of_python_3_5_is_run(user):
    assert not agrees(user, with_bytecode(user, HALVING_IN_3_5), "onnx", "--yes")["changes"]


def test_other_bytecode_of_python_3_5_gives_way_to_the_users_function(user):
    model, options = with_bytecode(user, LAMBDAS["3.5"]), ("--yes", "--code", "mine.py")
    (user / "mine.py").write_text("import numpy\n")
    assert "`def scale(x):`" in user.error("convert", model, "--to", "keras", *options)["fix"]

    (user / "mine.py").write_text("def scale(x):\n    return x / 2 - 1\n")
    assert "Nothing checked" in agrees(user, model, "keras", *options)["changes"][0]


@pytest.mark.parametrize("to", ["keras", "onnx"])
def test_a_custom_layer(user, to):
    model = one(user, "2.10", "with_custom_layer")
    assert "Gain" in user.error("convert", model, "--to", to, "-o", f"new.{to}")["message"]

    (user / "mine.py").write_text(GAIN)
    agrees(user, model, to, "--code", "mine.py")


def test_the_users_inputs(user):
    model, options = one(user, "2.10", "dense"), ("--to", "onnx", "-o", "a", "--inputs", "mine.npz")
    numpy.savez(user / "mine.npz", numpy.ones((3, 9)))
    assert "the model takes (None, 8)" in user.error("convert", model, *options)["message"]

    numpy.savez(user / "mine.npz", numpy.full((3, 8), numpy.nan))
    assert user.error("convert", model, *options)["code"] == "convert-unchecked"

    numpy.savez(user / "mine.npz", numpy.ones((3, 8)))
    assert "on 6 batches" in user.provision("convert", model, *options).stdout


def test_a_graph_that_keeps_a_state_is_refused_for_that(user):
    code = (
        "import tensorflow as tf; m = tf.Module(); m.sum = tf.Variable([0.0, 0.0]);"
        "f = tf.function(lambda x: m.sum.assign_add(x)).get_concrete_function(tf.TensorSpec([2]));"
        "tf.saved_model.save(m, 'summing', signatures=f)"
    )
    user.provision("run", "--tf", "2.1", "--source", "none", "python", "-c", code)
    error = user.error("convert", "summing", "--to", "onnx")

    assert "changes its own variables" in error["message"]


def test_random_outputs_prove_nothing(user):
    error = user.error("convert", one(user, "2.10", "always_random"), "--to", "onnx", "-o", "a")

    assert (error["code"], list(user.path.iterdir())) == ("convert-unchecked", [])


@pytest.mark.parametrize("to", ["keras", "onnx"])
def test_saturated_outputs_have_an_earlier_layer_compared(user, to):
    answer = agrees(user, one(user, "2.10", "saturated"), to)

    assert "was compared too" in answer["changes"][-1]


def test_a_kill_leaves_nothing(user):
    process = user.start("convert", one(user, "2.10", "dense"), "--to", "onnx", "-o", "a")
    next(line for line in process.stderr if line.startswith("Comparing"))
    process.kill()
    process.communicate()

    assert list(user.path.iterdir()) == []


@pytest.fixture
def refusal(user, real_variables, monkeypatch):
    """What this process says of a conversion to Keras, which must write no file."""
    monkeypatch.setenv("PROVISION_CACHE_DIR", str(real_variables["PROVISION_CACHE_DIR"]))
    monkeypatch.chdir(user.path)

    def refused(maker, name):
        model = one(user, maker, name)
        with pytest.raises(ProvisionError) as caught:
            convert(model, ConvertOptions(format_named("keras"), user / "new.keras"), reporter)
        assert list(user.path.iterdir()) == []
        return caught.value.message

    return refused


def without_rule(monkeypatch, rule):
    facts = load("keras3")
    kept = {name: row for name, row in facts["differences"].items() if name != rule}
    monkeypatch.setattr(keras3, "load", lambda _: facts | {"differences": kept})


def spoiling(monkeypatch, spoil):
    translate = keras3.translate

    def spoilt(model, origin):
        spoil(model)
        return translate(model, origin)

    monkeypatch.setattr(keras3, "translate", spoilt)


@pytest.mark.parametrize("rule", load("keras3")["differences"])
def test_the_check_misses_each_rule(refusal, monkeypatch, rule):
    without_rule(monkeypatch, rule)

    # Without that one, the weights don't even fit.
    assert ("weight shape" if rule == "gru-reset" else "No file was written") in refusal(
        *NEEDING[rule]
    )


def test_the_check_sees_behind_saturated_outputs(refusal, monkeypatch):
    without_rule(monkeypatch, "hard-sigmoid-gates")

    assert "lstm" in refusal("2.10", "saturated")


def test_the_check_sees_two_weights_swapped(refusal, monkeypatch):
    def swap(model):
        (layer,) = model.of_kind("BatchNormalization")
        model.change_weights(layer, lambda w: [w[0], w[2], w[1], w[3]])

    spoiling(monkeypatch, swap)

    assert "first layer that differs is batch_normalization" in refusal("2.10", "dense")


def test_the_check_sees_a_dropped_mask(refusal, monkeypatch):
    spoiling(monkeypatch, lambda m: m.of_kind("Embedding")[0]["config"].update(mask_zero=False))

    assert "first layer that differs is bidirectional" in refusal("2.10", "masked")
