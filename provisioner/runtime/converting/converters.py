"""The makers' converters, each given a frozen graph or a SavedModel."""

import sys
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
    """By its command line, since its functions lose a SavedModel's constants and tables."""
    import tf2onnx.convert

    graph = job["graph"]
    options = {"output": job["file"], "opset": str(job["opset"])}
    if "frozen" in graph:
        options["graphdef"] = graph["frozen"]
        shapes = (str([size or -1 for size in each["shape"]]) for each in job["inputs"])
        shapes_as_typed = [shape.replace(" ", "").replace("[]", "") for shape in shapes]
        options["inputs"] = ",".join(map("".join, zip(graph["input_tensors"], shapes_as_typed)))
        options["outputs"] = ",".join(graph["output_tensors"])
        options["rename-inputs"] = ",".join(each["name"] for each in job["inputs"])
        options["rename-outputs"] = ",".join(job["outputs"])
    else:
        options["saved-model"] = graph["saved_model"]
        options["signature_def"] = graph["signatures"][0]
    sys.argv[1:] = ["--{}={}".format(*option) for option in options.items()]
    tf2onnx.convert.main()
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
