"""Translating a description, as far as that shows without Keras. tests/real has the rest."""

import numpy
import pytest

from provisioner.catalog.data import load
from provisioner.convert import rewrites
from provisioner.convert.description import Description, tensor
from provisioner.convert.keras3 import Origin, custom_parts, translate
from provisioner.convert.states import make_states_explicit
from provisioner.errors import ProvisionError

OLD, NEW = Origin("1.15", "2.2.4"), Origin("2.10", "")


def chain(folder, *layers, masked=()):
    """A Sequential of (kind, name, config, weights)."""
    (folder / "weights").mkdir()
    described, calls = {}, []
    for number, (kind, name, config, weights) in enumerate(layers):
        files = [f"weights/{number}_{place}.npy" for place in range(len(weights))]
        for file, values in zip(files, weights, strict=True):
            numpy.save(folder / file, values)
        described[name] = {"kind": kind, "name": name, "config": config, "weights": files}
        given = {"args": [tensor(f"t{number}")], "kwargs": {}}
        calls.append({"layer": name, "outputs": [f"t{number + 1}"], **given})
    first = {"id": "t0", "name": "input", "shape": [2, 5, 3], "dtype": "float32"}
    graph = {"inputs": [first], "calls": calls, "outputs": calls[-1]["outputs"][:]}
    graph |= {"masked": list(masked), "input_keys": [], "output_keys": []}
    described["model"] = {"kind": "Sequential", "name": "model", "graph": graph}
    for each in described.values():
        each |= {"is_custom": each["kind"] == "Mine", "trainable": True}
    return Description({"model": "model", "layers": described}, folder)


def test_every_rewrite_exists():
    named = {row["rewrite"] for row in load("keras3")["differences"].values() if "rewrite" in row}

    assert named and all(callable(getattr(rewrites, name)) for name in named)


@pytest.mark.parametrize(("kind", "gates"), [("LSTM", [1.2, 1.2, 1, 1.2]), ("GRU", [1.2, 1.2, 1])])
def test_only_the_gates_are_rescaled(tmp_path, kind, gates):
    ones = numpy.ones((3, len(gates)))
    model = chain(tmp_path, (kind, "a", {"recurrent_activation": "hard_sigmoid"}, [ones, ones[0]]))
    (note,) = translate(model, OLD)
    kernel, bias = model.weights_of(model.layers["a"])

    assert (kernel.tolist(), bias.tolist()) == ([gates] * 3, gates)
    assert ("weights of a" in note, model.model["kind"]) == (True, "Sequential")


@pytest.mark.parametrize(("origin", "calls"), [(OLD, 3), (Origin("1.14", ""), 3), (NEW, 1)])
def test_a_difference_holds_only_until_the_release_that_ended_it(tmp_path, origin, calls):
    config = {"interpolation": "bilinear", "size": [2, 2], "data_format": "channels_last"}
    model = chain(tmp_path, ("UpSampling2D", "up", config, []))
    translate(model, origin)

    assert len(model.model["graph"]["calls"]) == calls


def test_a_mask_is_carried_past_a_recurrent_layer(tmp_path):
    layers = [("GRU", name, {"units": 2}, []) for name in "ab"]
    model = chain(tmp_path, *layers, masked=["t0", "t1"])
    translate(model, NEW)

    assert [call.get("mask_of") for call in model.model["graph"]["calls"]] == [["t0"], None]
    assert model.model["kind"] == "Functional"


def test_a_new_name_takes_no_other_layers(tmp_path):
    model = chain(tmp_path, ("Dense", "a/b", {}, []), ("Dense", "a_b", {}, []))
    translate(model, NEW)

    assert [model.layers[key]["name"] for key in ("a/b", "a_b")] == ["a_b_", "a_b"]


def test_an_op_that_keras_3_lacks_is_named(tmp_path):
    model = chain(tmp_path, ("TFOpLambda", "odd", {"function": "signal.stft"}, []))

    with pytest.raises(ProvisionError, match=r"odd .* signal\.stft"):
        translate(model, NEW)


def test_what_only_the_users_code_has(tmp_path):
    lambdas = [("Lambda", name, {"function": ["code"]}, []) for name in ("lambda", "again")]
    model = chain(
        tmp_path, *lambdas, ("Mine", "m", {}, []), ("Dense", "d", {"activation": "f"}, [])
    )

    assert custom_parts(model, ["f"]) == [
        ("lambda_", "lambda", ["lambda", "again"]),
        ("Mine", "layer", ["m"]),
        ("f", "activation", ["d"]),
    ]


def test_states_become_inputs_and_outputs(tmp_path):
    model = chain(tmp_path, ("LSTM", "a", {"units": 4, "stateful": True}, []))
    states = make_states_explicit(model)

    assert [(each["output"], each["shape"]) for each in states] == [
        ("next_a_state_0", [2, 4]),
        ("next_a_state_1", [2, 4]),
    ]
    assert len(model.model["graph"]["outputs"]) == 3
