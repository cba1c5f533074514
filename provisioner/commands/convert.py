"""`convert`: record what a model gives, convert it, compare, and only then write the file."""

import os
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from provisioner.commands.run_cached import cached_environment
from provisioner.convert.checking import Agreement, Check, Differs, require_comparable
from provisioner.convert.children import ChildFailed, Children
from provisioner.convert.description import Json
from provisioner.convert.formats import Format
from provisioner.convert.routes import Attempt, Routes
from provisioner.convert.source import Source, read_source, weights_for
from provisioner.errors import ProvisionError
from provisioner.importers.formats.models.model import Model
from provisioner.importers.infer.model_needs import needs_of
from provisioner.launch.descendants import tidied_if_killed
from provisioner.planning.plan import plan_draft
from provisioner.problems import Fix, Retry
from provisioner.project.request import Request
from provisioner.reporting import Quiet, Reporter, some_of
from provisioner.system.cache import scratch_folder
from provisioner.system.files import flush, link_or_copy, move, remove_tree
from provisioner.system.host import Host
from provisioner.system.prefix import python_in, this_platform
from provisioner.workflow.from_project import draft_from

_SEE_MORE = Fix("See the whole error", Retry(("--verbose",)))


class ConvertOptions(NamedTuple):
    target: Format
    output: Path | None = None
    weights: Path | None = None
    inputs: Path | None = None
    code: Path | None = None
    yes: bool = False
    force: bool = False


@dataclass(frozen=True)
class Converted:
    file: Path
    made_by: str
    agreement: Agreement
    inputs: list[Json]
    outputs: list[str]
    changes: list[str]
    custom: tuple[str, ...]  # the names of --code that it needs to load


def convert(path: Path, options: ConvertOptions, reporter: Reporter) -> Converted:
    model = read_source(path)
    weights = weights_for(model, options.weights)
    file = options.output or _usual_file(model, options.target)
    _require_free(file, [model.path, weights, options.inputs, options.code], force=options.force)
    source = _with_its_environment(model, weights, options.code, reporter)
    job = source.job(with_keras=_may_load_with_keras(source, options, reporter))
    drafts = file.with_name(f".{file.name}.{os.getpid()}.tmp")
    with scratch_folder() as scratch, tidied_if_killed(scratch.name, scratch, drafts.absolute()):
        source.copy_what_needs_it(scratch)
        children = Children(scratch, partial(_python, reporter=reporter), reporter)
        routes = Routes(source, _record(source, job, options, children), options.target, children)
        require_comparable(routes, has_users_case=bool(options.inputs))
        attempt, agreement = _first_that_agrees(routes, job, reporter)
        _publish(scratch / routes.file, drafts, file, force=options.force)
    changes = [*routes.recorded["notes"], *attempt.changes, *_notes_on(source, options.target)]
    changes += [agreement.note] if agreement.note else []
    inputs = [*routes.recorded["inputs"], *attempt.states]
    inputs = [_as_converted(each, attempt.batch) for each in inputs]
    outputs = routes.recorded["outputs"]
    return Converted(file, source.made_by, agreement, inputs, outputs, changes, attempt.custom)


def _usual_file(model: Model, target: Format) -> Path:
    """Beside the model."""
    path = model.path if model.path.name not in ("", "..") else model.path.resolve()
    stem = path.name if path.is_dir() else path.stem
    is_same = path.name.lower() == f"{stem}{target.suffix}".lower()
    return path.with_name(f"{stem}{'-converted' if is_same else ''}{target.suffix}")


def _require_free(file: Path, read: list[Path | None], *, force: bool) -> None:
    if not file.parent.is_dir():
        raise ProvisionError("file-system", f"There is no folder {file.parent}.", "Make it first.")
    for path in filter(None, read):
        is_inside = path.is_dir() and file.resolve().is_relative_to(path.resolve())
        if is_inside or (file.exists() and path.exists() and file.samefile(path)):
            message = f"{path} is only read, so the result can't go there."
            raise ProvisionError("file-exists", message, "Give --output another name.")
    if file.is_dir():
        raise ProvisionError("file-exists", f"{file} is a folder.", "Give --output a file's name.")
    if os.path.lexists(file) and not force:
        raise ProvisionError(
            "file-exists", f"{file} exists.", Fix("Replace it", Retry(("--force",)))
        )


def _with_its_environment(
    model: Model, weights: Path | None, code: Path | None, reporter: Reporter
) -> Source:
    """The one that `create --from` would make of it, for the CPU."""
    host, on_the_cpu = Host(this_platform()), Request("", sources={this_platform(): "none"})
    draft = draft_from(model.path, on_the_cpu, (), Path.cwd(), host, Quiet(reporter))
    plan = plan_draft(draft, host)
    request = replace(plan.request, tensorflow=plan.release.minor, platforms=())
    return Source(needs_of(model), request, plan.release.minor, weights, code)


def _may_load_with_keras(source: Source, options: ConvertOptions, reporter: Reporter) -> bool:
    """Refuses a model that can't be loaded at all. False leaves a SavedModel to TensorFlow."""
    model, how, name = source.model, source.loading, source.model.path.name
    if how.custom_ops:
        message = f"{name} uses ops that no release of TensorFlow has: {some_of(how.custom_ops)}."
        raise ProvisionError("convert-unsupported", message)
    if how.custom_objects and not options.code:
        listed = some_of([ascii(each[:80])[1:-1] for each in how.custom_objects], 12)
        message = f"{name} can't be loaded without its author's code for: {listed}."
        fix = "Put those definitions in a file, and give it to --code."
        raise ProvisionError("convert-needs-code", message, fix)
    if not model.has_lambda:
        return True
    if model.format == "keras-saved-model" and options.target.name != "keras":
        return False  # its graph has what the Lambda layers compute
    question = f"{name} has Lambda layers, and loading it runs their code, which can do anything."
    if not (options.yes or reporter.confirm(f"{question} Go on?", unattended=False)):
        raise ProvisionError("not-confirmed", question, Fix("If you trust it", Retry(("--yes",))))
    return True


def _python(request: Request, reporter: Reporter) -> Path:
    return python_in(cached_environment(request, None, "", reporter).prefix)


def _record(source: Source, job: Json, options: ConvertOptions, children: Children) -> Json:
    name = source.model.path.name
    children.python_for(source.environment)
    children.reporter.say(f"Running {name} as it is, on TensorFlow {source.minor}")
    steps = ["record"] if source.has_keras_3 else ["record", "describe"]
    steps += [] if options.target.name == "keras" else ["export"]
    inputs = str(options.inputs.absolute()) if options.inputs else ""
    try:
        job = job | {"steps": steps, "inputs": inputs, "to": options.target.name}
        return children.run(source.environment, "source", job)
    except ChildFailed as failure:
        if failure.code == "inputs-invalid":
            message = f"{options.inputs} doesn't fit {name}. {failure.message}"
            raise ProvisionError(failure.code, message) from None
        if failure.code == "needs-inputs":
            fix = "Give it some with --inputs, in a file that numpy.savez wrote."
            message = f"No inputs could be found for {name}. {failure.message}"
            raise ProvisionError("convert-unchecked", message, fix) from None
        if failure.code == "keeps-state":
            message = f"{name} can't be converted. {failure.message}"
            fix = "Save it with its author's code as an .h5 file, or with its states as inputs."
            raise ProvisionError("convert-unsupported", message, fix) from None
        if failure.code == "lambda-lacks":
            python, function = min(source.model.pythons or ()), failure.message
            message = f"The Lambda layer {function} of {name} holds bytecode for Python {python}, "
            message += "which can't be installed."
            fix = f"Copy what it computes from its author's code into `def {function}(x):` in a "
            fix += "file, and give that to --code."
            raise ProvisionError("convert-needs-code", message, fix) from None
        what = options.code if failure.code == "code-failed" else name
        message = f"{what} doesn't load on TensorFlow {source.minor}. {failure.message}"
        raise ProvisionError("model-not-loadable", message, _SEE_MORE) from None


def _first_that_agrees(routes: Routes, job: Json, reporter: Reporter) -> tuple[Attempt, Agreement]:
    target = routes.target
    failures: list[ProvisionError] = []
    routes.children.python_for(target.environment)
    for route in routes.in_order():
        reporter.say("Trying another way" if failures else f"Converting it to {target.label}")
        try:
            attempt = route()
            reporter.say("Comparing the outputs")
            return attempt, Check(routes, attempt, job).agreement()
        except ChildFailed as failure:
            message = f"It can't be converted to {target.label}. {failure.message}"
            failures.append(ProvisionError("convert-failed", message, _SEE_MORE))
        except ProvisionError as error:
            failures.append(error)
    first = next((each for each in failures if isinstance(each, Differs)), failures[0])
    if isinstance(first, Differs):
        reporter.record("agrees", False)
        reporter.record("max_difference", first.difference if first.difference < 1e300 else None)
    raise first


def _publish(result: Path, drafts: Path, file: Path, *, force: bool) -> None:
    """The file appears whole or not at all."""
    try:
        drafts.mkdir()
        link_or_copy(result, drafts / file.name)
        flush(drafts / file.name)
        _require_free(file, [], force=force)  # it may have come meanwhile
        move(drafts / file.name, file)
    finally:
        remove_tree(drafts)


def _notes_on(source: Source, target: Format) -> list[str]:
    notes = [f"Its weights are those of {source.weights}."] if source.weights else []
    if source.model.for_training and target.name == "keras":
        notes.append(
            "Its optimizer, loss and metrics are dropped. To train it, call compile first."
        )
    if source.model.backend in ("theano", "cntk"):
        backend = source.model.backend
        notes.append(f"It was saved on {backend}, and was compared as Keras runs it on TensorFlow.")
    return notes


def _as_converted(spec: Json, batch: int | None) -> Json:
    shape = [spec["shape"][0] or batch, *spec["shape"][1:]] if spec["shape"] else []
    return {"name": spec["name"], "shape": shape, "dtype": spec["dtype"]}
