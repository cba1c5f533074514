"""Taking a description of a Keras 1 or 2 model to Keras 3. keras3.toml holds the differences."""

from typing import Any, NamedTuple

from provisioner.catalog.data import load
from provisioner.catalog.releases import version_key
from provisioner.convert import keras1, rewrites
from provisioner.convert.description import OPERATION, Description, Json, tensor, tensors_in
from provisioner.errors import ProvisionError
from provisioner.reporting import some_of
from provisioner.runtime.converting.job import function_name

RECURRENT = "(Conv)?LSTM(.D)?|GRU|SimpleRNN|RNN|Bidirectional"
_OP_LAYERS = "TFOpLambda|SlicingOpLambda|TensorFlowOpLayer"


class Origin(NamedTuple):
    """The Keras that described it."""

    tensorflow: str  # a minor version
    standalone: str  # the version of the `keras` package, unless it was tf.keras


class CustomPart(NamedTuple):
    """Something that only the user's code can supply."""

    name: str
    kind: str  # lambda, layer or activation
    layers: list[str]


def translate(model: Description, origin: Origin) -> list[str]:
    """Changes the description. Returns what the user should know of that."""
    is_keras_1 = origin.standalone.startswith("1.")
    _rename(model, is_keras_1)
    if is_keras_1:
        keras1.update_layouts(model)
    _update_merges(model)
    _update_operations(model)
    _update_calls(model)
    notes = _make_up_for_differences(model, origin)
    for layer in model.of_kind(".*"):
        _drop_what_is_idle(layer)
    for each in model.models:
        each["kind"] = "Sequential" if _is_sequential(model, each) else "Functional"
    return notes + _make_names_valid(model)


def _rename(model: Description, is_keras_1: bool) -> None:
    facts = load("keras3")
    for layer in model.of_kind(".*"):
        layer["kind"] = facts["kinds"].get(layer["kind"], layer["kind"])
    tables = [facts["keras-1-arguments"]] if is_keras_1 else []
    for pattern, names in (row for table in [*tables, facts["arguments"]] for row in table.items()):
        for layer in model.of_kind(pattern):
            config = layer.get("config", {})
            for old in names.keys() & config.keys():
                config[names[old]] = config.pop(old)
            config.pop("", None)
    for layer in model.of_kind(".*"):
        config = layer.get("config", {})
        for name, values in facts["values"].items():
            if isinstance(config.get(name), str):
                config[name] = values.get(config[name], config[name])
    for layer in model.of_kind("BatchNormalization"):
        if isinstance(layer["config"]["axis"], list):
            (layer["config"]["axis"],) = layer["config"]["axis"][:1]


def _update_merges(model: Description) -> None:
    for layer in model.of_kind("Merge"):
        config = layer["config"]
        if not isinstance(config["mode"], str) or config["mode"] not in load("keras3")["merges"]:
            raise _cant_carry(layer, "it merges by a function of its own")
        layer["kind"] = load("keras3")["merges"][config["mode"]]
        settings = {
            "Concatenate": {"axis": config["concat_axis"]},
            "Dot": {"axes": config["dot_axes"]},
        }
        layer["config"] = settings.get(layer["kind"], {})


def _update_operations(model: Description) -> None:
    facts = load("keras3")
    known = {old: new for new, names in facts["operations"].items() for old in names.split()}
    for layer in model.of_kind(_OP_LAYERS):
        function = layer["config"].get("function", "").removeprefix("compat.v1.")
        if function not in known:
            raise _cant_carry(layer, f"it calls TensorFlow's {function}")
        layer |= {"kind": OPERATION, "config": {"function": known[function]}}
        for _, call in model.calls_of(layer):
            given = {name: value for name, value in call["kwargs"].items() if name != "name"}
            if "slice_spec" in given:
                call["args"].append(given.pop("slice_spec"))
            renamed = facts["operation-arguments"]
            call["kwargs"] = {renamed.get(name, name): value for name, value in given.items()}


def _update_calls(model: Description) -> None:
    for graph in (each["graph"] for each in model.models):
        for call in graph["calls"]:
            call["kwargs"] = {k: value for k, value in call["kwargs"].items() if value is not None}
    for layer in model.of_kind(RECURRENT):
        for _, call in model.calls_of(layer):
            if isinstance(call["args"][0], list):  # the sequence, and then the first states
                call["args"][0], *states = call["args"][0]
                call["kwargs"] |= {"initial_state": states} if states else {}


def _make_up_for_differences(model: Description, origin: Origin) -> list[str]:
    notes = []
    for row in load("keras3")["differences"].values():
        if not _still_differed(row, origin):
            continue
        changed = []
        for layer in model.of_kind(row["layers"]):
            layer["config"] = row.get("default", {}) | layer["config"]
            if "rewrite" in row and getattr(rewrites, row["rewrite"])(model, layer):
                changed.append(layer["name"])
        if changed and "said" in row:
            notes.append(row["said"].format(layers=some_of(changed, 3)))
    return notes


def _still_differed(row: Json, origin: Origin) -> bool:
    if origin.standalone:
        version, changed_in = origin.standalone, row.get("until-keras")
    else:
        version, changed_in = origin.tensorflow, row.get("until")
    return not changed_in or version_key(version) < version_key(changed_in)


def _drop_what_is_idle(layer: Json) -> None:
    config = layer.get("config", {})
    for name in [*load("keras3")["idle"].split(), "name", "trainable"]:
        if layer["kind"] != "Lambda":
            config.pop(name, None)
    policy = config.pop("dtype", None)
    policy = policy["config"]["name"] if isinstance(policy, dict) else policy
    if policy and "float" in policy:
        config["dtype"] = policy
    for value in config.values():  # such as an initializer
        if isinstance(value, dict) and isinstance(value.get("config"), dict):
            for name in value.keys() - {"class_name", "config"}:
                del value[name]
            value["config"].pop("dtype", None)


def _is_sequential(model: Description, layer: Json) -> bool:
    """Whether it was one, and still is a plain chain of layers."""
    graph = layer["graph"]
    last = [each["id"] for each in graph["inputs"]]
    for call in graph["calls"]:
        is_plain = "mask_of" not in call and not any(call["kwargs"].values())
        is_layer = model.layers[call["layer"]]["kind"] != OPERATION
        if not (is_plain and is_layer and call["args"] == list(map(tensor, last))):
            return False
        last = call["outputs"]
    return bool(layer["kind"] == "Sequential" and tensors_in(graph["calls"][0]["args"]))


def _make_names_valid(model: Description) -> list[str]:
    inputs = [each for owner in model.models for each in owner["graph"]["inputs"]]
    named = [*model.layers.values(), *inputs]
    taken, renamed = {each["name"] for each in named}, {}
    for each in named:
        if "/" in each["name"] and each["name"] not in renamed:
            new = each["name"].replace("/", "_")
            while new in taken:
                new += "_"
            renamed[each["name"]] = new
            taken.add(new)
        each["name"] = renamed.get(each["name"], each["name"])
    if not renamed:
        return []
    old, new = next(iter(renamed.items()))
    return [f"Keras 3 allows no / in names, so each is now _, as in {new} for {old}."]


def _cant_carry(layer: Json, why: str) -> ProvisionError:
    message = f"The layer {layer['name']} can't be carried to Keras 3, since {why}."
    return ProvisionError("convert-unsupported", message)


def custom_parts(model: Description, functions: list[str]) -> list[CustomPart]:
    """Names what the user's code must define, and marks the layers that are to use it.

    `functions` are the names in the file that aren't Keras' own.
    """
    parts: dict[Any, CustomPart] = {}

    def needs(key: Any, name: str, kind: str, layer: Json) -> str:
        part = parts.setdefault(key, CustomPart(name, kind, []))
        part.layers.append(layer["name"])
        return part.name

    for layer in model.layers.values():
        config = layer.get("config", {})
        if layer["is_custom"] and "graph" not in layer:
            needs(layer["kind"], layer["kind"], "layer", layer)
        elif layer["kind"] == "Lambda":
            # Layers with the same code share a function, which is named after the first.
            code, is_named = config["function"], config.get("function_type") == "function"
            name = code if is_named else function_name(layer["name"])
            function = needs(repr(code), name, "lambda", layer)
            layer["config"] = {"function": function, "arguments": config.get("arguments") or {}}
        layer["functions"] = [
            needs(value, value, "activation", layer)
            for name, value in config.items()
            if name.endswith("activation") and value in functions
        ]
    return list(parts.values())
