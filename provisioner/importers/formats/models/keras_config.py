"""The JSON in which Keras describes a model's layers, and how it was compiled."""

import base64
import binascii
import json
from collections.abc import Iterator
from typing import Any

from provisioner.importers.formats.models.bytecode import read_function
from provisioner.importers.formats.models.model import Model

_LAMBDAS = {"function": "function_type", "output_shape": "output_shape_type", "mask": "mask_type"}
_MAX_BYTECODE = 100_000


def parse(text: str | bytes) -> dict[str, Any] | None:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def read_layers(description: dict[str, Any], model: Model) -> None:
    read_training(description.pop("compile_config", None), model)
    functions: set[str] = set()
    for each in _objects(description):
        name, config = _name_of(each), each.get("config")
        if each["class_name"] == "function":
            model.functions.add(name)
        elif not name.startswith("__"):
            package = str(each.get("module") or "keras").partition(".")[0]
            is_foreign = package not in ("keras", "keras_core", "tf_keras")
            (model.foreign if is_foreign else model.classes).add(name)
        if not isinstance(config, dict):
            continue
        model.classes |= {f"{name}.{argument}" for argument in config if name in model.classes}
        model.functions |= {
            value
            for key, value in config.items()
            if key in ("activation", "recurrent_activation") and isinstance(value, str)
        }
        model.has_lambda |= name in ("__lambda__", "Lambda")
        if name == "__lambda__":
            functions.add(str(config.get("code")))
        elif name == "Lambda":
            functions.update(_lambdas(config, model))
    for text in functions:
        _read_bytecode(text, model)


def read_training(description: Any, model: Model) -> None:
    """Of functions, those alone that are listed as the loss or as metrics."""
    if isinstance(description, dict):
        names = (_name_of(each) for each in _objects(description))
        model.for_training |= {name for name in names if not name.startswith("__")}
        for value in _values([description.get("loss"), description.get("metrics")], into=False):
            model.for_training |= {value} if isinstance(value, str) else set()


def _values(value: Any, *, into: bool = True) -> Iterator[Any]:
    """`into`: also those inside the objects that it describes."""
    pending = [value]
    while pending:
        yield (value := pending.pop())
        if isinstance(value, dict) and (into or "class_name" not in value):
            pending += value.values()
        elif isinstance(value, list):
            pending += value


def _objects(description: Any) -> Iterator[dict[str, Any]]:
    dicts = (value for value in _values(description) if isinstance(value, dict))
    return (each for each in dicts if isinstance(each.get("class_name"), str))


def _name_of(each: dict[str, Any]) -> str:
    """The name under which Keras looks it up."""
    if each["class_name"] == "function":
        return str(each.get("config"))
    registered = str(each.get("registered_name"))
    return registered if ">" in registered else str(each["class_name"])


def _lambdas(config: dict[str, Any], model: Model) -> Iterator[str]:
    for key, kind in _LAMBDAS.items():
        value = config.get(key)
        if isinstance(value, dict):  # a SavedModel's way of writing a tuple
            value = value.get("items")
        if config.get(kind) == "lambda" and value:
            yield str(value[0] if isinstance(value, list) else value)
        elif config.get(kind) == "function" and isinstance(value, str):
            model.functions.add(value)


def _read_bytecode(text: str, model: Model) -> None:
    if len(text) > _MAX_BYTECODE:
        return
    try:
        data = base64.b64decode(text.replace("\n", ""), validate=True)
    except (binascii.Error, ValueError):  # early versions of Keras wrote the bytes as characters
        data = text.encode("raw_unicode_escape")
    if function := read_function(data):
        model.pythons = function.pythons & (model.pythons or function.pythons) or model.pythons
        model.globals |= function.globals
