"""A Keras model as data, in the form that runtime/converting/describing.py gives.

A layer has a `kind`, a `name`, and one of: a `config` with files of `weights`; a `config` with
`inner` layers, if it wraps others; a `graph`, if it is a model. A graph has `inputs`, `calls` of
layers, and `outputs`. Layers and tensors are referred to by keys, so a shared layer stands once.
"""

import copy
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy

Json = dict[str, Any]
# A step that is a function of keras.ops, and no layer.
OPERATION = "Operation"
# In the place of such a function: it gives a tensor's mask.
MASK_OF = "mask"


def tensor(key: str) -> Json:
    """As it stands among a call's arguments."""
    return {"$tensor": key}


def tensors_in(value: Any) -> list[str]:
    if isinstance(value, dict):
        return [value["$tensor"]] if "$tensor" in value else tensors_in(list(value.values()))
    return [key for each in value for key in tensors_in(each)] if isinstance(value, list) else []


class Description:
    def __init__(self, data: Json, folder: Path) -> None:
        """`folder` holds the weights' files. Neither they nor `data` are changed."""
        self.data, self._folder = copy.deepcopy(data), folder
        self.layers: dict[str, Json] = self.data["layers"]
        self._count = 0

    @property
    def model(self) -> Json:
        return self.layers[self.data["model"]]

    @property
    def models(self) -> list[Json]:
        """It and those nested in it."""
        return [layer for layer in self.layers.values() if "graph" in layer]

    def of_kind(self, pattern: str) -> list[Json]:
        """Keras' own layers alone."""
        own = (layer for layer in self.layers.values() if not layer["is_custom"])
        return [layer for layer in own if re.fullmatch(pattern, layer["kind"])]

    def calls_of(self, layer: Json) -> Iterator[tuple[Json, Json]]:
        """Each with its graph."""
        for graph in (model["graph"] for model in self.models):
            for call in list(graph["calls"]):
                if self.layers[call["layer"]] is layer:
                    yield graph, call

    def new_key(self) -> str:
        self._count += 1
        return f"new{self._count}"

    def new_layer(self, kind: str, name: str, **config: Any) -> str:
        layer = {"kind": kind, "name": name, "config": config}
        self.layers[key := self.new_key()] = layer | {"is_custom": False, "trainable": True}
        return key

    def new_call(self, layer: str, *args: Any, **kwargs: Any) -> Json:
        return {"layer": layer, "args": list(args), "kwargs": kwargs, "outputs": [self.new_key()]}

    def new_operation(self, function: str, *args: Any, **kwargs: Any) -> Json:
        return self.new_call(
            self.new_layer(OPERATION, function, function=function), *args, **kwargs
        )

    def weights_of(self, layer: Json) -> list[Any]:
        return [numpy.load(self._folder / file) for file in layer["weights"]]

    def change_weights(self, layer: Json, change: Callable[[list[Any]], list[Any]]) -> None:
        changed = change(self.weights_of(layer))
        layer["weights"] = [f"weights/{self.new_key()}.npy" for _ in changed]
        for file, values in zip(layer["weights"], changed, strict=True):
            numpy.save(self._folder / file, values)


def output_of(call: Json) -> Json:
    return tensor(call["outputs"][0])


def replace_call(graph: Json, old: Json, new: list[Json]) -> None:
    """The last of the new ones gives the tensor that the old one gave first."""
    new[-1]["outputs"][0], place = old["outputs"][0], graph["calls"].index(old)
    graph["calls"][place : place + 1] = new
