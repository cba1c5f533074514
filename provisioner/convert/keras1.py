"""What Keras 1 laid out otherwise than Keras 2: its weights, and a few of its arguments."""

from functools import partial
from typing import Any

import numpy

from provisioner.convert.description import Description, Json

_SIZES = {"Conv3D": ("kernel_dim1", "kernel_dim2", "kernel_dim3")}
# It kept each gate's kernel, recurrent kernel and bias apart, and an LSTM's cell before its forget.
_GATES = {"LSTM": (0, 2, 1, 3), "GRU": (0, 1, 2)}


def update_layouts(model: Description) -> None:
    for layer in model.of_kind(".*Conv[23]D"):
        _update_convolution(model, layer)
    for layer in model.of_kind("LSTM|GRU"):
        gates = _GATES[layer["kind"]]
        if len(layer["weights"]) == 3 * len(gates):
            model.change_weights(layer, partial(_joined, gates=gates))


def _joined(weights: list[Any], gates: tuple[int, ...]) -> list[Any]:
    parts = ([weights[3 * gate + part] for gate in gates] for part in range(3))
    return [numpy.concatenate(each, axis=-1) for each in parts]


def _update_convolution(model: Description, layer: Json) -> None:
    config = layer["config"]
    sizes = _SIZES.get(layer["kind"], ("nb_row", "nb_col"))
    config["kernel_size"] = [config.pop(name) for name in sizes]
    if config["data_format"] == "channels_first":  # its kernels began with the outputs and inputs
        axes = [*range(2, len(sizes) + 2), 1, 0]
        model.change_weights(layer, lambda w: [w[0].transpose(axes), *w[1:]])
