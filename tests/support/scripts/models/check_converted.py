"""Run converted models on the inputs that zoo.py kept, and print each one's largest difference.

Standard input has a JSON object: for each of zoo.py's .npz files, what `provision convert` said.
"""

import json
import sys

import numpy


class Converted:
    def __init__(self, answer, count_of_inputs):
        self.answer, self.loaded = answer, {}
        exec(answer["load"], self.loaded)
        states = answer["inputs"][count_of_inputs:]
        self.states = {each["name"]: numpy.zeros(each["shape"], "float32") for each in states}

    def by_name(self, given):
        if self.answer["format"] == "tflite":
            return self.loaded["run"](**given)
        session = self.loaded["session"]
        return dict(zip([each.name for each in session.get_outputs()], session.run(None, given)))

    def predict(self, inputs):
        if self.answer["format"] == "keras":
            outputs = self.loaded["model"].predict_on_batch(inputs if inputs[1:] else inputs[0])
            return outputs if isinstance(outputs, list) else [outputs]
        specs, results = self.answer["inputs"], []
        step = specs[0]["shape"][0] or len(inputs[0])
        for start in range(0, len(inputs[0]), step):
            rows = [each[start : start + step] for each in inputs]
            given = {spec["name"]: each.astype(spec["dtype"]) for spec, each in zip(specs, rows)}
            results.append(self.by_name({**given, **self.states}))
        self.states = {name: results[-1]["next_" + name] for name in self.states}
        names = self.answer["outputs"]
        return [numpy.concatenate([each[name] for each in results]) for name in names]


def largest_difference(file, answer):
    arrays, differences = numpy.load(file), []
    inputs = [arrays[name] for name in arrays.files if name.startswith("input_")]
    model = Converted(answer, len(inputs))
    for call in range(2):
        expected = [arrays[name] for name in arrays.files if name.startswith(f"output_{call}_")]
        actual = model.predict(inputs)
        assert [each.shape for each in expected] == [each.shape for each in actual], file
        differences += [abs(old - new).max() / abs(old).max() for old, new in zip(expected, actual)]
    return float(numpy.max(differences))


sys.path.insert(0, ".")  # for a file of --code
print(
    json.dumps(
        {file: largest_difference(file, each) for file, each in json.load(sys.stdin).items()}
    )
)
