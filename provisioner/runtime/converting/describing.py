"""A loaded model of Keras 1 or 2 as JSON and files of weights. convert/description.py reads it."""

import os
from typing import Any, Dict, List

import numpy

from .job import Json
from .keras_graph import Call, calls_of, dtype_of, flat, graph_of, name_of, shape_of

# The layers that hold others, each with the attributes in which it has them.
_WRAPPERS = {
    "Bidirectional": ["forward_layer", "backward_layer"],
    "TimeDistributed": ["layer"],
    "RNN": ["cell"],
    "StackedRNNCells": ["cells"],
}
_KERAS_OWN = ("keras", "tf_keras", "tensorflow", "tensorflow_core")
_UNKNOWN = object()


def describe(model: Any) -> Json:
    os.makedirs("weights", exist_ok=True)
    layers: Dict[str, Json] = {}
    return {"model": _add(model, layers), "layers": layers}


def _add(layer: Any, layers: Dict[str, Json]) -> str:
    """Returns its key. A layer that is shared is described once."""
    key, kind = str(id(layer)), type(layer).__name__
    if key in layers:
        return key
    module = type(layer).__module__
    # What Keras revives from a SavedModel has its module there, and its author's name.
    is_own = module.partition(".")[0] in _KERAS_OWN and "saved_model" not in module
    found = layers[key] = {"kind": kind, "name": layer.name, "is_custom": not is_own}
    found["trainable"] = bool(getattr(layer, "trainable", True))
    if graph_of(layer):
        found["graph"] = _graph(layer, layers)
        return key
    found["config"] = _plain(_config_of(layer), {})
    if is_own and kind in _WRAPPERS:
        found["inner"] = {
            name: [_add(each, layers) for each in flat(getattr(layer, name))]
            for name in _WRAPPERS[kind]
        }
    elif not hasattr(layer, "get_vocabulary"):
        found["weights"] = []
        for number, values in enumerate(layer.get_weights()):
            found["weights"].append("weights/{}_{}.npy".format(key, number))
            numpy.save(found["weights"][-1], values)
    return key


def _config_of(layer: Any) -> Json:
    try:
        config = dict(layer.get_config())
    except NotImplementedError:  # a custom layer needn't have one
        return {}
    if hasattr(layer, "get_vocabulary"):
        config["vocabulary"] = layer.get_vocabulary()
    if type(layer).__name__ == "TensorFlowOpLayer":
        config["function"] = layer.node_def.op
    return config


def _graph(model: Any, layers: Dict[str, Json]) -> Json:
    holder: Any = graph_of(model)
    tensors: Dict[int, str] = {}

    def new(tensor: Any) -> str:
        tensors[id(tensor)] = "{}.{}".format(id(model), len(made))
        made.append(tensor)
        return tensors[id(tensor)]

    made: List[Any] = []
    masked: List[str] = []
    inputs = [
        {"name": name_of(each), "shape": shape_of(each), "dtype": dtype_of(each), "id": new(each)}
        for each in holder.inputs
    ]
    calls = []
    for call in calls_of(model):
        calls.append(_arguments(call, tensors))
        calls[-1]["layer"] = _add(call.layer, layers)
        calls[-1]["outputs"] = [new(output) for output in call.outputs]
        masked += [out for out, mask in zip(calls[-1]["outputs"], call.masks) if mask is not None]
    keys = [getattr(holder, name, None) for name in ("_nested_inputs", "_nested_outputs")]
    input_keys, output_keys = (sorted(each) if isinstance(each, dict) else [] for each in keys)
    return {
        "inputs": inputs,
        "calls": calls,
        "outputs": [tensors[id(output)] for output in holder.outputs],
        "masked": masked,
        "input_keys": input_keys,
        "output_keys": output_keys,
    }


def _arguments(call: Call, tensors: Dict[int, str]) -> Json:
    """Keras adds some of its own, such as a mask that it has worked out. Those are left out."""
    kwargs = {name: _plain(value, tensors) for name, value in call.kwargs.items()}
    kwargs = {name: value for name, value in kwargs.items() if _UNKNOWN not in flat(value)}
    args = _plain(call.args, tensors)
    constants = getattr(call.layer, "constants", None)
    if type(call.layer).__name__ == "TensorFlowOpLayer" and constants is not None:
        args = list(args[0] if isinstance(args[0], list) else args)
        for place, value in sorted(constants.items()):
            args.insert(int(place), _plain(value, {}))
    return {"args": args, "kwargs": kwargs}


def _plain(value: Any, tensors: Dict[int, str]) -> Any:
    """As JSON, with a mark for each thing that JSON lacks."""
    if id(value) in tensors:
        return {"$tensor": tensors[id(value)]}
    if isinstance(value, dict):
        plain = {str(key): _plain(each, tensors) for key, each in value.items()}
        return {key: each for key, each in plain.items() if each is not _UNKNOWN}
    if isinstance(value, (list, tuple)):
        return [_plain(each, tensors) for each in value]
    if isinstance(value, (numpy.ndarray, numpy.generic)):
        return _plain(value.tolist(), tensors)
    if value is Ellipsis:
        return {"$ellipsis": True}
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, bytes):
        return value.decode("utf-8", "replace")
    if type(value).__name__ == "DType":
        return value.name
    if type(value).__name__ == "TensorShape":
        return value.as_list() if value.rank is not None else None
    return _plain(value.numpy(), tensors) if type(value).__name__ == "EagerTensor" else _UNKNOWN
