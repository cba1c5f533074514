"""A frozen graph or a SavedModel, loaded by the TensorFlow that saved it."""

import re
import zlib
from typing import Any, List, Tuple

import numpy
import tensorflow as tf

from .job import Case, Json, Refusal

IS_TF1 = tf.__version__.startswith("1.")
v1 = getattr(getattr(tf, "compat", None), "v1", tf)
_SERVING = "serving_default"
_MOST_EARLIER = 40
_NEVER_OUTPUTS = {"Const", "NoOp", "Placeholder", "PlaceholderWithDefault", "Assert", "Switch"}
_ONLY_IN_TRAINING = re.compile(r"Apply|Assign|SaveV2|Summary|Queue|Iterator")


def plain_names(names: List[str]) -> List[str]:
    """Ones that differ, and that a signature can have."""
    plain: List[str] = []
    for name in names:
        name = re.sub(r"^(?=\d)", "x", re.sub(r"[^A-Za-z0-9_]", "_", re.sub(r":0$", "", name)))
        while name.lower() in map(str.lower, plain):
            name += "_1"
        plain.append(name)
    return plain


def specs_of(inputs: List[Json], batch: Any = None) -> List[Any]:
    """`batch` takes the place of an open first dimension."""
    shapes = [
        [each["shape"][0] or batch, *each["shape"][1:]] if each["shape"] else [] for each in inputs
    ]
    return [
        tf.TensorSpec(shape, each["dtype"], each["name"]) for shape, each in zip(shapes, inputs)
    ]


def write_frozen(session: Any, inputs: List[Any], outputs: List[Any]) -> Json:
    """The graph with its variables as constants, for a converter."""
    ends = [tensor.op.name for tensor in outputs + inputs]
    frozen = v1.graph_util.convert_variables_to_constants(session, session.graph_def, ends)
    for node in frozen.node:
        node.device = ""
        if node.op == "PlaceholderWithDefault" and node.name not in ends:  # such as Keras' phase
            node.op = "Identity"
            node.attr["T"].type = node.attr["dtype"].type
            del node.attr["dtype"], node.attr["shape"]
    with open("frozen.pb", "wb") as file:
        file.write(frozen.SerializeToString())
    names = [[tensor.name for tensor in tensors] for tensors in (inputs, outputs)]
    return {"frozen": "frozen.pb", "input_tensors": names[0], "output_tensors": names[1]}


def _spec(name: str, tensor: Any) -> Json:
    shape = None if tensor.shape.ndims is None else tensor.shape.as_list()
    return {"name": name, "shape": shape, "dtype": tensor.dtype.name}


def _signature_among(keys: List[str], notes: List[str]) -> str:
    keys = sorted(key for key in keys if not key.startswith("__"))
    if not keys:
        raise Refusal("no-signature", "It has no signature, which would say how to call it.")
    key = _SERVING if _SERVING in keys else keys[0]
    if keys[1:]:
        notes.append("Of its signatures {}, only {} is carried.".format(", ".join(keys), key))
    return key


def _tensors_before(outputs: List[Any]) -> List[Any]:
    """The float tensors that lead to them, the nearest last. None from inside a loop."""
    found: List[Any] = []
    waiting: List[Any] = list(outputs)
    while waiting and len(found) < _MOST_EARLIER:
        tensor = waiting.pop(0)
        is_computed = tensor.op.inputs and tensor.op.type not in ("ReadVariableOp", "Identity")
        if is_computed and tensor.dtype.is_floating and all(tensor is not each for each in found):
            found.append(tensor)
        if tensor.op.type not in ("Exit", "Merge", "Shape"):
            waiting += list(tensor.op.inputs)
    return found[::-1]


class SessionSource:
    """As TensorFlow 1 has them."""

    is_stateful = is_recurrent = False

    def __init__(self, job: Json) -> None:
        self.notes: List[str] = []
        graph = tf.Graph()
        with graph.as_default():
            self.session = v1.Session(graph=graph, config=v1.ConfigProto(allow_soft_placement=True))
            ends = self._from_signature(job) if job["tags"] else self._from_graph(job)
        self._inputs, self._outputs = ([tensor for _, tensor in pairs] for pairs in ends)
        names = plain_names([name for pairs in ends for name, _ in pairs])
        self.inputs = [_spec(name, tensor) for name, tensor in zip(names, self._inputs)]
        self.outputs = names[len(self._inputs) :]

    def _from_signature(self, job: Json) -> List[List[Tuple[str, Any]]]:
        loaded = v1.saved_model.loader.load(
            self.session, job["tags"], job["path"], clear_devices=True
        )
        signature = loaded.signature_def[_signature_among(list(loaded.signature_def), self.notes)]
        named = self.session.graph.get_tensor_by_name
        return [
            [(key, named(part[key].name)) for key in sorted(part)]
            for part in (signature.inputs, signature.outputs)
        ]

    def _from_graph(self, job: Json) -> List[List[Tuple[str, Any]]]:
        """Its outputs are what nothing else takes, and its inputs the placeholders before those."""
        definition = _read_graph(job["path"], job["format"] == "text-graph")
        if any(node.op in ("Variable", "VariableV2", "VarHandleOp") for node in definition.node):
            raise Refusal("not-frozen", "Its weights are in a checkpoint, and not in the graph.")
        for node in definition.node:
            node.device = ""
            self._fix_switch_for_training(node)
        tf.import_graph_def(definition, name="")
        operations = self.session.graph.get_operations()
        waited_for = {each.name for op in operations for each in op.control_inputs}
        outputs = [
            op.outputs[0]
            for op in operations
            if op.outputs and op.inputs and not any(each.consumers() for each in op.outputs)
            if op.type not in _NEVER_OUTPUTS and not _ONLY_IN_TRAINING.search(op.type)
            if op.name not in waited_for
        ]
        inputs = [op.outputs[0] for op in operations if op.type == "Placeholder"]
        inputs = [tensor for tensor in inputs if tensor.consumers()]
        return [[(tensor.name, tensor) for tensor in tensors] for tensors in (inputs, outputs)]

    def _fix_switch_for_training(self, node: Any) -> None:
        """Such an input gets the value that it has in a prediction."""
        if node.op != "Placeholder" or node.attr["shape"].shape.dim:
            return
        is_flag = node.attr["dtype"].type == tf.bool.as_datatype_enum
        if is_flag or re.search(r"keep_?(prob|rate)", node.name):
            value = False if is_flag else 1.0
            node.op = "Const"
            del node.attr["shape"]
            node.attr["value"].tensor.CopyFrom(v1.make_tensor_proto(value, node.attr["dtype"].type))
            self.notes.append("The input {} is fixed at {}.".format(node.name, value))

    def run(self, case: Case) -> Case:
        return list(self.session.run(self._outputs, dict(zip(self._inputs, case))))

    def reset(self) -> None:
        pass

    def earlier(self, case: Case) -> Tuple[List[str], Case]:
        tensors = _tensors_before(self._outputs)
        values = self.session.run(tensors, dict(zip(self._inputs, case)))
        return [tensor.op.name for tensor in tensors], values

    def export(self, to: str) -> Json:
        return write_frozen(self.session, self._inputs, self._outputs)


def _read_graph(path: str, is_text: bool) -> Any:
    from google.protobuf import text_format

    with open(path, "rb") as file:
        data = file.read()
    return text_format.Parse(data, v1.GraphDef()) if is_text else v1.GraphDef.FromString(data)


class SignatureSource:
    """A SavedModel of TensorFlow 2."""

    is_stateful = is_recurrent = False

    def __init__(self, job: Json) -> None:
        self.notes: List[str] = []
        self._path: str = job["path"]
        self._loaded = tf.compat.v2.saved_model.load(self._path, job["tags"])
        self._key = _signature_among(list(self._loaded.signatures), self.notes)
        self._function = self._loaded.signatures[self._key]
        self._first_checksums = self._checksums()
        specs = self._function.structured_input_signature[1]
        self._keys = sorted(specs)
        self.inputs = [_spec(key, specs[key]) for key in self._keys]
        self.outputs = sorted(self._function.structured_outputs)

    def run(self, case: Case) -> Case:
        results = self._function(**dict(zip(self._keys, map(tf.constant, case))))
        return [numpy.asarray(results[name]) for name in self.outputs]

    def reset(self) -> None:
        """No converter carries a state that the graph keeps for itself."""
        if self._checksums() != self._first_checksums:
            raise Refusal("keeps-state", "Its graph changes its own variables at each call.")

    def _checksums(self) -> List[int]:
        values = (numpy.asarray(each.numpy()) for each in self._function.variables)
        return [zlib.crc32(each.tobytes()) for each in values]

    def earlier(self, case: Case) -> Tuple[List[str], Case]:
        from tensorflow.python.framework import convert_to_constants

        frozen = convert_to_constants.convert_variables_to_constants_v2(self._function)
        tensors = _tensors_before(frozen.outputs)
        by_name = {each["name"].lower(): values for each, values in zip(self.inputs, case)}
        given = [tf.constant(by_name[tensor.op.name.lower()]) for tensor in frozen.inputs]
        values = frozen.prune(frozen.inputs, tensors)(*given)
        return [tensor.op.name for tensor in tensors], [each.numpy() for each in values]

    def export(self, to: str) -> Json:
        return {"saved_model": self._path, "signatures": [self._key]}
