"""Run a converted model on the inputs that zoo.py kept, and print its largest difference.

python check_converted.py ARRAYS.npz < the JSON of `provision convert`
"""

import json
import sys

import numpy

answer, arrays = json.load(sys.stdin), numpy.load(sys.argv[1])
inputs = [arrays[name] for name in arrays.files if name.startswith("input_")]
specs, loaded = answer["inputs"], {}
exec(answer["load"], loaded)
states = {each["name"]: numpy.zeros(each["shape"], "float32") for each in specs[len(inputs) :]}


def by_name(given):
    if answer["format"] == "tflite":
        return loaded["run"](**given)
    names = [each.name for each in loaded["session"].get_outputs()]
    return dict(zip(names, loaded["session"].run(None, given), strict=True))


def predict():
    if answer["format"] == "keras":
        outputs = loaded["model"].predict_on_batch(inputs if inputs[1:] else inputs[0])
        return outputs if isinstance(outputs, list) else [outputs]
    step, results = specs[0]["shape"][0] or len(inputs[0]), []
    for start in range(0, len(inputs[0]), step):
        rows = zip(specs, inputs, strict=False)
        given = {spec["name"]: each[start:][:step].astype(spec["dtype"]) for spec, each in rows}
        results.append(by_name(given | states))
    states.update({name: results[-1][f"next_{name}"] for name in states})
    return [numpy.concatenate([each[name] for each in results]) for name in answer["outputs"]]


differences = []
for call in range(2):
    expected = [arrays[name] for name in arrays.files if name.startswith(f"output_{call}_")]
    for old, new in zip(expected, predict(), strict=True):
        assert old.shape == new.shape, (old.shape, new.shape)
        differences.append(abs(old - new).max() / abs(old).max())
print(numpy.max(differences))
