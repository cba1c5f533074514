"""A stateful model for a format that keeps no state: the states become inputs and outputs."""

from provisioner.convert.description import Description, Json, tensor
from provisioner.convert.keras3 import RECURRENT


def make_states_explicit(model: Description) -> list[Json]:
    """For the layers at the top of a translated model. Returns each new input, with its output."""
    graph, states = model.model["graph"], []
    for call in graph["calls"]:
        layer = model.layers[call["layer"]]
        directions = _directions(model, layer)
        if not directions or not directions[0]["config"].get("stateful"):
            continue
        sizes = [
            each["config"]["units"]
            for each in directions
            for _ in range(2 if each["kind"] == "LSTM" else 1)
        ]
        new = [_state(model, f"{layer['name']}_state_{n}", size) for n, size in enumerate(sizes)]
        call["kwargs"]["initial_state"] = [tensor(each["id"]) for each in new]
        call["gets_mask"] = True  # as keras3.toml says of a layer with first states
        if not directions[0]["config"].get("return_state"):
            call["outputs"] += [model.new_key() for _ in new]
        for each in directions:
            each["config"] |= {"stateful": False, "return_state": True}
        graph["outputs"] += call["outputs"][-len(new) :]
        graph["inputs"] += new
        states += new
    model.model["kind"], graph["input_keys"], graph["output_keys"] = "Functional", [], []
    return states


def _directions(model: Description, layer: Json) -> list[Json]:
    """The recurrent layers with a number of units that it is, or holds."""
    if not any(layer is each for each in model.of_kind(RECURRENT)):
        return []
    inner = [model.layers[key] for keys in layer.get("inner", {}).values() for key in keys]
    return [each for each in inner or [layer] if "units" in each["config"]]


def _state(model: Description, name: str, size: int) -> Json:
    batch = model.model["graph"]["inputs"][0]["shape"][0]
    state = {"id": model.new_key(), "name": name, "shape": [batch, size], "dtype": "float32"}
    return state | {"output": f"next_{name}"}
