"""In a fresh process: load the converted file with the line that the user gets, and run it."""

import os
import sys
from typing import Any, Callable, Dict, Iterator

import numpy

from .job import Case, Json, answer, read_cases, write_cases
from .keras_graph import calls_of, flat, graph_of


def _loaded(job: Json) -> Json:
    if job["code"]:
        sys.path.insert(0, os.path.dirname(job["code"]))
    names: Json = {}
    exec(job["load"], names)
    return names


def _for_keras(model: Any, case: Case) -> Any:
    import tensorflow as tf

    values = [tf.constant(each) if each.dtype == object else each for each in case]
    keys = getattr(model, "_inputs_struct", None)
    if isinstance(keys, dict):
        return dict(zip(sorted(keys), values))
    return values[0] if len(values) == 1 else values


def _texts_decoded(given: Json) -> Json:
    decode = numpy.vectorize(lambda text: text.decode() if isinstance(text, bytes) else text, "O")
    return {name: decode(each) if each.dtype == object else each for name, each in given.items()}


def _by_name(job: Json) -> Callable[[Json], Json]:
    """The result as a function from its inputs to its outputs."""
    loaded = _loaded(job)
    if job["to"] == "tflite":
        return lambda given: dict(loaded["run"](**given))
    session = loaded["session"]
    names = [output.name for output in session.get_outputs()]
    return lambda given: dict(zip(names, session.run(None, _texts_decoded(given))))


def _outputs(job: Json) -> Iterator[Case]:
    cases = read_cases("inputs.npz")
    if job["to"] == "keras":
        model = _loaded(job)["model"]
        yield from (flat(model.predict_on_batch(_for_keras(model, case))) for case in cases)
        return
    run = _by_name(job)
    states = {each["name"]: numpy.zeros(each["shape"], each["dtype"]) for each in job["states"]}
    for case in cases:
        rows = (
            [[each[n : n + 1] for each in case] for n in range(len(case[0]))]
            if job["batch"]
            else [case]
        )
        results = [run(dict(states, **dict(zip(job["inputs"], row)))) for row in rows]
        states = {each["name"]: results[-1][each["output"]] for each in job["states"]}
        parts = [[result[name] for result in results] for name in job["outputs"]]
        yield [each[0] if len(each) == 1 else numpy.concatenate(each) for each in parts]


def _inside_keras(job: Json, case: Case) -> Case:
    import keras

    model = _loaded(job)["model"]
    outputs = [call.outputs[0] for call in calls_of(model)]
    inside = keras.Model(graph_of(model).inputs, outputs)
    return flat(inside.predict_on_batch(_for_keras(inside, case)))


def _inside_onnx(job: Json, given: Json) -> Case:
    import onnx
    import onnxruntime

    model = onnx.load(job["file"])
    known = {output.name for output in model.graph.output}
    inner = [
        name for node in model.graph.node for name in node.output if name and name not in known
    ]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in inner)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return list(session.run(None, _texts_decoded(given)))


def _inside_tflite(job: Json, given: Json) -> Case:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(job["file"], experimental_preserve_all_tensors=True)
    interpreter.get_signature_runner()(**given)
    values = []
    for tensor in interpreter.get_tensor_details():
        try:
            values.append(interpreter.get_tensor(tensor["index"]))
        except ValueError:  # it holds nothing
            continue
    return values


def _inside(job: Json) -> Case:
    """Every tensor of the file, for one case. With a fixed batch, for that case's first row."""
    case = read_cases("inputs.npz")[job["case"]]
    if job["to"] == "keras":
        return _inside_keras(job, case)
    given = {each["name"]: numpy.zeros(each["shape"], each["dtype"]) for each in job["states"]}
    given.update(zip(job["inputs"], [each[:1] for each in case] if job["batch"] else case))
    readers: Dict[str, Any] = {"onnx": _inside_onnx, "tflite": _inside_tflite}
    return list(readers[job["to"]](job, given))


def work(job: Json) -> Json:
    if "case" in job:
        floats = [
            each for each in _inside(job) if getattr(each, "dtype", None) in ("float32", "float64")
        ]
        write_cases("inside.npz", [floats])
    else:
        write_cases("results.npz", list(_outputs(job)))
    return {}


if __name__ == "__main__":
    answer(work)
