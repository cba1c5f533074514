"""The calls of layers that make up a loaded Keras model, alike for every version of Keras."""

from typing import Any, Dict, List, NamedTuple

Call = NamedTuple(
    "Call",
    [
        ("layer", Any),
        ("args", List[Any]),
        ("kwargs", Dict[str, Any]),
        ("outputs", List[Any]),
        ("masks", List[Any]),  # of the outputs; None where one has no mask
    ],
)


def flat(value: Any) -> List[Any]:
    """In Keras' own order."""
    if isinstance(value, dict):
        value = [value[key] for key in sorted(value)]
    if isinstance(value, (list, tuple)):
        return [leaf for each in value for leaf in flat(each)]
    return [value]


def graph_of(model: Any) -> Any:
    """The model that holds its graph, which for some Sequentials is another. None without one."""
    for holder in (model, vars(model).get("_functional"), vars(model).get("model")):
        if _nodes_by_depth(holder):
            return holder
    return None


def _nodes_by_depth(model: Any) -> Any:
    return getattr(model, "_nodes_by_depth", None) or getattr(model, "nodes_by_depth", None)


def calls_of(model: Any) -> List[Call]:
    """Each comes after those that it takes its inputs from."""
    by_depth = _nodes_by_depth(graph_of(model))
    calls = [_call(node) for depth in sorted(by_depth, reverse=True) for node in by_depth[depth]]
    return [call for call in calls if type(call.layer).__name__ != "InputLayer"]


def _call(node: Any) -> Call:
    if hasattr(node, "operation"):  # Keras 3
        layer, args, kwargs = node.operation, node.arguments.args, node.arguments.kwargs
    elif hasattr(node, "call_args"):  # from TensorFlow 2.3
        layer, args, kwargs = node.layer, node.call_args, node.call_kwargs
    else:
        given = flat(node.input_tensors)
        layer, args = node.outbound_layer, [given[0] if len(given) == 1 else given]
        kwargs = getattr(node, "arguments", None) or {}
    outputs = flat(node.output_tensors)
    masks = flat(getattr(node, "output_masks", None) or [])
    if len(masks) != len(outputs):
        masks = [getattr(output, "_keras_mask", None) for output in outputs]
    return Call(layer, list(args), dict(kwargs), outputs, masks)


def shape_of(tensor: Any) -> List[Any]:
    shape = getattr(tensor, "_keras_shape", None) or tensor.shape
    return list(shape.as_list() if hasattr(shape, "as_list") else shape)


def dtype_of(tensor: Any) -> str:
    return str(getattr(tensor.dtype, "name", tensor.dtype))


def name_of(tensor: Any) -> str:
    """That of the layer which gives it."""
    return str(tensor._keras_history[0].name)


def all_layers(model: Any) -> List[Any]:
    """Those inside nested models and wrappers too."""
    inner = list(getattr(model, "layers", None) or [])
    inner += [getattr(model, name) for name in ("layer", "forward_layer") if hasattr(model, name)]
    return [each for layer in inner for each in [layer, *all_layers(layer)]]


def input_hints(model: Any) -> List[Dict[str, Any]]:
    """For each input, what the layers that it leads to say of its values."""
    hints: Dict[int, Dict[str, Any]] = {}
    for call in reversed(calls_of(model)):
        layer = call.layer
        layer = layer.layer if type(layer).__name__ == "TimeDistributed" else layer
        given = flat(call.args)
        if graph_of(layer):
            found = input_hints(layer)
        else:
            # What holds for its output holds for its input, unless it has weights.
            is_plain = len(given) == 1 and not getattr(layer, "weights", None)
            later = hints.get(id(call.outputs[0]), {}) if is_plain else {}
            found = [_hint(layer) or later]
        for tensor, hint in zip(given, found):
            _join(hints.setdefault(id(tensor), {}), hint)
    return [hints.get(id(tensor), {}) for tensor in graph_of(model).inputs]


def _hint(layer: Any) -> Dict[str, Any]:
    kind = type(layer).__name__
    if kind == "Embedding":
        return {"ids": int(layer.input_dim)}
    if kind == "Masking":
        return {"mask_value": float(layer.mask_value)}
    if kind in ("TextVectorization", "StringLookup"):
        words = [str(word) for word in layer.get_vocabulary()[:200] if word]
        return {"words": words, "is_one_word": kind == "StringLookup"}
    return {}


def _join(known: Dict[str, Any], more: Dict[str, Any]) -> None:
    fewest = min(each["ids"] for each in (known, more, {"ids": 1 << 62}) if "ids" in each)
    known.update(more)
    if "ids" in known:
        known["ids"] = fewest
