"""A Keras model, loaded by the Keras that saved it."""

import importlib
from typing import Any, Dict, List, Tuple

import numpy
import tensorflow as tf

from .graph_source import IS_TF1, plain_names, specs_of, write_frozen
from .job import Case, Json, users_code
from .keras_graph import (
    all_layers,
    calls_of,
    dtype_of,
    flat,
    graph_of,
    input_hints,
    name_of,
    shape_of,
)
from .old_lambdas import lambda_class


def load(job: Json) -> Tuple[Any, Any, List[str]]:
    """Returns Keras, the model, and what its user should know of how it was loaded."""
    keras = importlib.import_module(job["keras"])
    # Or the graph would hold the branches for training too. Keras 2.3's loops can't do without.
    if IS_TF1 and not (keras.__version__.startswith("2.3.") and job["is_recurrent"]):
        keras.backend.set_learning_phase(0)
    notes: List[str] = []
    names = users_code(job["code"])
    known = _usual_objects(keras, job["classes"], notes)
    known.update((name, value) for name, value in names.items() if name in job["custom"])
    if job["is_stranded"]:
        known["Lambda"] = lambda_class(job, names, keras, notes)
    utils = getattr(keras.utils, "generic_utils", keras.utils)
    utils.get_custom_objects().update(known)
    exec(job["load"], names)
    if getattr(names["model"], "model", True) is None:  # an early Sequential, until it is used
        names["model"].build()
    if job["weights"]:
        names["model"].load_weights(job["weights"])
    return keras, names["model"], notes


def _usual_objects(keras: Any, classes: List[str], notes: List[str]) -> Dict[str, Any]:
    """Names that Keras' own models use, and that it can't load by itself on a CPU."""

    def relu6(values: Any) -> Any:
        return tf.nn.relu6(values)

    def on_the_cpu(layer: Any, **settings: Any) -> Any:
        return lambda **config: layer(**dict(config, recurrent_activation="sigmoid", **settings))

    objects: Dict[str, Any] = {"relu6": relu6}
    if "CuDNNLSTM" in classes or "CuDNNGRU" in classes:
        objects["CuDNNLSTM"] = on_the_cpu(keras.layers.LSTM)
        objects["CuDNNGRU"] = on_the_cpu(keras.layers.GRU, reset_after=True)
        notes.append(
            "CuDNNLSTM and CuDNNGRU run only on a GPU. Keras loaded their weights into its "
            "ordinary LSTM and GRU, and those are what was converted and compared."
        )
    return objects


class KerasSource:
    def __init__(self, keras: Any, model: Any, notes: List[str]) -> None:
        self.keras, self.model, self.notes = keras, model, notes
        graph = graph_of(model)
        self._inputs, self._outputs = graph.inputs, graph.outputs
        names = plain_names([name_of(tensor) for tensor in graph.inputs + graph.outputs])
        self.inputs = [
            dict(hint, name=name, shape=shape_of(tensor), dtype=dtype_of(tensor))
            for name, tensor, hint in zip(names, graph.inputs, input_hints(model))
        ]
        self.outputs = names[len(graph.inputs) :]
        self.is_stateful = any(getattr(each, "stateful", False) for each in all_layers(model))
        self.is_recurrent = any(hasattr(each, "go_backwards") for each in all_layers(model))

    def _packed(self, values: List[Any]) -> Any:
        keys = getattr(self.model, "_nested_inputs", getattr(self.model, "_inputs_struct", None))
        if isinstance(keys, dict):
            return dict(zip(sorted(keys), values))
        return values[0] if len(values) == 1 else list(values)

    def run(self, case: Case, model: Any = None) -> Case:
        if not IS_TF1:
            case = [tf.constant(values) if values.dtype == object else values for values in case]
        results = (
            model.predict_on_batch(case)
            if model
            else self.model.predict_on_batch(self._packed(case))
        )
        return [numpy.asarray(each) for each in flat(results)]

    def reset(self) -> None:
        for layer in all_layers(self.model):
            if getattr(layer, "stateful", False) and hasattr(layer, "reset_states"):
                layer.reset_states()

    def earlier(self, case: Case) -> Tuple[List[str], Case]:
        """Each layer's name and its first output."""
        calls = calls_of(self.model)
        inside = self.keras.models.Model(self._inputs, [call.outputs[0] for call in calls])
        return [call.layer.name for call in calls], self.run(case, inside)

    def export(self, to: str) -> Json:
        """The graph of a prediction, for a converter."""
        if IS_TF1:
            session = self.keras.backend.get_session()
            return write_frozen(session, self._inputs, self._outputs)

        def serve(*values: Any) -> Dict[str, Any]:
            results = self.model(self._packed(list(values)), training=False)
            return dict(zip(self.outputs, flat(results)))

        specs = {"serving_default": specs_of(self.inputs)}
        if to == "tflite" and self.is_recurrent:  # a loop keeps the batch that it was traced with
            specs["single"] = specs_of(self.inputs, batch=1)
        if hasattr(self.keras, "ops"):  # Keras 3, whose variables aren't TensorFlow's
            archive = self.keras.export.ExportArchive()
            archive.track(self.model)
            for name, each in specs.items():
                archive.add_endpoint(name, serve, each)
            archive.write_out("exported")
        else:
            # Saving the model itself would trace each of its layers again, which takes minutes.
            holder, trace = tf.Module(), tf.function(serve).get_concrete_function
            holder.weights = list(self.model.variables)
            layers = all_layers(self.model)
            holder.tables = [each for each in layers if hasattr(each, "get_vocabulary")]
            signatures = {name: trace(*each) for name, each in specs.items()}
            tf.saved_model.save(holder, "exported", signatures=signatures)
        return {"saved_model": "exported", "signatures": list(specs)}
