"""Making up for each way in which Keras 3 computes otherwise. keras3.toml says where each applies.

Each function takes one layer, and returns whether it changed anything.
"""

from typing import Any

from provisioner.convert.description import (
    MASK_OF,
    Description,
    Json,
    output_of,
    replace_call,
    tensor,
    tensors_in,
)

# hard_sigmoid was x / 5 + 0.5 and is x / 6 + 0.5, each clipped to 0 and 1.
_STEEPER = 6 / 5
_MERGES = {"concat": "Concatenate", "sum": "Add", "mul": "Multiply", "ave": "Average"}


def steeper_gates(model: Description, layer: Json) -> bool:
    if layer["config"].get("recurrent_activation") != "hard_sigmoid":
        return False
    # An LSTM's weights are those of its input, forget, cell and output parts, side by side, and
    # a GRU's those of its update, reset and hidden parts.
    is_gate = [True, True, False, True] if "LSTM" in layer["kind"] else [True, True, False]

    def scaled(values: Any) -> Any:
        width = values.shape[-1] // len(is_gate)
        factors = [_STEEPER if gate else 1 for gate in is_gate for _ in range(width)]
        return (values * factors).astype(values.dtype)

    model.change_weights(layer, lambda weights: list(map(scaled, weights)))
    return True


def steeper_activation(model: Description, layer: Json) -> bool:
    if layer["config"].get("activation") != "hard_sigmoid":
        return False
    if layer["weights"]:
        # Of a separable convolution's two kernels, only one may be.
        kept = int(layer["kind"].startswith("Separable"))
        model.change_weights(layer, lambda w: w[:kept] + [each * _STEEPER for each in w[kept:]])
        return True
    scaling = model.new_layer("Rescaling", f"{layer['name']}_steeper", scale=_STEEPER)
    for graph, call in model.calls_of(layer):
        before = model.new_call(scaling, call["args"][0])
        replace_call(graph, call, [before, call | {"args": [output_of(before)]}])
    return True


def exact_gelu(model: Description, layer: Json) -> bool:
    if layer["config"]["function"] != "gelu":
        return False
    for _, call in model.calls_of(layer):
        if len(call["args"]) == 1:
            call["kwargs"].setdefault("approximate", False)
    return True


def batch_first(model: Description, layer: Json) -> bool:
    if not layer["config"].pop("time_major", False):
        return False
    for graph, call in model.calls_of(layer):
        steps = [model.new_operation("transpose", call["args"][0], [1, 0, 2])]
        steps.append(call | {"args": [output_of(steps[0])], "outputs": list(call["outputs"])})
        if layer["config"]["return_sequences"]:
            steps[1]["outputs"][0] = model.new_key()
            steps.append(model.new_operation("transpose", output_of(steps[1]), [1, 0, 2]))
        replace_call(graph, call, steps)
    return True


def upsampling_from_corners(model: Description, layer: Json) -> bool:
    """An average of n repeated pixels slides from each pixel to the next, as it used to."""
    config = layer["config"]
    if config.get("interpolation") != "bilinear":
        return False
    config["interpolation"], size = "nearest", config["size"]
    ends = [[0, size[0] - 1], [0, size[1] - 1]]
    is_last = config["data_format"] == "channels_last"
    padding = [[0, 0], *ends, [0, 0]] if is_last else [[0, 0], [0, 0], *ends]
    settings = {"pool_size": size, "strides": 1, "data_format": config["data_format"]}
    averaging = model.new_layer("AveragePooling2D", f"{layer['name']}_average", **settings)
    for graph, call in model.calls_of(layer):
        repeated = call | {"outputs": [model.new_key()]}
        padded = model.new_operation("pad", output_of(repeated), padding, mode="symmetric")
        replace_call(graph, call, [repeated, padded, model.new_call(averaging, output_of(padded))])
    return True


def two_directions(model: Description, layer: Json) -> bool:
    """A masked step used to repeat the last output, as it still does in a plain recurrent layer."""
    (forward,), (backward,) = layer["inner"]["forward_layer"], layer["inner"]["backward_layer"]
    masked = [
        (graph, call)
        for graph, call in model.calls_of(layer)
        if tensors_in(call["args"])[0] in graph["masked"]
    ]
    merge = _MERGES.get(layer["config"].get("merge_mode", ""))
    if not (masked and merge and model.layers[forward]["config"]["return_sequences"]):
        return False
    joining = model.new_layer(merge, f"{layer['name']}_merge")
    for graph, call in masked:
        states = call["kwargs"].get("initial_state", [])
        halves = states[: len(states) // 2], states[len(states) // 2 :]
        there, back = (
            model.new_call(key, call["args"][0], **({"initial_state": half} if half else {}))
            for key, half in zip((forward, backward), halves, strict=True)
        )
        last_states = call["outputs"][1:]
        there["outputs"] += last_states[: len(last_states) // 2]
        back["outputs"] += last_states[len(last_states) // 2 :]
        in_order = model.new_operation("flip", output_of(back), axis=1)
        joined = model.new_call(joining, [output_of(there), output_of(in_order)])
        joined["mask_of"] = tensors_in(call["args"])[:1]
        replace_call(graph, call, [there, back, in_order, joined])
    return True


def mask_of_all(model: Description, layer: Json) -> bool:
    changed = False
    for graph, call in model.calls_of(layer):
        given = tensors_in(call["args"])
        is_along_time = layer["kind"] == "Concatenate" and layer["config"].get("axis") == 1
        if call["outputs"][0] in graph["masked"] and "mask_of" not in call and not is_along_time:
            call["mask_of"], changed = given, True
    return changed


def mask_carried_on(model: Description, layer: Json) -> bool:
    changed = False
    for graph, call in model.calls_of(layer):
        given, output = tensors_in(call["args"])[0], call["outputs"][0]
        is_taken = any(output in tensors_in(each["args"]) for each in graph["calls"])
        if output in graph["masked"] and is_taken:
            call["mask_of"], changed = [given], True
    return changed


def mask_as_argument(model: Description, layer: Json) -> bool:
    changed = False
    for graph, call in model.calls_of(layer):
        if "initial_state" in call["kwargs"] and tensors_in(call["args"])[0] in graph["masked"]:
            call["gets_mask"] = changed = True
    return changed


def first_state_until_unmasked(model: Description, layer: Json) -> bool:
    changed = False
    for graph, call in model.calls_of(layer):
        given, states = call["args"][0], call["kwargs"].get("initial_state")
        is_masked = tensors_in(given)[0] in graph["masked"]
        if not (is_masked and states and layer["config"].get("return_sequences")):
            continue
        steps = [call | {"outputs": [model.new_key(), *call["outputs"][1:]]}]

        def step(function: str, *args: Any, steps: list[Json] = steps, **kwargs: Any) -> Json:
            steps.append(model.new_operation(function, *args, **kwargs))
            return output_of(steps[-1])

        mask = step("cast", step(MASK_OF, given), "float32")
        mask = step("flip", mask, axis=1) if layer["config"].get("go_backwards") else mask
        is_waiting = step("expand_dims", step("equal", step("cumsum", mask, axis=1), 0), -1)
        first = step("expand_dims", tensor(tensors_in(states)[0]), 1)
        step("where", is_waiting, first, output_of(steps[0]))
        steps[-1]["mask_of"], changed = tensors_in(given), True
        replace_call(graph, call, steps)
    return changed


def applied_directly(model: Description, layer: Json) -> bool:
    """These layers work on the last axis anyway."""
    (key,) = layer["inner"]["layer"]
    inner = model.layers[key]
    if not any(inner is each for each in model.of_kind("Dense|Activation|Dropout")):
        return False
    inner["name"] = layer["name"]
    for _, call in model.calls_of(layer):
        call["layer"] = key
    return True


def causal_call(model: Description, layer: Json) -> bool:
    if not layer["config"].pop("causal", False):
        return False
    for _, call in model.calls_of(layer):
        call["kwargs"]["use_causal_mask"] = True
    return True
