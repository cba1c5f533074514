"""In Keras 3: the model that a translated description stands for, saved as a .keras file."""

import functools
import inspect
from typing import Any, Dict, List, Set

import keras
import numpy

from .job import Json, Refusal, answer, summary_of, users_code
from .keras_graph import flat

_OBJECTS = {
    "initializer": keras.initializers,
    "regularizer": keras.regularizers,
    "constraint": keras.constraints,
}
_OF_EVERY_LAYER = {"name", "dtype", "trainable", "activity_regularizer"}


class Builder:
    def __init__(self, layers: Dict[str, Json], code: Json) -> None:
        self._described, self._code = layers, code
        self._built: Dict[str, Any] = {}
        self.dropped: Dict[str, List[str]] = {}  # by argument, the layers that had it

    def model(self, key: str) -> Any:
        model = self._layer(key)
        for each, layer in list(self._built.items()):
            self._guarded(each, self._set_weights, each, layer)
        return model

    def _guarded(self, key: str, work: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return work(*args, **kwargs)
        except Refusal:
            raise
        except Exception as error:
            message = "The layer {name} ({kind}) can't be carried. ".format(**self._described[key])
            raise Refusal("layer", message + summary_of(error)) from error

    def _layer(self, key: str) -> Any:
        if key not in self._built:
            self._built[key] = self._guarded(key, self._new, self._described[key])
        return self._built[key]

    def _new(self, layer: Json) -> Any:
        if "graph" in layer:
            return self._from_graph(layer)
        config = dict(layer["config"], name=layer["name"], trainable=layer["trainable"])
        for name, value in config.items():
            if name.endswith("activation") and value in layer.get("functions", ()):
                config[name] = self._code[value]
        if layer["kind"] == "Lambda":
            function = self._code[config["function"]]
            return keras.layers.Lambda(function, arguments=config["arguments"], name=layer["name"])
        if layer["is_custom"]:
            return self._code[layer["kind"]].from_config(config)
        if not hasattr(keras.layers, layer["kind"]):
            raise Refusal("layer", "Keras 3 has no {kind}, which {name} is.".format(**layer))
        kind = getattr(keras.layers, layer["kind"])
        config = self._accepted(kind, config, layer["name"])
        for name, keys in layer.get("inner", {}).items():
            # Bidirectional works with a copy, which then gets the weights.
            inner = [
                self._new(self._described[k]) if "ward" in name else self._layer(k) for k in keys
            ]
            config["layer" if name == "forward_layer" else name] = (
                inner if name == "cells" else inner[0]
            )
        return kind(**config)

    def _accepted(self, kind: Any, config: Json, layer: str) -> Json:
        """Only the comparison can tell whether the others mattered to the outputs."""
        known, kept = _parameters_of(kind), {}
        for name, value in config.items():
            module = _OBJECTS.get(name.rpartition("_")[2])
            try:
                if name not in known:
                    raise ValueError(name)
                kept[name] = module.get(value) if module and value else value
            except (ValueError, TypeError):
                if value:
                    self.dropped.setdefault(name, []).append(layer)
        return kept

    def _from_graph(self, model: Json) -> Any:
        graph = model["graph"]
        tensors = {
            each["id"]: keras.Input(
                batch_shape=each["shape"], dtype=each["dtype"], name=each["name"]
            )
            for each in graph["inputs"]
        }
        inputs = list(tensors.values())
        if model["kind"] == "Sequential":
            layers = [self._layer(call["layer"]) for call in graph["calls"]]
            return keras.Sequential(inputs + layers, name=model["name"])
        masks: Json = {}  # by tensor, those that Keras 3 wouldn't work out as it was
        for call in graph["calls"]:
            results = flat(self._guarded(call["layer"], self._call, call, tensors, masks))
            tensors.update(zip(call["outputs"], results))
            output, given = call["outputs"][0], flat(call["args"])[0]
            if "mask_of" in call:
                masks[output] = _all_of([_mask(key, tensors, masks) for key in call["mask_of"]])
            elif output in graph["masked"] and given in masks:
                masks[output] = masks[given]
        outputs = [tensors[each] for each in graph["outputs"]]
        ends = _packed(inputs, graph["input_keys"]), _packed(outputs, graph["output_keys"])
        return keras.Model(*ends, name=model["name"])

    def _call(self, call: Json, tensors: Json, masks: Json) -> Any:
        args, kwargs = (_filled(call[part], tensors) for part in ("args", "kwargs"))
        layer = self._described[call["layer"]]
        if layer["kind"] != "Operation":
            built = self._layer(call["layer"])
            return built(*args, **dict(_mask_arguments(built, call, tensors, masks), **kwargs))
        if layer["config"]["function"] == "mask":
            return _mask(flat(call["args"])[0], tensors, masks)
        if layer["config"]["function"] == "slice":
            return args[0][_as_index(args[1])]
        function = getattr(keras.ops, layer["config"]["function"])
        known = inspect.signature(function).parameters  # another that is switched off can go
        return function(*args, **{k: v for k, v in kwargs.items() if k in known or v is not False})

    def _set_weights(self, key: str, layer: Any) -> None:
        described = self._described[key]
        for name, keys in described.get("inner", {}).items():
            for inner_key, inner in zip(keys, flat(getattr(layer, name))):
                self._set_weights(inner_key, inner)
        if "graph" in described and not described["trainable"]:
            layer.trainable = False
        if described.get("weights"):
            values = [numpy.load(file) for file in described["weights"]]
            if len(values) != len(layer.weights):
                raise ValueError(
                    "It has {} weights, not {}.".format(len(layer.weights), len(values))
                )
            layer.set_weights([_shaped_like(*pair) for pair in zip(values, layer.weights)])
            getattr(layer, "finalize_state", lambda: None)()


def _parameters_of(kind: Any) -> Set[str]:
    own = [each for each in kind.__mro__ if "__init__" in vars(each)][:1]
    if issubclass(kind, keras.layers.RNN):  # which pass the rest on
        own.append(keras.layers.RNN)
    return _OF_EVERY_LAYER.union(*(inspect.signature(each.__init__).parameters for each in own))


def _shaped_like(values: Any, weight: Any) -> Any:
    """Keras 1 had a dimension of one more in some."""
    is_alike = [n for n in values.shape if n != 1] == [n for n in weight.shape if n != 1]
    return values.reshape(weight.shape) if is_alike else values


def _filled(value: Any, tensors: Json) -> Any:
    if isinstance(value, list):
        return [_filled(each, tensors) for each in value]
    if not isinstance(value, dict):
        return value
    if "$tensor" in value:
        return tensors[value["$tensor"]]
    return Ellipsis if "$ellipsis" in value else {k: _filled(v, tensors) for k, v in value.items()}


def _as_index(value: Any) -> Any:
    if isinstance(value, dict):
        return slice(value.get("start"), value.get("stop"), value.get("step"))
    return tuple(map(_as_index, value)) if isinstance(value, list) else value


def _packed(tensors: List[Any], keys: List[str]) -> Any:
    if keys:
        return dict(zip(keys, tensors))
    return tensors[0] if len(tensors) == 1 else tensors


def _mask(key: str, tensors: Json, masks: Json) -> Any:
    return masks[key] if key in masks else getattr(tensors[key], "_keras_mask", None)


def _all_of(masks: List[Any]) -> Any:
    """A step counts only if it does in each."""
    given = [each for each in masks if each is not None]
    return functools.reduce(keras.ops.logical_and, given) if given else None


def _mask_arguments(layer: Any, call: Json, tensors: Json, masks: Json) -> Json:
    """A saved model keeps a mask only if it was given as an argument."""
    parameters = list(inspect.signature(layer.call).parameters)
    arguments = {}
    for name, value in dict(zip(parameters, call["args"]), **call["kwargs"]).items():
        keys = [key for key in flat(value) if isinstance(key, str) and key in tensors]
        parameter = "mask" if name == parameters[0] and "mask" in parameters else name + "_mask"
        is_needed = call.get("gets_mask") or any(key in masks for key in keys)
        if parameter in parameters and is_needed:
            found = [_mask(key, tensors, masks) for key in keys]
            arguments[parameter] = found if isinstance(value, list) else found[0]
    return arguments


def work(job: Json) -> Json:
    code, result = users_code(job["code"]), {"keras": keras.__version__, "dropped": {}}
    if "description" in job:
        missing = [name for name in job["custom"] if name not in code]
        if missing:
            raise Refusal("code-lacks", ", ".join(missing))
        builder = Builder(job["description"]["layers"], code)
        model = builder.model(job["description"]["model"])
        result["dropped"] = builder.dropped
    else:  # Keras 3 saved it, and the newest reads what an earlier one wrote
        exec(job["load"], code)
        model = code["model"]
        if job["weights"]:
            model.load_weights(job["weights"])
    if job["to"] == "keras":
        model.save(job["file"])
        return result
    from .keras_source import KerasSource

    source = KerasSource(keras, model, [])
    source.inputs = [dict(each, name=name) for each, name in zip(source.inputs, job["input_names"])]
    source.outputs = job["output_names"]
    return dict(result, graph=source.export(job["to"]), inputs=source.inputs)


if __name__ == "__main__":
    answer(work)
