"""The makers' converters, each given a frozen graph or a SavedModel."""

from typing import Any, Dict, List, Tuple

import tensorflow as tf

from .graph_source import specs_of, v1
from .job import Json, answer


def _frozen(graph: Json) -> Any:
    with open(graph["frozen"], "rb") as file:
        return v1.GraphDef.FromString(file.read())


def _functions(job: Json) -> Tuple[List[Any], Any]:
    """Functions of the inputs in their order, and what keeps their variables alive.

    The last suits a batch of one best.
    """
    graph, holder = job["graph"], tf.Module()
    if "frozen" in graph:
        definition = _frozen(graph)

        def serve(*values: Any) -> Dict[str, Any]:
            given = dict(zip(graph["input_tensors"], values))
            results = tf.import_graph_def(definition, given, graph["output_tensors"], name="")
            return dict(zip(job["outputs"], results))

        return [serve], holder
    holder.loaded = tf.saved_model.load(graph["saved_model"])
    names = [each["name"] for each in job["inputs"]]

    def by_position(signature: Any) -> Any:
        return lambda *values: signature(**dict(zip(names, values)))

    return [by_position(holder.loaded.signatures[key]) for key in graph["signatures"]], holder


def to_onnx(job: Json) -> Json:
    import onnx
    import tf2onnx

    graph, names = job["graph"], [each["name"] for each in job["inputs"]]
    if "frozen" in graph:
        inputs, outputs = graph["input_tensors"], graph["output_tensors"]
        model, _ = tf2onnx.convert.from_graph_def(
            _frozen(graph),
            input_names=inputs,
            output_names=outputs,
            opset=job["opset"],
            tensors_to_rename=dict(zip(inputs + outputs, names + job["outputs"])),
        )
    else:
        (serve, *_), _holder = _functions(job)
        specs = specs_of(job["inputs"])
        function = tf.function(serve, input_signature=specs)
        model, _ = tf2onnx.convert.from_function(function, specs, opset=job["opset"])
    onnx.save(model, job["file"])
    return {"batch": None}


def to_tflite(job: Json) -> Json:
    """With built-in ops alone. For those, a loop's batch must have a known size."""
    functions, holder = _functions(job)
    is_open = any(each["shape"][:1] == [None] for each in job["inputs"])
    batches: List[Any] = [None, 1] if is_open else [None]
    for batch in batches:
        serve = tf.function(functions[-1 if batch else 0])
        function = serve.get_concrete_function(*specs_of(job["inputs"], batch))
        try:
            data = tf.lite.TFLiteConverter.from_concrete_functions([function], holder).convert()
            break
        except Exception:
            if batch == batches[-1]:
                raise
    with open(job["file"], "wb") as file:
        file.write(data)
    return {"batch": batch}


if __name__ == "__main__":
    answer(lambda job: {"onnx": to_onnx, "tflite": to_tflite}[job["to"]](job))
