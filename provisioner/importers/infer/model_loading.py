"""The line of Python that loads a model, and the names in it that its user must supply."""

import builtins
import keyword
import re
from dataclasses import replace
from typing import NamedTuple

from provisioner.catalog.compat import has_keras_3
from provisioner.catalog.models import minors_in, model_rules, names_of, releases_with_op
from provisioner.importers.formats.models.model import Model
from provisioner.importers.infer.model_needs import ModelNeeds

_SESSION = "session = tf.compat.v1.Session()"
_GRAPH_MODE = "tf.compat.v1.disable_eager_execution()"
_LINES = {
    "keras-h5": "model = {keras}.models.load_model({path}, compile=False{options})",
    "keras-archive": "model = {keras}.models.load_model({path}, compile=False{options})",
    "keras-saved-model": "model = {keras}.models.load_model({path}, compile=False{options})",
    "keras-json": "model = {keras}.models.model_from_json(open({path}).read(){options})",
    "keras-weights": "model.load_weights({path})",
    "object-checkpoint": "model.load_weights({path})",
    "saved-model": "model = tf.compat.v2.saved_model.load({path})",
    "session-saved-model": "{session}; "
    "tf.compat.v1.saved_model.loader.load(session, {tags}, {path})",
    "graph": "{session}; tf.import_graph_def("
    "tf.compat.v1.GraphDef.FromString(open({path}, 'rb').read()), name='')",
    "text-graph": "from google.protobuf import text_format; {session}; tf.import_graph_def("
    "text_format.Parse(open({path}).read(), tf.compat.v1.GraphDef()), name='')",
    "meta-graph": "{session}; tf.compat.v1.train.import_meta_graph({path}, clear_devices=True)",
    "checkpoint": "weights = tf.train.load_checkpoint({path})",
}
_RESTORE = _LINES["meta-graph"].replace("{path}", "{meta}") + ".restore(session, {path})"


class Loading(NamedTuple):
    line: str
    custom_objects: list[str]  # which the line names, and only the model's author has
    for_training: list[str]  # those that are needed besides to train it further
    custom_ops: list[str]
    needs_code: bool  # it holds only weights: the line takes a `model` that code has built
    runs_code: bool  # that of its Lambda layers


def loading(needs: ModelNeeds, path: str, minor: str, compat: str, *, standalone: bool) -> Loading:
    """`path` is as the user would type it. `standalone`: the `keras` package is to load it."""
    model, rules = _as_loadable(needs), model_rules()
    needs = replace(needs, model=model)
    is_keras_3 = has_keras_3(minor, compat)
    keras = "keras" if standalone or is_keras_3 else "tf.keras"
    add_ons = [rules["add-ons"][package] for package in needs.add_ons]
    given = {name: value for row in add_ons for name, value in row.get("objects", {}).items()}
    usual = {n: v.format(keras=keras) for n, v in rules["globals"].items() if n in model.globals}
    custom = _custom_objects(needs)
    objects = given | {name: variable_for(name) for name in custom}
    setup = [row["setup"] for row in add_ons if "setup" in row and model.ops]
    has_code = model.pythons is not None
    is_guarded = has_code and (is_keras_3 or model.format == "keras-archive")
    if is_guarded:  # these run a Lambda's function among globals of their own
        globals_ = usual | {name: objects.pop(name) for name in custom if name in model.globals}
        setup += [f"builtins.{variable_for(name)} = {value}" for name, value in globals_.items()]
    else:
        objects |= usual
    listed = ", ".join(f"{name!a}: {value}" for name, value in objects.items())
    options = f", custom_objects={{{listed}}}" if objects else ""
    if has_code and model.format == "keras-json" and minor in minors_in(">=2.12"):
        switch = "keras.config" if is_keras_3 else "tf.keras.__internal__"
        setup.append(f"{switch}.enable_unsafe_deserialization()")
    elif is_guarded:
        options += ", safe_mode=False"
    if model.ops & names_of("contrib-op").keys() and minor.startswith("1."):
        setup.append("tf.contrib.layers")  # its ops are registered when a name in it is first used
    template = _RESTORE if model.format == "meta-graph" and model.has_weights else ""
    call = (template or _LINES[model.format]).format(
        keras=keras,
        path=repr(path),
        meta=repr(f"{path}.meta"),
        options=options,
        session=_SESSION if minor.startswith("1.") else f"{_GRAPH_MODE}; {_SESSION}",
        tags=ascii(model.tags),
    )
    if standalone and needs.standalone.startswith("1."):  # which always compiles
        call = call.replace(", compile=False" + options + ")", options + ")")
    statements = [*setup, call]
    if model.format == "keras-saved-model" and minor in minors_in("<2.2"):
        statements.append("model.optimizer = None")  # or `predict` asks for the loss
    modules = [row["module"] for row in add_ons]
    return Loading(
        "; ".join([*_imports(statements, modules), *statements]),
        custom,
        sorted(_for_training(needs) - set(custom)),
        _custom_ops(needs),
        call.startswith("model.load_weights"),
        has_code,
    )


def _as_loadable(needs: ModelNeeds) -> Model:
    """Where Keras can't rebuild the layers, the part of the model that loads without them."""
    model = needs.model
    is_stranded = bool(model.pythons) and not needs.pythons
    if model.format == "keras-saved-model" and (is_stranded or _custom_objects(needs)):
        return Model(model.path, "saved-model", ops=model.ops)
    return Model(model.path, "keras-weights") if is_stranded and model.has_weights else model


def _imports(statements: list[str], add_ons: list[str]) -> list[str]:
    code = re.sub(r"'[^']*'", "", " ".join(statements))
    usual = {"tf": "tensorflow as tf"} | {n: n for n in ("keras", "numpy", "math", "builtins")}
    used = [module for name, module in usual.items() if re.search(rf"(?<![\w.]){name}\b", code)]
    return [f"import {', '.join([*used, *add_ons])}"] if used or add_ons else []


def variable_for(name: str) -> str:
    """The model chooses the name, and it must stay a name in the line."""
    plain = re.sub(r"\W", "_", name.rpartition(">")[2], flags=re.ASCII)
    return plain if plain.isidentifier() and not keyword.iskeyword(plain) else f"_{plain}"


def _is_from_add_on(name: str) -> bool:
    return any(re.fullmatch(row["names"], name) for row in model_rules()["add-ons"].values())


def _custom_objects(needs: ModelNeeds) -> list[str]:
    model, rules = needs.model, model_rules()
    own = {*rules["own-classes"].split(), *rules["own-functions"].split()}
    # Standalone Keras 2 stopped at about the layers of 1.13. An `Attention` was someone's own.
    writers = {"1.13"} if needs.is_early_keras else set(needs.writers)
    own |= {name for name, minors in names_of("layer").items() if not writers.isdisjoint(minors)}
    own |= set(rules["keras-1-layers"].split()) if needs.is_early_keras else set()
    # Later formats say which module a class is from.
    says_whose = model.format == "keras-archive" or "new-json" in model.marks
    classes = set() if says_whose else {name for name in model.classes if "." not in name}
    names = ((classes | model.functions) - own) | model.foreign
    names |= model.globals - rules["globals"].keys() - set(dir(builtins))
    return sorted(name for name in names if not _is_from_add_on(name))


def _for_training(needs: ModelNeeds) -> set[str]:
    """Only functions: Keras' own are lower case with underscores, as theirs are."""
    own = re.compile(model_rules()["own-training-functions"])
    names = (name for name in needs.model.for_training if name[:1].islower())
    return {name for name in names if not own.fullmatch(name) and not _is_from_add_on(name)}


def _custom_ops(needs: ModelNeeds) -> list[str]:
    ops = (name for name in needs.model.ops if "." not in name and not name.startswith("_"))
    return sorted(op for op in ops if not releases_with_op(op) and not _is_from_add_on(op))
